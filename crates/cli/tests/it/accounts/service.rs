//! A service with a login of its own. It rotates refresh tokens, and ends a grant if one is used twice.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use sayso_protocol::secret;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

type Fields = HashMap<String, String>;

/// Every token starts with this, so that a test can look for any of them.
pub const MARK: &str = "s3cr3t";

#[derive(Clone, Default)]
pub struct Service(Arc<Mutex<Books>>);

#[derive(Default)]
pub struct Books {
    codes: HashMap<String, Fields>,
    grants: Vec<Grant>,
    pub refreshes: usize,
    pub revoked: Vec<String>,
    /// What the token and revocation endpoints answer, in place of their work.
    pub failure: Option<(u16, Value)>,
    pub keeps_refresh_token: bool,
    /// A refresh is made at once, and answered when this has a permit.
    pub gate: Option<Arc<Semaphore>>,
    /// Added to the metadata of the resource, and of the server.
    pub metadata: [Value; 2],
    pub answers_like_slack: bool,
}

struct Grant {
    user: String,
    access: String,
    /// The newest last.
    refresh: Vec<String>,
    is_over: bool,
}

fn token() -> String {
    format!("{MARK}{}", secret::id())
}

impl Service {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    /// A token that `user` could paste.
    pub fn personal_token(&self, user: &str) -> String {
        let grant = Grant {
            user: user.to_owned(),
            access: token(),
            refresh: vec![token()],
            is_over: false,
        };
        let access = grant.access.clone();
        self.books().grants.push(grant);
        access
    }

    pub fn end_access_tokens(&self) {
        self.books().grants.iter_mut().for_each(|it| it.access = token());
    }

    pub fn set_grants_over(&self, is_over: bool) {
        self.books().grants.iter_mut().for_each(|it| it.is_over = is_over);
    }

    pub fn live_grants(&self) -> Vec<String> {
        self.books().grants.iter().filter(|it| !it.is_over).map(|it| it.user.clone()).collect()
    }

    fn user(&self, headers: &HeaderMap) -> Option<String> {
        let token = headers.get("authorization")?.to_str().unwrap().strip_prefix("Bearer ")?;
        self.books()
            .grants
            .iter()
            .find(|it| it.access == token && !it.is_over)
            .map(|it| it.user.clone())
    }

    pub fn router(&self) -> Router {
        let guard =
            async |State(service): State<Self>, request: Request, next: axum::middleware::Next| {
                let challenge = format!(
                    r#"Bearer resource_metadata="{}/about", scope="notes""#,
                    origin(request.headers())
                );
                match service.user(request.headers()) {
                    Some(_) => next.run(request).await,
                    None => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)])
                        .into_response(),
                }
            };
        let whoami = async |State(service): State<Self>, headers: HeaderMap| {
            let sent = headers["authorization"].to_str().unwrap().to_owned();
            let user = service.user(&headers);
            ([("x-sent", sent.clone())], Json(json!({"login": user, "user": user, "sent": sent})))
        };
        let api = Router::new()
            .route("/api/{*rest}", any(whoami))
            .route("/api/closed", any(async || StatusCode::UNAUTHORIZED))
            .with_state(self.clone())
            .route_service("/rpc", crate::mcp::server::router().into_service())
            .route_layer(axum::middleware::from_fn_with_state(self.clone(), guard));
        let register = async || Json(json!({"client_id": secret::id(), "client_secret": token()}));
        Router::new()
            .route("/authorize", get(authorize))
            .route("/oauth/v2/authorize", get(authorize))
            .route("/token", post(issue))
            .route("/api/oauth.v2.access", post(issue))
            .route("/revoke", post(revoke))
            .route("/register", post(register))
            .route("/about", get(about))
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .with_state(self.clone())
            .merge(api)
    }
}

fn fields(encoded: &str) -> Fields {
    url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect()
}

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

fn with(usual: Value, changes: &Value) -> Json<Value> {
    Json(if changes.is_null() { usual } else { crate::world::patched(usual, changes.clone()) })
}

async fn about(State(service): State<Service>, headers: HeaderMap) -> Json<Value> {
    let at = origin(&headers);
    with(
        json!({"resource": format!("{at}/rpc"), "authorization_servers": [at]}),
        &service.books().metadata[0],
    )
}

async fn metadata(State(service): State<Service>, headers: HeaderMap) -> Json<Value> {
    let at = origin(&headers);
    let usual = json!({
        "issuer": at,
        "authorization_endpoint": format!("{at}/authorize"),
        "token_endpoint": format!("{at}/token"),
        "registration_endpoint": format!("{at}/register"),
        "revocation_endpoint": format!("{at}/revoke"),
        "code_challenge_methods_supported": ["S256"],
    });
    with(usual, &service.books().metadata[1])
}

/// Whoever `user` names is logged in, and agrees.
async fn authorize(State(service): State<Service>, uri: http::Uri) -> Redirect {
    let query = fields(uri.query().unwrap());
    let code = secret::id();
    let back = format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]);
    service.books().codes.insert(code, query);
    Redirect::to(&back)
}

async fn issue(State(service): State<Service>, body: String) -> Response {
    let form = fields(&body);
    let answer = service.books().issue(&form);
    let gate = service.books().gate.clone();
    if let Some(gate) = gate {
        gate.acquire().await.unwrap().forget();
    }
    (StatusCode::from_u16(answer.0).unwrap(), Json(answer.1)).into_response()
}

impl Books {
    fn issue(&mut self, form: &Fields) -> (u16, Value) {
        let old = form.get("refresh_token");
        self.refreshes += usize::from(old.is_some());
        if let Some(failure) = &self.failure {
            return failure.clone();
        }
        let refusal = match self.answers_like_slack {
            true => (200, json!({"ok": false, "error": "invalid_refresh_token"})),
            false => (400, json!({"error": "invalid_grant", "error_description": old})),
        };
        if old.is_none() {
            let Some(asked) = self.codes.remove(&form["code"]) else { return refusal };
            assert_eq!(
                asked.get("code_challenge").cloned(),
                form.get("code_verifier").map(secret::hash)
            );
            assert_eq!(asked["redirect_uri"], form["redirect_uri"]);
            assert_eq!(asked.get("resource"), form.get("resource"));
            self.grants.push(Grant {
                user: asked["user"].clone(),
                access: String::new(),
                refresh: Vec::new(),
                is_over: false,
            });
        }
        let is_its =
            |it: &&mut Grant| old.map_or(it.refresh.is_empty(), |old| it.refresh.contains(old));
        let Some(grant) = self.grants.iter_mut().find(is_its) else { return refusal };
        grant.is_over |= grant.refresh.last() != old;
        if grant.is_over {
            return refusal;
        }
        grant.access = token();
        let mut tokens =
            json!({"access_token": grant.access, "token_type": "user", "expires_in": "300"});
        if old.is_none() || !self.keeps_refresh_token {
            grant.refresh.push(token());
            tokens["refresh_token"] = json!(grant.refresh.last());
        }
        if self.answers_like_slack && old.is_none() {
            tokens = json!({"ok": true, "access_token": "the bot's", "authed_user": tokens});
        }
        (200, tokens)
    }
}

async fn revoke(State(service): State<Service>, body: String) -> StatusCode {
    let form = fields(&body);
    let mut books = service.books();
    books.revoked.push(form["token_type_hint"].clone());
    if let Some((status, _)) = books.failure {
        return StatusCode::from_u16(status).unwrap();
    }
    for grant in books.grants.iter_mut().filter(|it| it.refresh.last() == Some(&form["token"])) {
        grant.is_over = true;
    }
    StatusCode::OK
}
