//! Tokens that are bound to a key.

mod at_the_api;
mod at_the_server;

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use sayso_protocol::dpop::Use;
use sayso_protocol::jose::SigningKey;

use crate::gateway::visit::Call;
use crate::works::shop::Shop;
use crate::world::{Client, Params, Reply, World};

const CLIENT_CREDENTIALS: (&str, &str) = ("grant_type", "client_credentials");

/// An agent's key, and the requests that it signs.
struct Holder<'a> {
    world: &'a World,
    key: SigningKey,
}

impl<'a> Holder<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, key: SigningKey::generate().unwrap() }
    }

    /// `age` is in seconds.
    fn proof(&self, line: &str, token: Option<&str>, age: u64) -> String {
        let (method, url) = line.split_once(' ').unwrap();
        let made = self.world.clock.now() - Duration::from_secs(age);
        Use { method, url: &url.parse().unwrap(), token }.prove(&self.key, None, made).unwrap()
    }

    async fn post(&self, client: &Client, path: &str, params: Params<'_>) -> Reply {
        let proof = self.proof(&format!("POST {}", self.world.url(path)), None, 0);
        Reply::to(client.request(Method::POST, path, params).header("dpop", proof)).await
    }

    async fn token(&self, client: &Client) -> String {
        let form = [CLIENT_CREDENTIALS, ("resource", &client.resource)];
        self.post(client, "/token", &form).await.ok().text("access_token").to_owned()
    }

    fn request(&self, shop: &Shop, token: &str, call: &Call) -> RequestBuilder {
        let bare = shop.without_token(call).build().unwrap();
        let proof = self.proof(&format!("{} {}", bare.method(), bare.url()), Some(token), 0);
        presenting(shop, token, call).header("dpop", proof)
    }

    async fn send(&self, shop: &Shop, token: &str, call: &Call) -> Reply {
        Reply::to(self.request(shop, token, call)).await
    }
}

fn presenting(shop: &Shop, token: &str, call: &Call) -> RequestBuilder {
    shop.without_token(call).header("authorization", format!("DPoP {token}"))
}
