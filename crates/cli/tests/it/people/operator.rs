//! Resetting, disabling and renaming.

use super::*;
use crate::world::{PASSWORD, Scene};

#[tokio::test]
async fn reset_and_disable_end_sessions_and_all_that_the_persons_agents_hold() {
    for (command, event) in [("reset alice", "user.reset"), ("disable alice", "user.disabled")] {
        let scene = Scene::start().await;
        let Scene { world, alice, client } = &scene;
        let helper = world.client_with(|_| {}).await;
        let (hers, own) = (helper.connect(alice, &[]).await, client.client_credentials(&[]).await);
        let approved = scene.approved().await;
        assert!(helper.is_active(hers.text("access_token")).await);
        assert!(client.is_active(own.text("access_token")).await);
        user(world, command).await;

        assert!(!is_logged_in(world, alice).await, "{command}");
        assert_eq!(log_in(world, alice, PASSWORD).await.status, 403);
        assert!(!helper.is_active(hers.text("access_token")).await);
        assert!(!client.is_active(own.text("access_token")).await);
        helper.refresh(hers.text("refresh_token"), &[]).await.refused(400, "invalid_grant");
        assert_ne!(client.poll(&approved.code).await.status, 200);
        client.client_credentials(&[]).await.refused(400, "unauthorized_client");
        scene.submit(json!({})).await.refused(400, "unauthorized_client");
        assert!(changes(world).await.contains(&event.to_owned()));
    }
}

#[tokio::test]
async fn a_reset_person_comes_back_through_the_new_link() {
    let Scene { world, alice, .. } = Scene::start().await;
    let page = alice.visit(&link(&world, "reset alice").await).await;
    assert_eq!(accounts(&world).await[0]["login"]["password"], false);
    alice.submit(form(&page, "token"), &CHOSEN).await;
    alice.visit(&world.url("/account")).await.shows("alice").shows("You have one");
}

#[tokio::test]
async fn a_disabled_owners_client_gets_no_token_for_anybody_until_they_are_enabled() {
    let Scene { world, alice, client } = Scene::start().await;
    let for_bob = client.connect(&world.person("bob").await, &[]).await;
    alice.open(&world.url("/")).await;
    user(&world, "disable alice").await;
    assert_eq!(accounts(&world).await[0]["state"], "disabled");
    let refused = client.refresh(for_bob.text("refresh_token"), &[]).await;
    assert!(refused.refused(400, "unauthorized_client").contains("disabled"));

    user(&world, "enable alice").await;
    client.refresh(for_bob.text("refresh_token"), &[]).await.ok();
    assert!(!is_logged_in(&world, &alice).await);
    assert_eq!(log_in(&world, &alice, PASSWORD).await.status, 200);
}

#[tokio::test]
async fn a_rename_keeps_the_account_and_takes_no_other_persons_name() {
    let Scene { world, alice, .. } = Scene::start().await;
    world.person("bob").await;
    assert!(world.sayso(&["user", "rename", "alice", "BOB"]).await.stderr.contains("already"));
    user(&world, "rename alice alicia").await;
    assert_eq!(
        log_in(&world, &world.browser_for("alicia", &alice.sub), PASSWORD).await.status,
        200
    );
    assert_eq!(accounts(&world).await[0]["sub"], alice.sub);
}
