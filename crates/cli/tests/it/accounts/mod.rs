//! People's own accounts at an API. `interop/accounts.test.js` does the same with Gitea and an MCP server.

mod discovery;
mod linking;
mod operating;
#[cfg(target_os = "linux")]
mod programs;
mod refreshing;
pub mod service;
mod settings;

use std::ops::Deref;

use serde_json::Value;

use self::service::Service;
use crate::gateway::visit::{Visit, call};
use crate::world::{Page, Person, Reply, Setup, World};

const API: &str = r#"
[[api]]
resource = "$gateway"
name = "Forge"
upstream = "$upstream/api"
scope."notes.write" = { title = "Write notes", description = "Add a note." }
route = [
    { match = "GET /{any}", safe = true },
    { match = "POST /stars", safe = true },
    { match = "POST /notes", ask = { scope = "notes.write", reason = "Add the note {body.title}" } },
    { match = "DELETE /notes", lookup.me = "/user", ask = { scope = "notes.write", reason = "Delete the notes of {me.login}" } },
]

[api.account]
"#;

const LOOKUP: &str = "lookup = { url = '/user', name = 'login' }\n";

const OAUTH: &str = r#"
kind = "oauth"
authorization_endpoint = "$upstream/authorize"
token_endpoint = "$upstream/token"
revocation_endpoint = "$upstream/revoke"
client_id = "sayso"
client_secret = { file = "client.secret" }
scopes = ["read", "write"]
"#;

/// Alice with an agent, and an account that is called alice-dev.
struct Stage {
    visit: Visit,
    service: Service,
}

fn setup(toml: &str) -> (Setup, Service) {
    let service = Service::default();
    let setup = World::setup().toml(toml).file("client.secret", "the client's secret");
    (setup.upstream(service.router()), service)
}

impl Stage {
    /// `more` comes after the API.
    async fn by_oauth(more: &str) -> Self {
        let (setup, service) = setup(&format!("{API}{LOOKUP}{OAUTH}{more}"));
        Self::on(setup.start().await, service).await
    }

    async fn on(world: World, service: Service) -> Self {
        let person = world.person("alice").await;
        link(&world, &service, &person, "alice-dev").await.shows("Linked");
        let client = world.client(&person).await;
        let token = client.connect(&person, &[]).await.text("access_token").to_owned();
        Self { visit: Visit { world, person, client, token }, service }
    }

    async fn link(&self, person: &Person, user: &str) -> Page {
        link(&self.world, &self.service, person, user).await
    }

    /// Whom the API takes Alice's agent for.
    async fn acts_as(&self) -> String {
        self.send(&call("GET /user")).await.ok().text("login").to_owned()
    }

    async fn accounts(&self) -> Page {
        self.person.open(&self.world.url("/accounts")).await
    }

    async fn change(&self, change: &str) -> Page {
        let page = self.accounts().await;
        self.person.submit(page.form_with("account").unwrap(), &[("change", change)]).await
    }

    fn refreshes(&self) -> usize {
        self.service.books().refreshes
    }

    async fn listed(&self) -> Value {
        self.world.sayso(&["account", "list", "--json"]).await.json()
    }

    /// Waits for the gateway to refuse, and asserts that it does so with the link.
    async fn until_sent_to_link(&self) -> Reply {
        crate::world::eventually(async || self.send(&call("GET /user")).await.status != 200).await;
        let reply = self.send(&call("GET /user")).await;
        assert_sends_to_link(&self.world, &reply);
        reply
    }
}

impl Deref for Stage {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.visit
    }
}

fn connect_url(world: &World) -> String {
    world.url(&sayso_protocol::account::connect_page(&world.resource.parse().unwrap()))
}

/// Where the service sends the browser, once `user` has logged in there.
async fn log_in_there(world: &World, login: &Page, user: &str) -> String {
    assert!(login.url.as_str().starts_with(&world.upstream.url), "{login:?}");
    world.get(&format!("{}&user={user}", login.url)).await.header("location").to_owned()
}

/// From the page that links, to the page that follows.
async fn link_from(
    page: &Page,
    world: &World,
    service: &Service,
    person: &Person,
    user: &str,
) -> Page {
    assert_eq!(page.forms.len(), 1, "{page:?}");
    if page.forms[0].has("token") {
        return person.submit(&page.forms[0], &[("token", &service.personal_token(user))]).await;
    }
    let login = person.submit(&page.forms[0], &[]).await;
    person.visit(&log_in_there(world, &login, user).await).await
}

pub async fn link(world: &World, service: &Service, person: &Person, user: &str) -> Page {
    link_from(&person.open(&connect_url(world)).await, world, service, person, user).await
}

#[track_caller]
fn assert_sends_to_link(world: &World, reply: &Reply) {
    assert!(reply.refused(403, "interaction_required").contains(&connect_url(world)), "{reply:?}");
    assert_eq!(reply.text("interaction_uri"), connect_url(world));
    assert_eq!(reply.header("www-authenticate"), "");
}
