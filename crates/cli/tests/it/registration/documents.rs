//! Client ID Metadata Documents.

use sayso_protocol::jose::SigningKey;
use serde_json::json;

use super::METADATA;
use super::publisher::{ALLOW_LOOPBACK, Publisher};
use crate::world::{World, claims};

async fn start() -> (World, Publisher) {
    (World::setup().toml(ALLOW_LOOPBACK).start().await, Publisher::start().await)
}

#[tokio::test]
async fn a_url_serves_as_a_client_id_with_one_fetch() {
    let (world, site) = start().await;
    let offered = world.get(&world.url(METADATA)).await.json;
    assert_eq!(offered["client_id_metadata_document_supported"], true);
    let methods = offered["token_endpoint_auth_methods_supported"].as_array().unwrap();
    assert!(methods.contains(&json!("none")));

    let usual_extras = json!({
        "token_endpoint_auth_method": null, "logo_uri": site.url("/logo.png"), "x-vendor": 1,
        "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
    });
    let client = world.existing_client(&site.publish("/client.json", usual_extras), None);
    let alice = world.person("alice").await;
    let page = alice.open(&client.authorize_url(&[])).await;
    page.shows("Editor Unverified agent.example published by 127.0.0.1");
    let tokens = client.connect(&alice, &[]).await;
    assert_eq!(claims(tokens.text("access_token"))["client_id"], client.id);
    client.refresh(tokens.text("refresh_token"), &[]).await.ok();
    let home = alice.open(&world.url("/")).await;
    home.shows("Unverified “Editor” (agent.example; published by 127.0.0.1)");
    assert_eq!(site.fetches(), 1);
}

#[tokio::test]
async fn a_change_counts_once_the_copy_is_stale_and_a_lost_document_stops_new_logins() {
    let (world, site) = start().await;
    let client = world.existing_client(&site.publish("/client.json", json!({})), None);
    let alice = world.person("alice").await;
    let tokens = client.connect(&alice, &[]).await;
    let moved = "https://agent.example/moved";
    site.publish("/client.json", json!({"redirect_uris": [moved]}));
    world.advance(120);
    client.connect(&alice, &[]).await;
    world.advance(180);
    world.turns_away(&client.id, "`redirect_uri` must be one that is registered").await;
    client.connect(&alice, &[("redirect_uri", moved)]).await;

    site.put("/client.json", json!("for sale"));
    world.advance(300);
    world.turns_away(&client.id, "must be a JSON object").await;
    client.refresh(tokens.text("refresh_token"), &[]).await.ok();
}

#[tokio::test]
async fn a_client_signs_with_the_keys_that_its_document_points_to_and_can_rotate_them() {
    let (world, site) = start().await;
    let [old, new] = [(); 2].map(|()| SigningKey::generate().unwrap());
    let uri = site.put("/keys", json!({"keys": [old.public_jwk()]}));
    let changes = json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": uri});
    let mut client = world.existing_client(&site.publish("/client.json", changes), None);
    let code = client.code(&world.person("alice").await, &[]).await;
    client.redeem(&code, &[]).await.refused(401, "invalid_client");
    client.key = Some(old);
    let tokens = client.redeem(&code, &[]).await.ok();
    client.client_credentials(&[]).await.refused(400, "unauthorized_client");

    site.put("/keys", json!({"keys": [new.public_jwk()]}));
    let old = client.key.replace(new);
    let tokens = client.refresh(tokens.text("refresh_token"), &[]).await.ok();
    client.key = old;
    client.refresh(tokens.text("refresh_token"), &[]).await.refused(401, "invalid_client");
}

#[tokio::test]
async fn a_faulty_document_is_refused_with_its_fault_and_not_kept() {
    let (world, site) = start().await;
    for (changes, words) in [
        (json!({"client_id": null}), "the document's own URL"),
        (json!({"client_id": site.url("/other.json")}), "the document's own URL"),
        (json!({"client_secret": "known to all"}), "no `client_secret`"),
        (json!({"token_endpoint_auth_method": "client_secret_post"}), "none or private_key_jwt"),
        (json!({"redirect_uris": ["http://agent.example/"]}), "must use https"),
        (json!({"redirect_uris": null}), "`redirect_uris` must be"),
    ] {
        world.turns_away(&site.publish("/client.json", changes), words).await;
    }
    assert_eq!(world.rows("clients").await, 0);
    let mended = world.existing_client(&site.publish("/client.json", json!({})), None);
    mended.connect(&world.person("alice").await, &[]).await;
}

#[tokio::test]
async fn an_id_of_the_wrong_form_is_not_fetched() {
    let (world, site) = start().await;
    let long = format!("/{}", "a".repeat(512));
    let ids = ["", "/", "/a/../client.json", "/a/%2e%2e/b", "/client.json#a", "/a b", &long];
    let others = ["http://me:secret@", "ftp://", "HTTP://"]
        .map(|start| site.url("/client.json").replace("http://", start));
    for id in ids.map(|path| site.url(path)).iter().chain(&others) {
        world.turns_away(id, "a URL as `client_id` must be https").await;
    }
    assert_eq!(site.fetches(), 0);
}

#[tokio::test]
async fn a_resource_cannot_be_made_a_client() {
    let site = Publisher::start().await;
    let id = site.publish("/api", json!({}));
    let toml = format!("{ALLOW_LOOPBACK}\n[[resource]]\nid = \"{id}\"\nscopes = []");
    World::setup().toml(&toml).start().await.turns_away(&id, "is a resource").await;
}

#[tokio::test]
async fn a_removed_client_cannot_come_back_by_its_document() {
    let (world, site) = start().await;
    let client = world.existing_client(&site.publish("/client.json", json!({})), None);
    client.connect(&world.person("alice").await, &[]).await;
    assert_eq!(world.sayso(&["client", "remove", &client.id]).await.code, Some(0));
    world.advance(3600);
    world.turns_away(&client.id, "has removed this client").await;
    assert_eq!(site.fetches(), 1);
}
