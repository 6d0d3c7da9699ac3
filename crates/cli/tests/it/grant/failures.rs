//! When the fault is the server's own.

use serde_json::json;

use super::channels::{all_refuse, waiting_socket, waiting_stream};
use crate::world::{DESCRIPTIONS, JWKS, METADATA, Reply, Scene};

async fn execute(scene: &Scene, statement: &'static str) {
    let mut tx = scene.world.db().write().await.unwrap();
    tx.execute(statement, &[]).await.unwrap();
    tx.commit().await.unwrap();
}

#[track_caller]
fn assert_unavailable(reply: Reply) {
    reply.refused(503, "temporarily_unavailable");
    assert!(reply.header("retry-after").parse::<u32>().unwrap() > 0);
}

#[tokio::test]
async fn a_resource_that_is_down_gives_503_and_the_challenge_stays_good() {
    let Scene { mut world, client, .. } = Scene::start().await;
    for path in [METADATA, JWKS, DESCRIPTIONS] {
        let challenge = world.foreign.challenge(&client, json!({}));
        world.foreign.answer_with(path, 500);
        assert_unavailable(client.ask(&challenge, &[]).await);
        world.foreign.answer_with(path, 200);
        world.advance(5);
        client.ask(&challenge, &[]).await.ok();
        world.advance(300);
    }
    world.foreign.server.stop().await;
    world.restart().await;
    assert_unavailable(client.ask(&world.foreign.challenge(&client, json!({})), &[]).await);
}

#[tokio::test]
async fn a_failing_database_gives_503_everywhere_and_loses_no_approval() {
    let scene = Scene::start().await;
    let asked = scene.approved().await;
    execute(&scene, "ALTER TABLE approvals RENAME TO away").await;
    all_refuse(&scene.client, &asked.code, 503, "temporarily_unavailable").await;
    assert_unavailable(scene.submit(json!({})).await);
    let page = scene.alice.open(&asked.page).await;
    assert_eq!((page.status, page.headers.contains_key("retry-after")), (503, true));
    execute(&scene, "ALTER TABLE away RENAME TO approvals").await;
    scene.client.poll(&asked.code).await.ok();
}

#[tokio::test]
async fn a_client_that_cannot_be_looked_up_is_not_told_that_it_is_unknown() {
    let scene = Scene::start().await;
    execute(&scene, "ALTER TABLE clients RENAME TO away").await;
    for path in ["/token", "/introspect", "/revoke", "/agent/authorize"] {
        assert_unavailable(scene.client.post(path, &[]).await);
    }
}

#[tokio::test]
async fn a_damaged_record_gives_500_and_closes_push_channels_with_no_verdict() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    let mut events = waiting_stream(&scene.client, &asked.code).await;
    let socket = waiting_socket(&scene.client, &asked.code).await;
    execute(&scene, "UPDATE approvals SET request = 'damaged'").await;
    all_refuse(&scene.client, &asked.code, 500, "server_error").await;
    scene.world.advance(300);
    assert_eq!(events.event().await, None);
    assert_eq!(socket.close_code().await, 1001);
}
