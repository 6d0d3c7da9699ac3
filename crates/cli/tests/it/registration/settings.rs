//! The operator's switches, and the list of domains.

use serde_json::json;

use super::METADATA;
use super::publisher::{ALLOW_LOOPBACK, Publisher};
use crate::world::{CALLBACK, World};

#[tokio::test]
async fn each_way_can_be_switched_off_which_stops_new_consents_only() {
    let world = World::setup().toml(ALLOW_LOOPBACK).start().await;
    let (alice, site) = (world.person("alice").await, Publisher::start().await);
    let dynamic = world.registered(json!({})).await;
    let document = world.existing_client(&site.publish("/client.json", json!({})), None);
    let tokens = dynamic.connect(&alice, &[]).await;

    world.edit("[server.registration]", "[server.registration]\ndynamic = false");
    world.reload().await.unwrap();
    assert!(world.get(&world.url(METADATA)).await.json.get("registration_endpoint").is_none());
    world.register(json!({})).await.refused(403, "access_denied");
    world.turns_away(&dynamic.id, "does not take dynamically registered clients").await;
    dynamic.refresh(tokens.text("refresh_token"), &[]).await.ok();
    document.connect(&alice, &[]).await;

    world.edit("dynamic = false", "metadata_documents = false");
    world.reload().await.unwrap();
    let offered = world.get(&world.url(METADATA)).await.json;
    assert_eq!(offered["client_id_metadata_document_supported"], false);
    world.turns_away(&document.id, "does not take a URL").await;
    dynamic.connect(&alice, &[]).await;
}

#[tokio::test]
async fn every_redirect_uri_of_a_registration_must_be_on_a_listed_domain() {
    let domains = r#"["Agent.example", "*.apps.example", "localhost", "cursor:"]"#;
    let toml = format!("[server.registration]\ndomains = {domains}");
    let world = World::setup().toml(&toml).start().await;
    let register = |uri| world.register(json!({"redirect_uris": [CALLBACK, uri]}));
    for uri in ["https://a.b.apps.example/", "http://127.0.0.1/", "http://[::1]/", "cursor://a/b"] {
        assert_eq!(register(uri).await.status, 201, "{uri}");
    }
    for uri in [
        "https://apps.example/",
        "https://myapps.example/",
        "https://www.agent.example/",
        "https://agent.example.other.example/",
        "https://agent.example@other.example/",
        "other://agent.example/",
        "other://localhost/",
    ] {
        let reply = register(uri).await;
        assert!(reply.refused(400, "invalid_redirect_uri").contains("does not take"), "{uri}");
    }

    let earlier = world.registered(json!({})).await;
    world.edit("\"Agent.example\", ", "");
    world.reload().await.unwrap();
    world.turns_away(&earlier.id, "does not take clients at agent.example").await;
    world.public_client().await.connect(&world.person("alice").await, &[]).await;
}

#[tokio::test]
async fn a_document_must_be_on_a_listed_domain_and_then_vouches_for_its_redirect_uris() {
    let toml = format!("{ALLOW_LOOPBACK}\ndomains = [\"agent.example\"]");
    let (world, site) = (World::setup().toml(&toml).start().await, Publisher::start().await);
    let client = world.existing_client(&site.publish("/client.json", json!({})), None);
    world.turns_away(&client.id, "does not take clients at 127.0.0.1").await;
    assert_eq!(site.fetches(), 0);
    world.edit("agent.example", "localhost");
    world.reload().await.unwrap();
    client.connect(&world.person("alice").await, &[]).await;
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named() {
    let world = World::setup().toml(&format!("{ALLOW_LOOPBACK}\ndomains = []")).start().await;
    for wrong in ["https://agent.example", "agent.example/", "*", "a.*.example", ".example", ""] {
        let list = format!("domains = [\"{wrong}\"]");
        world.edit("domains = []", &list);
        let error = world.reload().await.unwrap_err();
        assert!(error.contains(&format!("`{wrong}` is not a domain")), "{error}");
        world.edit(&list, "domains = []");
    }
    world.edit(&world.issuer, "https://auth.example");
    world.edit(&world.foreign.id, "https://api.example");
    world.edit("[server]", "[server]\nproxies = [\"127.0.0.1\"]");
    let checked = world.sayso(&["check"]).await;
    assert!(checked.stderr.contains("needs an issuer on loopback"), "{checked:?}");
}
