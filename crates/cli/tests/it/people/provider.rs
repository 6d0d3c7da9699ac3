//! An OpenID Connect provider that says what a test tells it to. `interop/` has a real one.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::{Json, Router, routing};
use http::StatusCode;
use sayso_protocol::jose::SigningKey;
use serde_json::{Value, json};
use url::Url;

use super::form;
use crate::world::{Page, Person, Setup, Upstream, World, patched};

/// By path.
type Answers = Arc<Mutex<Value>>;

pub struct Provider {
    pub server: Upstream,
    pub key: SigningKey,
    answers: Answers,
}

impl Provider {
    pub async fn start() -> Self {
        let (answers, key) = (Answers::default(), SigningKey::generate().unwrap());
        let answer = async |State(answers): State<Answers>, Path(path): Path<String>| {
            let body = answers.lock().unwrap()[path].clone();
            let is_error = body.get("error").is_some();
            (if is_error { StatusCode::BAD_REQUEST } else { StatusCode::OK }, Json(body))
        };
        let router = Router::new().route("/{*path}", routing::any(answer));
        let server = Upstream::start(router.with_state(Arc::clone(&answers))).await;
        let url = &server.url;
        *answers.lock().unwrap() = json!({
            "keys": {"keys": [key.public_jwk()]},
            "userinfo": {"sub": "u-1"},
            ".well-known/openid-configuration": {
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "userinfo_endpoint": format!("{url}/userinfo"),
                "jwks_uri": format!("{url}/keys"),
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["ES256"],
                "authorization_response_iss_parameter_supported": true,
            },
        });
        Self { server, key, answers }
    }

    pub fn setup(&self, more: &str) -> Setup {
        World::setup().file("company.secret", "provider-secret").toml(&format!(
            r#"[server.login.company]
name = "Acme"
issuer = "{}"
client_id = "sayso"
client_secret = {{ file = "company.secret" }}
allow = "everyone"
{more}"#,
            self.server.url
        ))
    }

    pub fn change(&self, changes: Value) {
        let mut answers = self.answers.lock().unwrap();
        *answers = patched(answers.take(), changes);
    }

    /// Where it sends the browser back to, with `changes` to the claims of the ID token.
    pub fn answer(&self, world: &World, asked: &Page, changes: Value) -> String {
        let param = |name| asked.param(name).unwrap_or_else(|| panic!("no {name}: {asked:?}"));
        let claims = json!({
            "iss": self.server.url, "aud": "sayso", "sub": "u-1", "nonce": param("nonce"),
            "iat": world.now(), "exp": world.now() + 60, "preferred_username": "Carol",
        });
        let token = self.key.sign("JWT", &patched(claims, changes)).unwrap();
        self.change(
            json!({"token": {"access_token": "a", "token_type": "Bearer", "id_token": token}}),
        );
        let query = [("code", "c"), ("state", &param("state")), ("iss", &self.server.url)];
        Url::parse_with_params(&param("redirect_uri"), query).unwrap().into()
    }

    pub async fn log_in(&self, world: &World, person: &Person, changes: Value) -> Page {
        person.visit(&self.answer(world, &set_out(world, person).await, changes)).await
    }
}

/// Presses the button on the login page.
pub async fn set_out(world: &World, person: &Person) -> Page {
    let page = person.visit(&world.url("/login")).await;
    person.submit(form(&page, "way"), &[("way", "company")]).await
}
