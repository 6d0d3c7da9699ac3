//! Clients that register themselves, and how they find the server.

mod addresses;
mod discovery;
mod documents;
mod dynamic;
mod fetching;
mod limits;
mod names;
mod publisher;
mod settings;
mod standing;

use serde_json::{Value, json};

use crate::world::{CALLBACK, Client, Reply, World, patched};

const METADATA: &str = "/.well-known/oauth-authorization-server";

/// A public client's metadata, [`patched`] by `changes`.
fn metadata(changes: Value) -> Value {
    let usual = json!({
        "client_name": "Editor", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none",
    });
    patched(usual, changes)
}

fn with_secret() -> Value {
    json!({"token_endpoint_auth_method": "client_secret_basic"})
}

impl World {
    async fn register(&self, changes: Value) -> Reply {
        Reply::to(self.http.post(self.url("/register")).json(&metadata(changes))).await
    }

    pub async fn registered(&self, changes: Value) -> Client {
        let reply = self.register(changes).await;
        self.existing_client(reply.text("client_id"), reply.json["client_secret"].as_str())
    }

    /// Asserts that a browser sent here for `client_id` is told why not, and is sent nowhere.
    pub async fn turns_away(&self, client_id: &str, words: &str) {
        let url = self.existing_client(client_id, None).authorize_url(&[]);
        let page = self.browser_for("nobody", "").visit(&url).await;
        assert_eq!(page.shows(words).status, 400, "{client_id}");
    }
}
