//! A person's own accounts at APIs: by a pasted token, and by a login.

use axum::Json;
use serde_json::{Value, json};

use super::site::Site;
use crate::mcp::client::{Mcp, done};
use crate::world::Page;

const DIARY: &str = "https://tools.example/diary";
const NOTES: &str = "https://tools.example/notes";

/// The token endpoint of the notes.
pub async fn issue() -> Json<Value> {
    Json(json!({"access_token": "is-first", "refresh_token": "lasting", "expires_in": 86_400}))
}

async fn begin_linking(site: &Site, resource: &str, fields: &[(&str, &str)]) -> Page {
    let url = site.world.url(&format!("/accounts/connect?resource={resource}"));
    site.person.submit(&site.person.open(&url).await.forms[0], fields).await
}

async fn whoami(site: &Site, resource: &str) -> String {
    let mut agent = site.agent("Runner");
    agent.resource = resource.to_owned();
    let client = Mcp::through(agent, &site.person, &[]).await;
    done(&client.call("whoami", json!({})).await).to_owned()
}

pub async fn write(site: &Site) {
    begin_linking(site, DIARY, &[("token", "pasted-by-alice")]).await.shows("Linked");
    let login = begin_linking(site, NOTES, &[]).await;
    let [back, state] = ["redirect_uri", "state"].map(|it| login.param(it).unwrap());
    site.person.visit(&format!("{back}?code=any&state={state}")).await.shows("Linked");
    site.keep("account", "alice");
    site.keep("service", &*site.world.upstream.url);
}

pub async fn read(site: &Site) {
    if site.has_kept("account") {
        assert_eq!(whoami(site, DIARY).await, site.kept("account"));
        assert_eq!(whoami(site, NOTES).await, "first");
    }
}
