//! What the ordinary grants may give, and for which resource.

use crate::world::{DESCRIPTIONS, Scene, World, claims};

#[tokio::test]
async fn the_ordinary_grants_issue_the_minimal_scope() {
    let Scene { world: _running, alice, client } = Scene::start().await;
    let minimal = [("scope", "ai-agent-minimal")];
    for tokens in
        [client.connect(&alice, &minimal).await, client.client_credentials(&minimal).await]
    {
        assert_eq!(tokens.text("scope"), "ai-agent-minimal");
        assert_eq!(claims(tokens.text("access_token"))["scope"], "ai-agent-minimal");
    }
}

#[tokio::test]
async fn the_consent_page_names_an_ai_agent_and_what_will_need_approval() {
    let Scene { world, alice, client } = Scene::start().await;
    let page = alice.open(&client.authorize_url(&[])).await;
    page.shows("AI agent Errand Runner").shows("Notebook");
    page.shows("needs your approval to do more, for example Delete notes Write notes Read notes");
    world.foreign.answer_with(DESCRIPTIONS, 500);
    world.advance(300);
    alice.open(&client.authorize_url(&[])).await.shows("for example Spend money");
}

#[tokio::test]
async fn an_agent_cannot_go_round_approval_by_asking_up_front() {
    let Scene { world: _running, alice, client } = Scene::start().await;
    let more = [("scope", "ai-agent-minimal notes.write")];
    client.client_credentials(&more).await.refused(400, "invalid_scope");
    assert_eq!(
        alice.open(&client.authorize_url(&more)).await.param("error").unwrap(),
        "invalid_scope"
    );
    let tokens = client.connect(&alice, &[]).await;
    client.refresh(tokens.text("refresh_token"), &more).await.refused(400, "invalid_scope");
    let widened = client.redeem(&client.code(&alice, &[]).await, &more).await;
    assert_eq!(widened.text("scope"), "ai-agent-minimal");
}

#[tokio::test]
async fn a_direct_scope_is_shown_granted_and_can_be_narrowed() {
    let Scene { world, alice, .. } = Scene::start().await;
    let both = "ai-agent-minimal notes.read";
    let client =
        world.client_with(|new| new.registration.direct_scopes = both.parse().unwrap()).await;
    alice.open(&client.authorize_url(&[("scope", both)])).await.shows("See your notes.");
    let tokens = client.connect(&alice, &[("scope", both)]).await;
    assert_eq!(tokens.text("scope"), both);
    let narrow = client.refresh(tokens.text("refresh_token"), &[("scope", "notes.read")]).await;
    assert_eq!(claims(narrow.text("access_token"))["scope"], "notes.read");
    assert_eq!(client.refresh(narrow.text("refresh_token"), &[]).await.text("scope"), both);
}

#[tokio::test]
async fn a_token_is_for_one_configured_resource_that_the_client_may_use() {
    let other = "https://other.example";
    let declared = format!("[[resource]]\nid = \"{other}\"\nscopes = []\nallow = 'everyone'");
    let Scene { world, alice, client } = World::setup().toml(&declared).scene().await;
    let token = client.client_credentials(&[("resource", other)]).await;
    assert_eq!(claims(token.text("access_token"))["aud"], other);
    for named in ["", "https://unknown.example", "https://other.example#part", "other"] {
        client.client_credentials(&[("resource", named)]).await.refused(400, "invalid_target");
    }
    let both = [("resource", other), ("resource", &world.resource)];
    client.client_credentials(&both).await.refused(400, "invalid_target");
    let tokens = client.connect(&alice, &[]).await;
    client.refresh(tokens.text("refresh_token"), &both[..1]).await.refused(400, "invalid_target");

    let confined = world
        .client_with(|new| new.registration.resources = Some(vec![other.parse().unwrap()]))
        .await;
    confined.client_credentials(&[]).await.refused(400, "invalid_target");
    let token = confined.client_credentials(&[("resource", "")]).await;
    assert_eq!(claims(token.text("access_token"))["aud"], other);
}
