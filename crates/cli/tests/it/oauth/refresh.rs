use futures_util::future::join_all;

use crate::world::{Scene, claims};

#[tokio::test]
async fn a_refresh_rotates_the_token_and_works_after_a_restart() {
    let Scene { mut world, alice, client } = Scene::start().await;
    let first = client.connect(&alice, &[]).await;
    world.advance(3600);
    world.restart().await;
    let second = client.refresh(first.text("refresh_token"), &[]).await.ok();
    assert_eq!(claims(second.text("access_token"))["sub"], alice.sub);
    assert!(!client.is_active(first.text("refresh_token")).await);
    assert!(client.is_active(second.text("refresh_token")).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn refreshes_within_seconds_all_succeed_and_later_reuse_ends_the_connection() {
    let Scene { world, alice, .. } = Scene::start().await;
    let client = world.public_client().await;
    let first = client.connect(&alice, &[]).await;
    let refresh = async || client.refresh(first.text("refresh_token"), &[]).await;
    let mut latest = Vec::new();
    for reply in join_all((0..4).map(|_| refresh())).await {
        latest.push(client.refresh(reply.text("refresh_token"), &[]).await.ok());
    }
    world.advance(10);
    refresh().await.refused(400, "invalid_grant");
    for tokens in latest {
        client.refresh(tokens.text("refresh_token"), &[]).await.refused(400, "invalid_grant");
        let seen = world.introspect_as_foreign(tokens.text("access_token")).await;
        assert_eq!(seen.json["active"], false);
    }
    client.connect(&alice, &[]).await;
}

#[tokio::test]
async fn a_refresh_token_serves_only_its_client_and_only_for_its_lifetime() {
    let Scene { world, alice, client } = Scene::start().await;
    let tokens = client.connect(&alice, &[]).await;
    let token = tokens.text("refresh_token");
    world.client(&alice).await.refresh(token, &[]).await.refused(400, "invalid_grant");
    client.refresh(tokens.text("access_token"), &[]).await.refused(400, "invalid_grant");
    assert!(client.is_active(token).await);
    world.advance(30 * 24 * 3600);
    client.refresh(token, &[]).await.refused(400, "invalid_grant");
}
