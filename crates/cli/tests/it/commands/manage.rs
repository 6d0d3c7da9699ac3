//! `sayso user` and `sayso client`, while the server runs.

use std::fs;

use sayso_protocol::jose::SigningKey;
use serde_json::json;

use super::{assert_fails, printed};
use crate::world::{CALLBACK, Client, PASSWORD, World, claims};

async fn add_client(world: &World, options: &[&str]) -> Client {
    let added =
        world.sayso(&[&["client", "add", "Helper", "--json"], options].concat()).await.json();
    world.existing_client(added["client_id"].as_str().unwrap(), added["client_secret"].as_str())
}

#[tokio::test]
async fn an_added_user_can_connect_an_added_client_at_once() {
    let world = World::start().await;
    let add = ["user", "add", "alice", "--password-stdin", "--json"];
    let added = world.sayso_with_input(&add, &format!("{PASSWORD}\r\n")).await.json();
    let alice = world.browser_for("alice", added["sub"].as_str().unwrap());
    for kind in [&["--owner", "alice"][..], &["--public"]] {
        let client = add_client(&world, &[&["--redirect-uri", CALLBACK], kind].concat()).await;
        assert_eq!(client.secret.is_none(), kind == ["--public"]);
        assert_eq!(
            claims(client.connect(&alice, &[]).await.text("access_token"))["sub"],
            alice.sub
        );
    }
    assert_eq!(world.sayso(&["user", "list", "--json"]).await.json()[0]["sub"], alice.sub);
}

#[tokio::test]
async fn a_taken_name_or_a_short_password_adds_nobody() {
    let world = World::start().await;
    world.person("alice").await;
    let add = |name| ["user", "add", name, "--password-stdin"];
    assert_fails(&world.sayso_with_input(&add("Alice"), PASSWORD).await, "already");
    assert_fails(&world.sayso_with_input(&add("bob"), "short").await, "8");
    assert_eq!(world.sayso(&["user", "list", "--json"]).await.json().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_new_password_ends_the_old_one_and_its_sessions() {
    let world = World::start().await;
    let alice = world.person("alice").await;
    let url = world.client(&alice).await.authorize_url(&[]);
    assert!(alice.open(&url).await.form_with("decision").is_some());
    let set = ["user", "password", "alice", "--password-stdin"];
    printed(world.sayso_with_input(&set, "another password").await);

    let refused = alice.open(&url).await;
    let answers = [("username", "alice"), ("password", "another password")];
    let page = alice.submit(refused.form_with("username").unwrap(), &answers).await;
    assert!(page.form_with("decision").is_some());
}

#[tokio::test]
async fn a_clients_secret_works_by_basic_and_in_the_body() {
    let world = World::start().await;
    let mut client = add_client(&world, &[]).await;
    client.client_credentials(&[]).await.ok();
    let secret = client.secret.take().unwrap();
    client.client_credentials(&[("client_secret", &secret)]).await.ok();
}

#[tokio::test]
async fn a_client_added_with_jwks_authenticates_with_its_key() {
    let (world, key) = (World::start().await, SigningKey::generate().unwrap());
    let keys = json!({"keys": [key.public_jwk()]}).to_string();
    fs::write(world.folder.path().join("keys.json"), keys).unwrap();
    let mut client = add_client(&world, &["--jwks", "keys.json"]).await;
    assert_eq!(client.secret, None);
    client.key = Some(key);
    client.client_credentials(&[]).await.ok();
}

#[tokio::test]
async fn a_client_with_a_wrong_option_is_not_added() {
    let world = World::start().await;
    for (option, value, words) in [
        ("--owner", "nobody", "nobody"),
        ("--jwks", "none.json", "cannot read the JWK Set"),
        ("--jwks", "sayso.toml", "JWK Set"),
        ("--redirect-uri", "http://agent.example/callback", "http://agent.example/callback"),
        ("--resource", "https://other.example", "is not a resource"),
    ] {
        assert_fails(&world.sayso(&["client", "add", "Helper", option, value]).await, words);
    }
    assert_eq!(world.sayso(&["client", "list", "--json"]).await.json(), json!([]));
}

#[tokio::test]
async fn a_removed_client_gets_no_more_tokens() {
    let world = World::start().await;
    let client = add_client(&world, &[]).await;
    client.client_credentials(&[]).await.ok();
    assert!(printed(world.sayso(&["client", "list"]).await).contains(&client.id));
    printed(world.sayso(&["client", "remove", &client.id]).await);
    crate::world::eventually(async || client.client_credentials(&[]).await.status == 401).await;
    assert_fails(&world.sayso(&["client", "remove", &client.id]).await, &client.id);
}
