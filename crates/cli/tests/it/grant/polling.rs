//! Polling, and what holds on every channel.

use sayso_server::admin;
use serde_json::json;

use super::channels::{
    EVENTS, SOCKET, SUBPROTOCOL, all_refuse, get, handshake, waiting_socket, waiting_stream,
};
use super::prune;
use crate::world::{Events, Scene, World, claims};

/// So long that no slow machine waits it out by chance.
pub const SLOW_POLLS: &str = "[server.lifetimes]\npoll_interval = 60";

#[tokio::test]
async fn polling_is_pending_then_slowed_then_delivers_then_is_gone() {
    let scene = World::setup().toml(SLOW_POLLS).scene().await;
    let asked = scene.ask().await;
    let poll = async || scene.client.poll(&asked.code).await;
    let (first, early) = (poll().await, poll().await);
    assert_eq!((first.status, &first.json), (202, &json!({"status": "authorization_pending"})));
    early.refused(429, "slow_down");
    assert_eq!([first.header("retry-after"), early.header("retry-after")], ["60", "60"]);
    scene.world.advance(60);
    assert_eq!(poll().await.status, 202);
    scene.alice.approve(&asked.page).await;
    assert_eq!(poll().await.ok().text("token_type"), "Bearer");
    poll().await.refused(410, "invalid_grant");
}

#[tokio::test]
async fn a_final_status_is_repeated_on_every_channel_for_the_original_lifetime() {
    let mut scene = Scene::start().await;
    let (consumed, expired, denied) =
        (scene.approved().await, scene.ask().await, scene.ask().await);
    scene.client.poll(&consumed.code).await.ok();
    scene.alice.deny(&denied.page).await;
    for _ in 0..2 {
        scene.world.advance(300);
        scene.world.restart().await;
        prune(&scene.world).await;
        all_refuse(&scene.client, &consumed.code, 410, "invalid_grant").await;
        all_refuse(&scene.client, &denied.code, 403, "access_denied").await;
        all_refuse(&scene.client, &expired.code, 410, "expired_token").await;
    }
}

#[tokio::test]
async fn an_unknown_or_foreign_request_code_is_refused_and_changes_nothing() {
    let scene = Scene::start().await;
    let Scene { world, alice, client } = &scene;
    let (approved, pending, other) =
        (scene.approved().await, scene.ask().await, world.client(alice).await);
    for asked in [&approved, &pending] {
        all_refuse(&other, &asked.code, 400, "invalid_grant").await;
    }
    let page_id = approved.page.rsplit('/').next().unwrap();
    for unknown in ["unknown", page_id, &client.code(alice, &[]).await] {
        all_refuse(client, unknown, 400, "invalid_grant").await;
    }
    all_refuse(client, "", 400, "invalid_request").await;
    client.redeem(&approved.code, &[]).await.refused(400, "invalid_grant");
    assert_eq!(client.poll(&pending.code).await.status, 202);
    client.poll(&approved.code).await.ok();
}

#[tokio::test]
async fn expiry_withdraws_the_prompt() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    let stale = scene.alice.open(&asked.page).await;
    scene.world.advance(300);
    let page = scene.alice.submit(&stale.forms[0], &[("decision", "approve")]).await;
    assert!(page.shows("Expired").form_with("decision").is_none());
    scene.alice.open(&scene.world.url("/")).await.shows("Nothing needs your say-so");
    all_refuse(&scene.client, &asked.code, 410, "expired_token").await;
}

#[tokio::test]
async fn an_approval_given_in_time_delivers_nothing_after_expiry() {
    let scene = Scene::start().await;
    let asked = scene.approved().await;
    scene.world.advance(300);
    all_refuse(&scene.client, &asked.code, 410, "expired_token").await;
}

#[tokio::test]
async fn an_approval_that_can_give_no_token_is_a_denial_on_every_channel_and_stays_one() {
    let scene = Scene::start().await;
    let Scene { world, client, .. } = &scene;
    let bob = world.person("bob").await;
    client.connect(&bob, &[]).await;
    let ask = async || scene.ask_with(json!({"sub": bob.sub})).await;
    let requests = [ask().await, ask().await, ask().await];
    let [polled, streamed, socketed] = &requests;
    let mut events = waiting_stream(client, &streamed.code).await;
    let mut socket = waiting_socket(client, &socketed.code).await;
    // She owns the client, which now gets no token for anyone.
    admin::disable_person(world.db(), &admin::Party::Operator, "alice").await.unwrap();
    for asked in &requests {
        bob.approve(&asked.page).await;
    }
    client.poll(&polled.code).await.refused(403, "access_denied");
    assert_eq!(events.event().await.unwrap().1["error"], "access_denied");
    assert_eq!(socket.message().await["error"], "access_denied");

    admin::enable_person(world.db(), &admin::Party::Operator, "alice").await.unwrap();
    for wait in [0, 300] {
        world.advance(wait);
        for asked in &requests {
            all_refuse(client, &asked.code, 403, "access_denied").await;
        }
    }
}

#[tokio::test]
async fn an_approval_survives_a_restart() {
    let mut scene = Scene::start().await;
    let (approved, pending) = (scene.approved().await, scene.ask().await);
    scene.world.restart().await;
    scene.client.poll(&approved.code).await.ok();
    let mut socket = waiting_socket(&scene.client, &pending.code).await;
    scene.alice.approve(&pending.page).await;
    assert_eq!(socket.message().await["type"], "token_response");
}

#[tokio::test]
async fn the_token_is_brief_has_only_the_challenges_scope_and_comes_with_no_refresh_token() {
    let scene = Scene::start().await;
    let Scene { world, alice, client } = &scene;
    client.connect(alice, &[]).await;
    let asked = scene.ask_with(json!({"sub": alice.sub, "sayso_digest": "this-request"})).await;
    let mut events = waiting_stream(client, &asked.code).await;
    alice.approve(&asked.page).await;
    let (_, issued) = events.event().await.unwrap();
    let token = issued["access_token"].as_str().unwrap();
    let expected = json!({"access_token": token, "token_type": "Bearer", "expires_in": 60, "scope": "notes.write"});
    assert_eq!(issued, expected);
    let claims = claims(token);
    assert_eq!([&claims["scope"], &claims["aud"]], ["notes.write", &world.foreign.id]);
    assert_eq!(claims["sayso_step"]["digest"], "this-request");
    assert!(client.is_active(token).await);
    world.advance(60);
    assert!(!client.is_active(token).await);
}

#[tokio::test]
async fn tokens_request_state_and_errors_are_never_cached() {
    let scene = Scene::start().await;
    let client = &scene.client;
    let (approved, pending) = (scene.approved().await, scene.ask().await);
    let stream = Events::open(get(client, EVENTS, &pending.code)).await;
    assert_eq!(stream.response.headers()["cache-control"], "no-store");
    let socket = handshake(get(client, SOCKET, &pending.code), SUBPROTOCOL).send().await.unwrap();
    assert_eq!(socket.status(), 101);
    assert_eq!(socket.headers()["cache-control"], "no-store");
    for reply in [
        scene.submit(json!({})).await.ok(),
        scene.submit(json!({"jti": null})).await,
        client.poll(&pending.code).await,
        client.poll(&approved.code).await.ok(),
        client.client_credentials(&[]).await.ok(),
        client.post("/introspect", &[("token", "any")]).await,
        scene.world.existing_client("nobody", None).poll("any").await,
    ] {
        assert_eq!(reply.header("cache-control"), "no-store", "{reply:?}");
    }
}
