//! One agent's requests take only so much of a gateway.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::visit::{add_note, call};
use super::{API, ROUTES, start, start_on};
use crate::world::eventually;

#[tokio::test]
async fn answers_that_stall_in_their_body_hold_only_the_agents_share_of_connections() {
    let stalling = async || {
        Body::from_stream(stream::iter([Ok::<_, Infallible>("[")]).chain(stream::pending()))
    };
    let toml = format!("operation.limits.requests_per_client = 3\n{API}{ROUTES}");
    let visit = start_on(&toml, Router::new().fallback(stalling)).await;
    let open = async || {
        visit.without_token(&call("GET /notes")).bearer_auth(&visit.token).send().await.unwrap()
    };
    let held = [open().await, open().await, open().await];
    assert_eq!((open().await.status().as_u16(), visit.received().len()), (503, 3));
    drop(held);
    eventually(async || open().await.status() == 200).await;
}

#[tokio::test]
async fn another_agents_request_does_not_queue_behind_large_bodies() {
    let visit = start().await;
    let other = visit.world.public_client().await.connect(&visit.person, &[]).await;
    let mut body: Value = (0..49_000).map(|key| (format!("key-{key}"), json!(0))).collect();
    body["title"] = "Milk".into();
    let large = call("POST /notes").json(body);
    let mut sent: FuturesUnordered<_> = (0..12).map(|_| visit.send(&large)).collect();
    // All have arrived by the time that one has been read.
    eventually(async || {
        let _ = sent.next().now_or_never();
        visit.world.rows("details").await > 0
    })
    .await;
    assert_eq!(visit.send_with(other.text("access_token"), &add_note("Tea")).await.status, 403);
    let answered = async || visit.world.rows("used_once").await;
    let before = answered().await;
    assert!(sent.all(async |reply| reply.status == 403).await);
    assert!(answered().await - before >= 6, "it went before most of them");
}
