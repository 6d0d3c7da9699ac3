//! RFC 7591, with what real clients send and what they should not.

use sayso_protocol::grant;
use sayso_protocol::jose::SigningKey;
use serde_json::json;

use super::{METADATA, metadata};
use crate::world::{CALLBACK, Reply, World, claims};

#[tokio::test]
async fn a_client_finds_the_endpoint_registers_and_is_connected_by_a_person() {
    let world = World::start().await;
    let endpoint = world.get(&world.url(METADATA)).await.text("registration_endpoint").to_owned();
    let reply = Reply::to(world.http.post(endpoint).json(&metadata(json!({})))).await;
    assert_eq!((reply.status, reply.header("cache-control")), (201, "no-store"));
    assert!(reply.json.get("client_secret").is_none());

    let client = world.existing_client(reply.text("client_id"), None);
    let alice = world.person("alice").await;
    let tokens = client.connect(&alice, &[]).await;
    let token = claims(tokens.text("access_token"));
    assert_eq!([&token["client_id"], &token["sub"]], [&json!(client.id), &json!(alice.sub)]);
    client.refresh(tokens.text("refresh_token"), &[]).await.ok();
}

#[tokio::test]
async fn a_name_and_a_redirect_uri_are_enough_and_the_reply_has_nothing_empty() {
    let world = World::start().await;
    let reply = world.register(json!({"token_endpoint_auth_method": null})).await;
    let (id, secret) = (reply.text("client_id"), reply.text("client_secret"));
    assert!(reply.json["client_id_issued_at"].as_i64().unwrap() <= world.now());
    let expected = json!({
        "client_id": id, "client_id_issued_at": reply.json["client_id_issued_at"],
        "client_secret": secret, "client_secret_expires_at": 0,
        "client_name": "Editor", "redirect_uris": [CALLBACK],
        "token_endpoint_auth_method": "client_secret_basic", "scope": "ai-agent-minimal",
        "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"],
    });
    assert_eq!(reply.json, expected);

    let (client, alice) = (world.existing_client(id, Some(secret)), world.person("alice").await);
    let code = client.code(&alice, &[("scope", "offline_access")]).await;
    let without_secret = world.existing_client(id, None);
    without_secret.redeem(&code, &[]).await.refused(401, "invalid_client");
    without_secret.redeem(&code, &[("client_secret", secret)]).await.ok();
}

#[tokio::test]
async fn members_that_are_unknown_null_or_empty_and_a_charset_are_ignored() {
    let world = World::start().await;
    let body = json!({
        "redirect_uris": [CALLBACK], "client_name": null, "token_endpoint_auth_method": "none",
        "grant_types": [], "response_types": null, "scope": "", "logo_uri": "", "contacts": [],
        "jwks": null, "client_name#de": "Editor", "x-vendor": {"a": [1]}, "client_id": "mine",
    });
    let request = world.http.post(world.url("/register")).body(body.to_string());
    let reply = Reply::to(request.header("content-type", "application/json;charset=UTF-8")).await;
    assert_eq!(reply.text("client_name"), "Unnamed agent");
    assert_ne!(reply.text("client_id"), "mine");
    assert_eq!(reply.json.as_object().unwrap().len(), 8, "{reply:?}");
}

#[tokio::test]
async fn a_client_is_given_those_of_its_grants_that_it_can_use() {
    let world = World::start().await;
    let asked = [
        "authorization_code",
        "client_credentials",
        "urn:ietf:params:oauth:grant-type:device_code",
        grant::JWT_BEARER,
        grant::AGENT_AUTHORIZATION,
    ];
    let public = world.register(json!({"grant_types": asked})).await;
    assert_eq!(public.json["grant_types"], json!(["authorization_code", "refresh_token"]));
    let confidential =
        json!({"grant_types": asked, "token_endpoint_auth_method": "client_secret_post"});
    assert_eq!(
        world.register(confidential).await.json["grant_types"],
        json!(["authorization_code", "refresh_token", grant::AGENT_AUTHORIZATION])
    );
}

