//! Another vendor's resource server, which shares no wire types with Sayso.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use axum::{Json, Router};
use http::{StatusCode, Uri};
use sayso_db::Clock;
use sayso_protocol::jose::SigningKey;
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::{Client, Upstream, assertion};

pub const METADATA: &str = "/.well-known/oauth-protected-resource";
pub const JWKS: &str = "/keys";
pub const DESCRIPTIONS: &str = "/scopes";
pub const REASON: &str = "Add the note Buy milk";

pub struct Foreign {
    pub id: String,
    pub key: SigningKey,
    pub server: Upstream,
    issuer: String,
    clock: Clock,
    documents: Arc<Mutex<HashMap<String, Document>>>,
}

struct Document {
    status: StatusCode,
    cache_control: &'static str,
    json: Value,
}

impl Foreign {
    pub async fn start(issuer: &str, clock: &Clock) -> Self {
        let documents = Arc::<Mutex<HashMap<String, Document>>>::default();
        let served = Arc::clone(&documents);
        let serve = async move |uri: Uri| match served.lock().unwrap().get(uri.path()) {
            Some(Document { status, cache_control, json }) => {
                (*status, [("cache-control", *cache_control)], Json(json)).into_response()
            }
            None => StatusCode::NOT_FOUND.into_response(),
        };
        let server = Upstream::start(Router::new().fallback(serve)).await;
        let (id, key) = (server.url.clone(), SigningKey::generate().unwrap());
        let metadata = json!({
            "resource": id,
            "resource_name": "Notebook",
            "authorization_servers": [issuer],
            "jwks_uri": format!("{id}{JWKS}"),
            "resource_signing_alg_values_supported": ["ES256"],
            "scope_descriptions_uri": format!("{id}{DESCRIPTIONS}"),
        });
        let descriptions = json!({"default_locale": "en", "scope_descriptions": {
            "notes.read": {"title": "Read notes", "description": "See your notes.", "risk": "low"},
            "notes.write": {
                "title": "Write notes", "description": "Add to your notebook.", "risk": "medium",
                "localizations": {"de": {"title": "Notizen schreiben", "description": "Notiert."}},
            },
            "notes.delete": {"title": "Delete notes", "description": "For good.", "risk": "high"},
        }});
        let keys = json!({"keys": [key.public_jwk()]});
        for (path, json) in [(METADATA, metadata), (JWKS, keys), (DESCRIPTIONS, descriptions)] {
            let document = Document { status: StatusCode::OK, cache_control: "max-age=300", json };
            documents.lock().unwrap().insert(path.to_owned(), document);
        }
        Self { id, key, server, issuer: issuer.to_owned(), clock: clock.clone(), documents }
    }

    /// Changes a document that it publishes, as [`patched`] does.
    pub fn publish(&self, path: &str, changes: Value) {
        self.edit(path, |document| document.json = patched(document.json.take(), changes));
    }

    pub fn answer_with(&self, path: &str, status: u16) {
        self.edit(path, |document| document.status = status.try_into().unwrap());
    }

    pub fn cache_control(&self, path: &str, value: &'static str) {
        self.edit(path, |document| document.cache_control = value);
    }

    fn edit(&self, path: &str, edit: impl FnOnce(&mut Document)) {
        edit(self.documents.lock().unwrap().get_mut(path).unwrap());
    }

    pub fn fetches(&self, path: &str) -> usize {
        self.server.received().iter().filter(|request| request.target == path).count()
    }

    /// The claims of a valid challenge for `notes.write`, which the client's owner would decide.
    pub fn claims(&self, client: &Client) -> Value {
        let now = self.clock.now().as_second();
        json!({
            "iss": self.id, "aud": self.issuer, "iat": now, "exp": now + 300, "jti": secret::id(),
            "client_id": client.id, "scope": "notes.write", "reason": REASON,
        })
    }

    /// A challenge with those claims, [`patched`] by `changes`.
    pub fn challenge(&self, client: &Client, changes: Value) -> String {
        self.key.sign("scope-challenge+jwt", &patched(self.claims(client), changes)).unwrap()
    }

    /// The parameters by which it authenticates to the server, once.
    pub fn credentials(&self) -> Vec<(&'static str, String)> {
        assertion(&self.key, &self.id, &self.issuer, &self.clock, json!({}))
    }
}

/// JSON Merge Patch (RFC 7396): objects merge, and null removes a member.
pub fn patched(target: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    let mut members = target.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        let old = members.remove(&name).unwrap_or_default();
        if !change.is_null() {
            members.insert(name, patched(old, change));
        }
    }
    members.into()
}
