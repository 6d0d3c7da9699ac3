//! Anyone can register, so registrations are counted, and unused ones go.

use serde_json::json;

use super::publisher::{ALLOW_LOOPBACK, Publisher};
use super::{metadata, with_secret};
use crate::operation::nodes::Inside;
use crate::world::{Client, Reply, VERIFIER, World, eventually};

const DAY: u64 = 24 * 3600;

async fn push(client: &Client) -> Reply {
    let challenge = sayso_protocol::secret::hash(VERIFIER);
    let params = [
        ("response_type", "code"),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ];
    client.post("/par", &params).await
}

#[tokio::test]
async fn the_limit_for_an_address_holds_across_nodes_and_ends_with_the_hour() {
    let toml = "[server.limits]\nregistrations_per_address = 2";
    let (world, inside) = (World::setup().toml(toml).start().await, Inside::new());
    let _node = inside.node(&world).await;
    let elsewhere =
        || Reply::to(inside.http(&world).post(world.url("/register")).json(&metadata(json!({}))));
    assert_eq!([world.register(json!({})).await.status, elsewhere().await.status], [201, 201]);
    for reply in [world.register(json!({})).await, elsewhere().await] {
        reply.refused(429, "slow_down");
        assert!((1..=3600).contains(&reply.header("retry-after").parse::<u32>().unwrap()));
    }
    assert_eq!(world.rows("clients").await, 2);
    world.advance(3600);
    assert_eq!(elsewhere().await.status, 201);
}

#[tokio::test]
async fn one_address_cannot_use_up_the_limit_for_all() {
    let toml = "[server.limits]\nregistrations_per_address = 1\nregistrations = 2";
    let mut world = World::setup().toml(toml).start().await;
    world.edit("[server]", "[server]\nproxies = [\"127.0.0.1\"]");
    world.restart().await;
    let mut statuses = Vec::new();
    for last in [1, 1, 1, 2, 3] {
        let request = world.http.post(world.url("/register")).json(&metadata(json!({})));
        let forwarded = request.header("x-forwarded-for", format!("192.0.2.{last}"));
        statuses.push(Reply::to(forwarded).await.status);
    }
    assert_eq!(statuses, [201, 429, 429, 201, 429]);
}

#[tokio::test]
async fn a_fetch_counts_also_when_it_fails() {
    let toml = format!("{ALLOW_LOOPBACK}\n[server.limits]\nregistrations_per_address = 2");
    let (world, site) = (World::setup().toml(&toml).start().await, Publisher::start().await);
    let url = world.existing_client(&site.url("/missing"), None).authorize_url(&[]);
    for status in [400, 400, 429] {
        assert_eq!(world.get(&url).await.status, status);
    }
    assert_eq!(site.fetches(), 2);
}

#[tokio::test]
async fn more_registrations_earn_no_more_pushed_requests() {
    let world = World::start().await;
    let client = world.registered(with_secret()).await;
    for _ in 0..120 {
        assert_eq!(push(&client).await.status, 201);
    }
    push(&world.registered(with_secret()).await).await.refused(429, "slow_down");
}

#[tokio::test]
async fn only_registrations_that_no_person_has_seen_are_pruned() {
    let world = World::setup().toml(ALLOW_LOOPBACK).start().await;
    let (alice, site) = (world.person("alice").await, Publisher::start().await);
    let (_added, unused) = (world.public_client().await, world.registered(json!({})).await);
    let (connected, denied) =
        (world.registered(json!({})).await, world.registered(json!({})).await);
    let unused_document = world.existing_client(&site.publish("/unused", json!({})), None);
    let document = world.existing_client(&site.publish("/used", json!({})), None);
    let tokens = connected.connect(&alice, &[]).await;
    document.connect(&alice, &[]).await;
    alice.deny(&denied.authorize_url(&[])).await;
    for client in [&unused, &unused_document] {
        assert_eq!(push(client).await.status, 201);
    }
    world.advance(3600);
    assert_eq!(world.get(&document.authorize_url(&[])).await.status, 303);
    assert_eq!(world.rows("clients").await, 6);

    world.advance(2 * DAY);
    let recent = world.registered(json!({})).await;
    eventually(async || {
        world.advance(60);
        world.rows("clients").await <= 5
    })
    .await;
    assert_eq!(world.rows("clients").await, 5);
    world.turns_away(&unused.id, "must do so again").await;
    connected.refresh(tokens.text("refresh_token"), &[]).await.ok();
    recent.connect(&alice, &[]).await;
    unused_document.connect(&alice, &[]).await;
    alice.open(&world.url("/history")).await.shows("denied a connection");
}
