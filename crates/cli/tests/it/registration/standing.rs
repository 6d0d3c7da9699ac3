//! What a self-registered client can get, which without a person is nothing.

use serde_json::json;

use super::with_secret;
use crate::works::shop::cap;
use crate::world::{Asked, Scene, World};

#[tokio::test]
async fn it_gets_nothing_as_itself_and_prompts_nobody_who_has_not_connected_it() {
    let world = World::start().await;
    let (client, alice) = (world.registered(with_secret()).await, world.person("alice").await);
    client.client_credentials(&[]).await.refused(400, "unauthorized_client");
    let proposal = [("guardrail", &*cap(10).to_string()), ("applies_to", "client")];
    client.post("/guardrails", &proposal).await.refused(400, "unauthorized_client");
    let ask = async |changes| client.ask(&world.foreign.challenge(&client, changes), &[]).await;
    ask(json!({})).await.refused(400, "invalid_scope");
    ask(json!({"sub": alice.sub})).await.refused(400, "invalid_scope");

    client.connect(&alice, &[]).await;
    client.client_credentials(&[]).await.refused(400, "unauthorized_client");
    let asked = Asked::from(ask(json!({"sub": alice.sub})).await);
    alice.approve(&asked.page).await;
    assert_eq!(client.poll(&asked.code).await.text("scope"), "notes.write");
}

#[tokio::test]
async fn a_scope_in_its_registration_is_not_granted_up_front() {
    let (world, callback) = (World::start().await, "http://127.0.0.1/back");
    let reply = world.register(json!({"scope": "notes.write", "redirect_uris": [callback]})).await;
    assert_eq!(reply.text("scope"), "ai-agent-minimal");
    let client = world.existing_client(reply.text("client_id"), None);
    let url = client.authorize_url(&[("scope", "notes.write"), ("redirect_uri", callback)]);
    let page = world.person("alice").await.open(&url).await;
    assert_eq!(page.param("error").unwrap(), "invalid_scope");
}

#[tokio::test]
async fn a_browser_goes_to_its_site_only_after_the_person_decides() {
    let world = World::start().await;
    let (client, alice) = (world.registered(json!({})).await, world.person("alice").await);
    let faulty = world.get(&client.authorize_url(&[("response_type", "token")])).await;
    assert_eq!((faulty.status, faulty.header("location")), (400, ""));
    assert!(faulty.body.contains("must be code"));
    let declined = alice.deny(&client.authorize_url(&[])).await;
    assert_eq!(declined.param("error").unwrap(), "access_denied");
}

#[tokio::test]
async fn it_takes_no_part_in_delegation() {
    let Scene { world, client: known, .. } = Scene::start().await;
    let stranger = world.registered(with_secret()).await;
    for pair in [[&known.id, &stranger.id], [&stranger.id, &known.id]] {
        let finished = world.sayso(&["client", "delegate", pair[0], pair[1]]).await;
        assert!(finished.stderr.contains("registered itself"), "{finished:?}");
    }
}

#[tokio::test]
async fn policy_can_tell_it_apart_and_it_cannot_claim_a_rule_by_name() {
    let rules = r#"
        @id("trusted") @approve permit (principal, action, resource)
        when { principal.name like "*Errand Runner*" };
        @id("strangers") forbid (principal, action, resource)
        when { principal.self_registered && context.risk == "high" };"#;
    let known = World::setup().policy(rules).scene().await;
    let high = known.submit(json!({"scope": "notes.delete"})).await;
    known.client.poll(high.text("request_code")).await.ok();

    let mut claim = with_secret();
    claim["client_name"] = json!("Errand Runner");
    let scene = Scene { client: known.world.registered(claim).await, ..known };
    let Scene { world, alice, client } = &scene;
    client.connect(alice, &[]).await;
    let asked = scene.ask_with(json!({"sub": alice.sub})).await;
    assert_eq!(client.poll(&asked.code).await.status, 202);
    let high = scene.submit(json!({"sub": alice.sub, "scope": "notes.delete"})).await;
    high.refused(403, "access_denied");

    for (sample, rule) in [
        (json!({"client": "Errand Runner"}), "trusted"),
        (json!({"client": client.id}), "strangers"),
        (json!({"self_registered": true}), "strangers"),
    ] {
        let sample = crate::world::patched(json!({"action": "step", "risk": "high"}), sample);
        std::fs::write(world.folder.path().join("sample.json"), sample.to_string()).unwrap();
        let explained = world.sayso(&["policy", "explain", "sample.json"]).await;
        assert!(explained.stdout.contains(rule), "{sample}: {explained:?}");
    }
}
