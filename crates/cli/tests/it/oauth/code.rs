//! The authorization code flow.

use crate::world::{CALLBACK, Scene, VERIFIER, claims};

#[tokio::test]
async fn the_code_flow_returns_state_and_issuer_and_a_token_for_the_person() {
    let Scene { world, alice, client } = Scene::start().await;
    let callback = alice.approve(&client.authorize_url(&[("state", "a b&é")])).await;
    assert!(callback.url.as_str().starts_with(CALLBACK));
    assert_eq!(callback.param("state").unwrap(), "a b&é");
    assert_eq!(callback.param("iss").unwrap(), world.issuer);
    let code = callback.param("code").unwrap();
    let tokens = client.redeem(&code, &[("redirect_uri", CALLBACK)]).await.ok();
    assert_eq!(claims(tokens.text("access_token"))["sub"], alice.sub);
}

#[tokio::test]
async fn a_person_who_declines_sends_back_access_denied() {
    let Scene { world, alice, client } = Scene::start().await;
    let callback = alice.deny(&client.authorize_url(&[("state", "s")])).await;
    let sent =
        ["error", "state", "iss", "code"].map(|name| callback.param(name).unwrap_or_default());
    assert_eq!(sent, ["access_denied", "s", &world.issuer, ""]);
}

#[tokio::test]
async fn a_faulty_authorization_request_is_sent_back_with_its_error() {
    let Scene { world, alice, client } = Scene::start().await;
    for (name, value, error) in [
        ("response_type", "token", "unsupported_response_type"),
        ("response_type", "", "invalid_request"),
        ("code_challenge", "", "invalid_request"),
        ("code_challenge", "short", "invalid_request"),
        ("code_challenge_method", "plain", "invalid_request"),
        ("code_challenge_method", "", "invalid_request"),
        ("resource", "https://other.example", "invalid_target"),
        ("scope", "\"", "invalid_scope"),
    ] {
        let callback = alice.open(&client.authorize_url(&[(name, value), ("state", "s")])).await;
        let sent = ["error", "state", "iss"].map(|name| callback.param(name).unwrap_or_default());
        assert_eq!(sent, [error, "s", &world.issuer], "{name}={value}");
    }
}

#[tokio::test]
async fn a_browser_is_never_sent_to_an_unregistered_callback() {
    let Scene { world, client, .. } = Scene::start().await;
    for change in [
        ("client_id", "nobody"),
        ("redirect_uri", "https://other.example/callback"),
        ("redirect_uri", "https://agent.example/callback/more"),
        ("redirect_uri", "https://agent.example/callback?more"),
        ("redirect_uri", "https://agent.example:444/callback"),
        ("redirect_uri", "https://agent.example@other.example/callback"),
        ("redirect_uri", "http://agent.example/callback"),
    ] {
        let reply = world.get(&client.authorize_url(&[change, ("response_type", "token")])).await;
        assert_eq!((reply.status, reply.header("location")), (400, ""), "{change:?}");
    }
}

#[tokio::test]
async fn a_code_needs_its_client_verifier_callback_and_resource() {
    let Scene { world, alice, client: other } = Scene::start().await;
    let client = world.public_client().await;
    let code = client.code(&alice, &[]).await;
    other.redeem(&code, &[]).await.refused(400, "invalid_grant");
    for (name, value, error) in [
        ("code_verifier", "", "invalid_request"),
        ("code_verifier", &VERIFIER.to_uppercase(), "invalid_grant"),
        ("code_verifier", &sayso_protocol::secret::hash(VERIFIER), "invalid_grant"),
        ("redirect_uri", "https://other.example/callback", "invalid_grant"),
        ("resource", "https://other.example", "invalid_target"),
    ] {
        client.redeem(&code, &[(name, value)]).await.refused(400, error);
    }
    client.redeem(&code, &[]).await.ok();
}

#[tokio::test]
async fn a_code_expires_after_a_minute() {
    let Scene { world, alice, client } = Scene::start().await;
    let code = client.code(&alice, &[]).await;
    world.advance(60);
    client.redeem(&code, &[]).await.refused(400, "invalid_grant");
}

#[tokio::test]
async fn a_code_used_twice_revokes_what_it_gave() {
    let Scene { world: _running, alice, client } = Scene::start().await;
    let code = client.code(&alice, &[]).await;
    let tokens = client.redeem(&code, &[]).await.ok();
    client.redeem(&code, &[]).await.refused(400, "invalid_grant");
    assert!(!client.is_active(tokens.text("access_token")).await);
    client.refresh(tokens.text("refresh_token"), &[]).await.refused(400, "invalid_grant");
}
