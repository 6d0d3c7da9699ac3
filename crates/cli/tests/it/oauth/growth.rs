//! What refreshing and revoking in a loop leave behind.

use crate::world::{Scene, World};

#[tokio::test]
async fn refreshing_in_a_loop_keeps_few_rows_and_the_oldest_token_still_gives_a_thief_away() {
    let Scene { world, alice, client } = Scene::start().await;
    let first = client.connect(&alice, &[]).await.text("refresh_token").to_owned();
    let mut latest = first.clone();
    for _ in 0..100 {
        latest = client.refresh(&latest, &[]).await.ok().text("refresh_token").to_owned();
    }
    assert!(world.rows("refresh_tokens").await <= 33);
    client.refresh(&format!("{latest}x"), &[]).await.refused(400, "invalid_grant");
    world.advance(11);
    let newest = client.refresh(&latest, &[]).await.ok();
    assert_eq!(world.rows("refresh_tokens").await, 2);

    assert!(
        client.refresh(&first, &[]).await.refused(400, "invalid_grant").contains("used before")
    );
    assert!(!client.is_active(newest.text("access_token")).await);
    assert_eq!(world.rows("refresh_tokens").await, 0);
}

#[tokio::test]
async fn revoking_in_a_loop_is_slowed_down_but_a_login_can_always_be_ended() {
    let limit = "[server.limits]\nrevocations_per_client = 3";
    let Scene { world, alice, client } = World::setup().toml(limit).scene().await;
    let mut tokens = client.connect(&alice, &[]).await;
    for status in [200, 200, 200, 429, 429] {
        tokens = client.refresh(tokens.text("refresh_token"), &[]).await.ok();
        let revoked = client.post("/revoke", &[("token", tokens.text("access_token"))]).await;
        assert_eq!(revoked.status, status);
    }
    assert_eq!(world.rows("events WHERE topic = 'ending'").await, 3);
    client.post("/revoke", &[("token", tokens.text("refresh_token"))]).await.ok();
    assert!(!client.is_active(tokens.text("access_token")).await);
}
