//! Tokens, challenges and documents: what the draft asks of a resource server.

use sayso_protocol::jose::{Jwt, KeySet, SigningKey};
use serde_json::json;

use super::start;
use super::visit::{Visit, add_note, call, challenge_in, param};
use crate::world::{METADATA, Reply, claims, eventually, jwt_header};

async fn metadata(visit: &Visit) -> Reply {
    visit.world.get(&format!("{}{METADATA}", visit.world.gateway)).await.ok()
}

#[track_caller]
fn assert_unauthorized(reply: &Reply, cause: &str) {
    assert!(reply.refused(401, "invalid_token").contains(cause), "{reply:?}");
    assert!(param(reply, "resource_metadata").unwrap().ends_with(METADATA));
    assert_eq!(param(reply, "scope_challenge"), None);
}

#[tokio::test]
async fn a_minimal_token_passes_on_safe_routes() {
    let visit = start().await;
    assert_eq!(claims(&visit.token)["scope"], "ai-agent-minimal");
    assert_eq!(visit.send(&call("GET /notes?page=2")).await.ok().json["title"], "Shopping");
    assert_eq!(visit.received(), ["GET /notes?page=2"]);
}

#[tokio::test]
async fn a_request_beyond_the_minimal_scope_gets_403_with_a_challenge() {
    let visit = start().await;
    let reply = visit.send(&add_note("Milk")).await;
    assert_eq!(claims(&challenge_in(&reply))["scope"], "notes.write");
    assert!(reply.header("www-authenticate").starts_with("Bearer "));
    assert_eq!(param(&reply, "error").unwrap(), "insufficient_scope");
    assert_eq!(param(&reply, "scope").unwrap(), "notes.write");
    assert_eq!(param(&reply, "resource_metadata").unwrap(), visit.world.gateway.clone() + METADATA);
    assert_eq!(reply.header("cache-control"), "no-store");
    assert!(visit.received().is_empty());
}

#[tokio::test]
async fn a_missing_token_gets_401_and_no_challenge() {
    let visit = start().await;
    for call in [add_note("Milk"), call("GET /notes").header("authorization", "Basic YTpi")] {
        let reply = Reply::to(visit.without_token(&call)).await;
        assert_unauthorized(&reply, "send an access token");
        assert_eq!(param(&reply, "error"), None);
    }
}

#[tokio::test]
async fn an_invalid_token_gets_401_and_no_challenge() {
    let visit = start().await;
    let stranger = SigningKey::generate().unwrap();
    let stranger = stranger.with_id(jwt_header(&visit.token)["kid"].as_str().unwrap());
    let elsewhere = visit.client.client_credentials(&[("resource", &visit.world.foreign.id)]).await;
    for (token, cause) in [
        ("nonsense".to_owned(), "is not a signed JWT"),
        (stranger.sign("at+jwt", &claims(&visit.token)).unwrap(), "signature"),
        (elsewhere.text("access_token").to_owned(), "another resource"),
        (challenge_in(&visit.send(&add_note("Milk")).await), "not an access token"),
    ] {
        assert_unauthorized(&visit.send_with(&token, &add_note("Milk")).await, cause);
    }
}

#[tokio::test]
async fn an_expired_token_gets_401_and_no_challenge() {
    let visit = start().await;
    visit.world.advance(870);
    visit.send(&call("GET /notes")).await.ok();
    visit.world.advance(30);
    assert_unauthorized(&visit.send(&add_note("Milk")).await, "expired");
}

#[tokio::test]
async fn a_revoked_token_gets_401_and_no_challenge_also_after_a_restart() {
    let mut visit = start().await;
    visit.send(&call("GET /notes")).await.ok();
    visit.revoke(&visit.token).await;
    eventually(async || visit.send(&call("GET /notes")).await.status != 200).await;
    assert_unauthorized(&visit.send(&add_note("Milk")).await, "revoked");
    visit.world.restart().await;
    assert_unauthorized(&visit.send(&add_note("Milk")).await, "revoked");
}

#[tokio::test]
async fn a_challenge_is_typed_and_signed_with_a_published_key() {
    let visit = start().await;
    let challenge = challenge_in(&visit.send(&add_note("Milk")).await);
    let keys = visit.world.get(metadata(&visit).await.text("jwks_uri")).await.ok().json;
    let kid = keys["keys"][0]["kid"].as_str().unwrap();
    let header = json!({"typ": "scope-challenge+jwt", "alg": "ES256", "kid": kid});
    assert_eq!(jwt_header(&challenge), header);
    let keys: KeySet = serde_json::from_value(keys).unwrap();
    Jwt::parse(&challenge).unwrap().verify(&keys).unwrap();
}

#[tokio::test]
async fn a_challenge_names_the_parties_and_lasts_five_minutes() {
    let visit = start().await;
    let before = visit.world.now();
    let challenge = visit.challenge(&add_note("Milk")).await;
    assert_eq!(challenge["iss"], visit.world.gateway);
    assert_eq!(challenge["aud"], visit.world.issuer);
    assert_eq!(challenge["client_id"], visit.client.id);
    assert_eq!(challenge["sub"], visit.person.sub);
    assert_eq!(challenge["scope"], "notes.write");
    assert_eq!(challenge["reason"], "Add the note “Milk”");
    let issued = challenge["iat"].as_i64().unwrap();
    assert!((before..=visit.world.now()).contains(&issued));
    assert_eq!(challenge["exp"], issued + 300);
    assert_ne!(challenge["jti"], visit.challenge(&add_note("Milk")).await["jti"]);
}

#[tokio::test]
async fn a_challenge_has_no_sub_when_the_agent_acts_as_itself() {
    let mut visit = start().await;
    visit.token = visit.client.client_credentials(&[]).await.text("access_token").to_owned();
    assert_eq!(visit.challenge(&add_note("Milk")).await.get("sub"), None);
    visit.send_approved(&add_note("Milk")).await.ok();
}

#[tokio::test]
async fn resource_metadata_names_the_server_the_keys_and_the_descriptions() {
    let visit = start().await;
    let metadata = metadata(&visit).await;
    assert_eq!(metadata.json["resource"], visit.world.gateway);
    assert_eq!(metadata.json["resource_name"], "Notebook");
    assert_eq!(metadata.json["authorization_servers"], json!([visit.world.issuer]));
    assert_eq!(metadata.json["resource_signing_alg_values_supported"], json!(["ES256"]));
    assert!(metadata.text("scope_descriptions_uri").starts_with(&visit.world.gateway));
    let key = &visit.world.get(metadata.text("jwks_uri")).await.ok().json["keys"][0];
    assert_eq!((&key["use"], key.get("d")), (&json!("sig"), None));
}

#[tokio::test]
async fn scope_descriptions_are_served_as_cacheable_json() {
    let visit = start().await;
    let document =
        visit.world.get(metadata(&visit).await.text("scope_descriptions_uri")).await.ok();
    assert_eq!(document.header("content-type"), "application/json");
    assert_eq!(document.header("cache-control"), "public, max-age=300");
    let german = json!({"title": "Notizen schreiben", "description": "Eine Notiz anlegen."});
    let description = json!({
        "title": "Write notes", "description": "Add or change a note.", "risk": "low",
        "localizations": {"de": german},
    });
    assert_eq!(document.json, json!({"scope_descriptions": {"notes.write": description}}));
}
