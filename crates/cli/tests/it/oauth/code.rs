use crate::world::{World, claims};

#[tokio::test]
async fn the_code_flow_gives_a_token_for_the_person() {
    let mut world =
        World::setup().tls().toml("[server.limits]\nprompts_per_agent = 3").start().await;
    let alice = world.person("alice").await;
    let client = world.client(&alice).await;
    world.restart().await;
    let tokens = client.connect(&alice, &[]).await;
    assert_eq!(claims(tokens.text("access_token"))["sub"], alice.sub);
}
