//! Access tokens, introspection and revocation.

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use sayso_protocol::jose::SigningKey;
use serde_json::{Value, json};

use crate::world::{Reply, Scene, World, claims, jwt_header};

impl World {
    pub(super) async fn introspect_as_foreign(&self, token: &str) -> Reply {
        let mut form = self.foreign.credentials();
        form.push(("token", token.to_owned()));
        Reply::to(self.http.post(self.url("/introspect")).form(&form)).await.ok()
    }
}

#[tokio::test]
async fn an_access_token_follows_rfc_9068_and_verifies_with_the_published_keys() {
    let Scene { mut world, client, .. } = Scene::start().await;
    let issued = client.client_credentials(&[]).await.ok();
    assert_eq!((issued.text("token_type"), issued.json.get("refresh_token")), ("Bearer", None));
    let token = issued.text("access_token");
    world.restart().await;

    let published = world.get(&world.url("/jwks")).await.ok();
    assert!(!published.body.contains(r#""d":"#));
    let keys: JwkSet = serde_json::from_value(published.json).unwrap();
    let header = jwt_header(token);
    assert_eq!(header["typ"], "at+jwt");
    let key = DecodingKey::from_jwk(keys.find(header["kid"].as_str().unwrap()).unwrap()).unwrap();
    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&[&world.resource]);
    let claims = jsonwebtoken::decode::<Value>(token, &key, &validation).unwrap().claims;
    let names = ["iss", "aud", "sub", "client_id"];
    assert_eq!(
        names.map(|it| claims[it].as_str().unwrap()),
        [&world.issuer, &world.resource, &client.id, &client.id]
    );
    assert_eq!(
        claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
        issued.json["expires_in"]
    );
    assert!(claims["jti"].is_string());
}

#[tokio::test]
async fn a_public_client_has_no_client_credentials_and_cannot_introspect() {
    let world = World::start().await;
    let client = world.public_client().await;
    client.client_credentials(&[]).await.refused(400, "unauthorized_client");
    client.post("/introspect", &[("token", "any")]).await.refused(401, "invalid_client");
}

#[tokio::test]
async fn introspection_answers_only_the_tokens_client_and_resource() {
    let other = "[[resource]]\nid = \"https://other.example\"\nscopes = []\nintrospection_secret = { file = \"other\" }";
    let Scene { world, alice, client } =
        World::setup().toml(other).file("other", "its-secret").scene().await;
    let tokens = client.connect(&alice, &[]).await;
    let seen = world.introspect_as_foreign(tokens.text("access_token")).await;
    assert_eq!((&seen.json["active"], seen.text("sub")), (&json!(true), &*alice.sub));
    assert_eq!([seen.text("scope"), seen.text("client_id")], ["ai-agent-minimal", &client.id]);

    let other = world.existing_client("https://other.example", Some("its-secret"));
    let for_other = client.client_credentials(&[("resource", &other.id)]).await;
    assert!(other.is_active(for_other.text("access_token")).await);
    for stranger in [other, world.client(&alice).await] {
        for kind in ["access_token", "refresh_token"] {
            let seen = stranger.post("/introspect", &[("token", tokens.text(kind))]).await;
            assert_eq!(seen.json, json!({"active": false}));
        }
    }
    let impostor = world.existing_client("https://other.example", Some("a-guess"));
    impostor.post("/introspect", &[("token", "any")]).await.refused(401, "invalid_client");
}

#[tokio::test]
async fn a_forged_or_expired_token_is_inactive() {
    let Scene { world, client, .. } = Scene::start().await;
    let issued = client.client_credentials(&[]).await;
    let token = issued.text("access_token");
    let key = SigningKey::generate().unwrap().with_id(jwt_header(token)["kid"].as_str().unwrap());
    assert!(!client.is_active(&key.sign("at+jwt", &claims(token)).unwrap()).await);
    assert!(client.is_active(token).await);
    world.advance(900);
    assert!(!client.is_active(token).await);
}

#[tokio::test]
async fn revoking_an_access_token_ends_it_alone_and_only_for_its_client() {
    let Scene { mut world, alice, client } = Scene::start().await;
    let tokens = client.connect(&alice, &[]).await;
    let [access, refresh] = ["access_token", "refresh_token"].map(|kind| tokens.text(kind));
    let stranger = world.client(&alice).await;
    for token in [access, refresh, "unknown"] {
        stranger.post("/revoke", &[("token", token)]).await.ok();
    }
    assert!(client.is_active(access).await);
    client.post("/revoke", &[("token", access), ("token_type_hint", "refresh_token")]).await.ok();
    world.restart().await;
    assert!(!client.is_active(access).await);
    assert!(client.is_active(client.refresh(refresh, &[]).await.text("access_token")).await);
}

#[tokio::test]
async fn revoking_a_refresh_token_ends_that_login_and_no_other() {
    let Scene { world: _running, alice, client } = Scene::start().await;
    let (ended, kept) = (client.connect(&alice, &[]).await, client.connect(&alice, &[]).await);
    client.post("/revoke", &[("token", ended.text("refresh_token"))]).await.ok();
    for kind in ["access_token", "refresh_token"] {
        assert!(!client.is_active(ended.text(kind)).await);
        assert!(client.is_active(kept.text(kind)).await);
    }
}
