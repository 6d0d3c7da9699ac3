//! A person's own account at an API.

use serde_json::json;

use super::site::Site;
use crate::mcp::client::{Mcp, done};

const DIARY: &str = "https://tools.example/diary";

pub async fn write(site: &Site) {
    let page =
        site.person.open(&site.world.url(&format!("/accounts/connect?resource={DIARY}"))).await;
    site.person.submit(&page.forms[0], &[("token", "pasted-by-alice")]).await.shows("Linked");
    site.keep("account", "alice");
}

pub async fn read(site: &Site) {
    if site.has_kept("account") {
        let mut agent = site.agent("Runner");
        agent.resource = DIARY.to_owned();
        let client = Mcp::through(agent, &site.person, &[]).await;
        assert_eq!(done(&client.call("whoami", json!({})).await), site.kept("account"));
    }
}
