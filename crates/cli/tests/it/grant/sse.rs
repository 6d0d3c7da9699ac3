use super::channels::{EVENTS, get, waiting_stream};
use super::push::EXPIRY_AFTER_TWO_KEEP_ALIVES;
use crate::world::{Events, Reply, Scene, World};

#[tokio::test]
async fn a_stream_says_pending_once_then_delivers_and_closes() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    scene.world.advance(100);
    let mut events = Events::open(get(&scene.client, EVENTS, &asked.code)).await;
    let (name, data) = events.event().await.unwrap();
    assert_eq!(
        (&*name, data["request_code"].as_str()),
        ("authorization_pending", Some(&*asked.code))
    );
    assert!((1..=200).contains(&data["expires_in"].as_u64().unwrap()), "{data}");
    scene.alice.approve(&asked.page).await;
    let (name, data) = events.event().await.unwrap();
    assert_eq!(name, "token_response");
    assert!(scene.client.is_active(data["access_token"].as_str().unwrap()).await);
    assert_eq!(events.block().await, None);
}

#[tokio::test]
async fn a_stream_delivers_an_approved_request_at_once_and_never_replays_it() {
    let scene = Scene::start().await;
    let asked = scene.approved().await;
    let mut events = waiting_stream(&scene.client, &asked.code).await;
    assert!(events.block().await.unwrap().starts_with("event: token_response"));
    let again = get(&scene.client, EVENTS, &asked.code).header("last-event-id", "0");
    Reply::to(again).await.refused(410, "invalid_grant");
}

#[tokio::test]
async fn a_stream_ends_with_an_error_on_denial_and_on_expiry() {
    let scene = Scene::start().await;
    let (denied, ignored) = (scene.ask().await, scene.ask().await);
    let streams = [
        (waiting_stream(&scene.client, &denied.code).await, "access_denied"),
        (waiting_stream(&scene.client, &ignored.code).await, "expired_token"),
    ];
    scene.alice.deny(&denied.page).await;
    scene.world.advance(300);
    for (mut events, error) in streams {
        let (name, data) = events.event().await.unwrap();
        assert_eq!((&*name, data["error"].as_str()), ("error", Some(error)));
        assert_eq!(events.block().await, None);
    }
}

#[tokio::test]
async fn an_idle_stream_carries_a_comment_every_thirty_seconds() {
    let scene = World::setup().toml(EXPIRY_AFTER_TWO_KEEP_ALIVES).scene().await;
    let mut events = waiting_stream(&scene.client, &scene.ask().await.code).await;
    for _ in 0..2 {
        scene.world.advance(15);
        assert!(events.block().await.unwrap().starts_with(':'));
    }
}

#[tokio::test]
async fn shutdown_closes_a_stream_with_no_final_event() {
    let mut scene = Scene::start().await;
    let mut events = waiting_stream(&scene.client, &scene.ask().await.code).await;
    scene.world.stop().await;
    assert_eq!(events.event().await, None);
}