#[tokio::test]
async fn a_loopback_callback_takes_any_port_and_an_apps_scheme_matches_exactly() {
    let world = World::start().await;
    let alice = world.person("alice").await;
    let uris = ["http://127.0.0.1/back", "http://localhost/back", "cursor://agent/back"];
    for kind in [json!("web"), json!(null)] {
        let client = world.registered(json!({"redirect_uris": uris, "application_type": kind}));
        let client = client.await;
        for uri in ["http://127.0.0.1:50123/back", "http://localhost:8/back", uris[2]] {
            let callback = alice.approve(&client.authorize_url(&[("redirect_uri", uri)])).await;
            assert!(callback.url.as_str().starts_with(&format!("{uri}?code=")), "{}", callback.url);
        }
        let other = client.authorize_url(&[("redirect_uri", "cursor://agent/back/")]);
        assert_eq!(world.get(&other).await.status, 400);
    }
}

#[tokio::test]
async fn a_client_can_register_its_keys() {
    let (world, key) = (World::start().await, SigningKey::generate().unwrap());
    let jwks = json!({"keys": [key.public_jwk()]});
    let changes = json!({"token_endpoint_auth_method": "private_key_jwt", "jwks": jwks});
    let (mut client, alice) = (world.registered(changes).await, world.person("alice").await);
    let code = client.code(&alice, &[]).await;
    client.key = Some(SigningKey::generate().unwrap());
    client.redeem(&code, &[]).await.refused(401, "invalid_client");
    client.key = Some(key);
    client.redeem(&code, &[]).await.ok();
}

#[tokio::test]
async fn a_bad_redirect_uri_is_refused_with_its_fault() {
    let world = World::start().await;
    let long_hosts =
        ["a", "b"].map(|it| format!("https://{}example/", format!("{it}.").repeat(80)));
    for (uris, words) in [
        (json!(null), "1 to 20"),
        (json!([]), "1 to 20"),
        (json!(CALLBACK), "an array"),
        (json!([7]), "an array"),
        (json!(vec![CALLBACK; 21]), "1 to 20"),
        (json!([CALLBACK, "/back"]), "not an absolute URI"),
        (json!(["http://agent.example/back"]), "must use https"),
        (json!(["https://agent.example/#back"]), "has a fragment"),
        (json!(["JavaScript:alert(1)"]), "scheme that is not allowed"),
        (json!(long_hosts), "longer than 300 bytes"),
    ] {
        let reply = world.register(json!({"redirect_uris": uris})).await;
        assert!(reply.refused(400, "invalid_redirect_uri").contains(words), "{reply:?}");
    }
    assert_eq!(world.rows("clients").await, 0);
}

#[tokio::test]
async fn bad_metadata_is_refused_with_its_fault() {
    let world = World::start().await;
    let signing = |mut more: serde_json::Value| {
        more["token_endpoint_auth_method"] = json!("private_key_jwt");
        more
    };
    for (changes, words) in [
        (json!({"client_name": ["Editor"]}), "`client_name` must be a string"),
        (json!({"grant_types": ["client_credentials"]}), "must have authorization_code"),
        (json!({"grant_types": "authorization_code"}), "must be an array of strings"),
        (json!({"response_types": ["token"]}), "must have code"),
        (json!({"token_endpoint_auth_method": "tls_client_auth"}), "must be none"),
        (signing(json!({})), "either `jwks` or `jwks_uri`"),
        (signing(json!({"jwks": {"keys": [{"kty": "oct", "k": "YQ"}]}})), "a private key"),
        (signing(json!({"jwks_uri": world.url("/jwks")})), "must be an https URL"),
    ] {
        let reply = world.register(changes).await;
        assert!(reply.refused(400, "invalid_client_metadata").contains(words), "{reply:?}");
    }
    let post = |body: String| Reply::to(world.http.post(world.url("/register")).body(body));
    for (body, words) in [
        ("", "not JSON"),
        ("client_name=Editor", "not JSON"),
        ("[]", "a JSON object"),
        (r#"{"client_name": "a", "client_name": "b"}"#, "repeats the key"),
        (&format!("{}{}", "[".repeat(40), "]".repeat(40)), "nests more than"),
    ] {
        let reply = post(body.to_owned()).await;
        assert!(reply.refused(400, "invalid_client_metadata").contains(words), "{reply:?}");
    }
    post(" ".repeat(16 * 1024 + 1)).await.refused(413, "invalid_request");
    assert_eq!(world.rows("clients").await, 0);
}
