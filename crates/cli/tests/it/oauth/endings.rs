//! The stream that tells a resource what has ended.

use sayso_server::admin;
use serde_json::Value;

use crate::world::{Client, Events, Reply, Scene, World, claims, eventually};

async fn follow(world: &World) -> Events {
    Events::open(world.http.post(world.url("/endings")).form(&world.foreign.credentials())).await
}

/// The ids that are sent before the next heartbeat.
async fn until_current(events: &mut Events) -> Vec<Value> {
    let mut ids = Vec::new();
    loop {
        match events.event().await.unwrap() {
            (name, _) if name == "current" => return ids,
            (_, ending) => ids.push(ending["id"].clone()),
        }
    }
}

async fn next_endings(events: &mut Events) -> Vec<Value> {
    let mut ids = Vec::new();
    eventually(async || {
        ids = until_current(events).await;
        !ids.is_empty()
    })
    .await;
    ids
}

/// Revokes a new token, and returns its `jti`.
async fn revoke_one(client: &Client, resource: &str) -> Value {
    let issued = client.client_credentials(&[("resource", resource)]).await;
    client.post("/revoke", &[("token", issued.text("access_token"))]).await.ok();
    claims(issued.text("access_token"))["jti"].take()
}

#[tokio::test]
async fn a_resource_gets_its_own_live_endings_first_and_then_each_new_one() {
    let other = "[[resource]]\nid = \"https://other.example\"\nscopes = []";
    let Scene { world, client, .. } = World::setup().toml(other).scene().await;
    revoke_one(&client, &world.resource).await;
    world.advance(2 * 3600);
    let earlier = revoke_one(&client, &world.resource).await;
    revoke_one(&client, "https://other.example").await;
    let mut events = follow(&world).await;
    assert_eq!(until_current(&mut events).await, [earlier]);
    let later = revoke_one(&client, &world.resource).await;
    assert_eq!(next_endings(&mut events).await, [later]);
    assert!(until_current(&mut events).await.is_empty());
}

#[tokio::test]
async fn removing_a_client_ends_all_that_it_holds() {
    let Scene { world, alice, client } = Scene::start().await;
    let (own, hers) = (client.client_credentials(&[]).await, client.connect(&alice, &[]).await);
    let mut events = follow(&world).await;
    admin::remove_client(world.db(), &admin::Party::Operator, &client.id).await.unwrap();
    assert!(next_endings(&mut events).await.contains(&client.id.as_str().into()));
    for tokens in [own, hers] {
        assert_eq!(
            world.introspect_as_foreign(tokens.text("access_token")).await.json["active"],
            false
        );
    }
    client.client_credentials(&[]).await.refused(401, "invalid_client");
}

#[tokio::test]
async fn only_an_authenticated_resource_can_follow_endings() {
    let Scene { world, client, .. } = Scene::start().await;
    client.post("/endings", &[]).await.refused(400, "unauthorized_client");
    world
        .existing_client(&world.resource, None)
        .post("/endings", &[])
        .await
        .refused(401, "invalid_client");
    // An agent holds challenges that the resource signed.
    let mut form = world.foreign.credentials();
    form[1].1 = world.foreign.challenge(&client, serde_json::json!({"sub": world.resource}));
    Reply::to(world.http.post(world.url("/endings")).form(&form))
        .await
        .refused(401, "invalid_client");
}
