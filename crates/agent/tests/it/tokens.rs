//! Acting as itself: client authentication and ordinary tokens.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sayso_agent::{Agent, Credential, SigningKey};
use sayso_protocol::jose::{ASSERTION_TYPE, Jwt};
use serde_json::{Value, json};

use crate::scripted::{Seen, document, events, status};
use crate::world::{REQUEST_CODE, World, token};

#[tokio::test]
async fn a_secret_goes_by_basic_form_encoded() {
    let world = World::start().await;
    let builder = Agent::builder(&world.server.origin, "my agent", Credential::secret("a:b+c"));
    world.expect_booked(builder.open_browser(false)).await;
    let expected = format!("Basic {}", STANDARD.encode("my+agent:a%3Ab%2Bc"));
    for path in ["/token", "/ask", "/sse", "/ws", "/poll"] {
        assert_eq!(world.server.tokens(path), [&*expected]);
    }
    let form = &world.server.seen("/token")[0].form;
    assert_eq!((&*form["grant_type"], &*form["scope"]), ("client_credentials", "ai-agent-minimal"));
    assert_eq!(form["resource"], world.shop.origin);
}

#[tokio::test]
async fn a_key_signs_a_fresh_assertion_for_each_request() {
    let world = World::start().await;
    let key = Credential::private_key(SigningKey::generate().unwrap());
    world.expect_booked(world.builder_with(key)).await;
    let mut ids = HashSet::new();
    for path in ["/token", "/ask", "/sse", "/ws", "/poll"] {
        let seen = world.server.seen(path).remove(0);
        assert_eq!(seen.header("authorization"), "");
        let parameters = if seen.method == "GET" { seen.query } else { seen.form };
        assert_eq!(parameters["client_assertion_type"], ASSERTION_TYPE);
        let jwt = Jwt::parse(&parameters["client_assertion"]).unwrap();
        let claims: Value = jwt.unverified_claims().unwrap();
        assert!(jwt.has_type("client-authentication+jwt"));
        assert_eq!(claims["sub"], "concierge");
        assert_eq!(claims["aud"], world.server.origin);
        assert!(ids.insert(claims["jti"].to_string()));
    }
}

#[tokio::test]
async fn an_invalid_token_is_renewed_once() {
    let world = World::start().await;
    world.server.on("/token", [token("first"), token("second"), token("third")]);
    world.shop.on("/book", [world.no_token(), world.invalid_token()]);
    assert_eq!(world.book().await.unwrap().status(), 401);
    assert_eq!(world.shop.tokens("/book"), ["", "Bearer first", "Bearer second"]);
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_sent() {
    let world = World::start().await;
    let brief = json!({"access_token": "brief", "token_type": "Bearer", "expires_in": 0});
    world.server.on("/token", [document(200, brief), token("second")]);
    world.shop.on("/products", [world.no_token(), status(200)]);
    let agent = world.agent();
    world.get(&agent, "/products").await.unwrap();
    world.get(&agent, "/products").await.unwrap();
    assert_eq!(world.shop.tokens("/products"), ["", "Bearer brief", "Bearer second"]);
}

#[tokio::test]
async fn errors_hold_no_secrets_even_when_the_server_quotes_them() {
    let quoting = json!({
        "error": "invalid_request", "error_description": format!("{REQUEST_CODE} hunter2"),
    });
    let malformed = json!({"access_token": "a", "token_type": "Bearer", "expires_in": "hunter2"});
    for (path, answer) in [
        ("/sse", document(400, quoting.clone())),
        ("/sse", events(format!("event: error\ndata: {quoting}\n\n"))),
        ("/poll", document(400, quoting.clone())),
        ("/poll", document(200, malformed)),
    ] {
        let world = World::start().await;
        world.server.on(path, [answer]);
        let error = world.book().await.unwrap_err();
        let shown = format!("{error} {error:?} {:?} {:?}", world.agent(), world.builder());
        assert!(!shown.contains(REQUEST_CODE) && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn a_nonce_that_a_server_asks_for_goes_into_the_next_proof_once() {
    let world = World::start().await;
    let bound = document(200, json!({"access_token": "bound", "token_type": "dpop"}));
    let wants_nonce = |nonce| {
        status(401)
            .header("www-authenticate", r#"DPoP error="use_dpop_nonce""#)
            .header("dpop-nonce", nonce)
    };
    let refusal = document(400, json!({"error": "use_dpop_nonce"})).header("dpop-nonce", "first");
    world.server.on("/token", [refusal, bound]);
    world.shop.on("/book", [world.no_token(), wants_nonce("second"), wants_nonce("third")]);
    let agent = world.builder().dpop(SigningKey::generate().unwrap()).build().unwrap();
    assert_eq!(world.book_as(&agent).await.unwrap().status(), 401);

    let nonces = |seen: &[Seen]| {
        let claims =
            |it: &Seen| Jwt::parse(it.header("dpop")).unwrap().unverified_claims().unwrap();
        Vec::from_iter(seen.iter().map(claims).map(|it: Value| it["nonce"].clone()))
    };
    assert_eq!(nonces(&world.server.seen("/token")), [Value::Null, json!("first")]);
    assert_eq!(nonces(&world.shop.seen("/book")[1..]), [Value::Null, json!("second")]);
    assert_eq!(world.shop.tokens("/book"), ["", "DPoP bound", "DPoP bound"]);
}
