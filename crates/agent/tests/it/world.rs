//! An authorization server and a shop, scripted for one approved booking unless a test says more.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::ws::Message;
use sayso_agent::reqwest::Response;
use sayso_agent::{Agent, AgentBuilder, Credential, Error, SigningKey, Waiting};
use serde_json::{Value, json};

use crate::scripted::{Answer, Scripted, document, socket, status};

pub const REQUEST_CODE: &str = "the-request-code";
pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
pub const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
pub const TOKEN_EVENT: &str =
    "event: token_response\ndata: {\"access_token\":\"approved\",\"token_type\":\"Bearer\"}\n\n";

pub struct World {
    pub server: Scripted,
    pub shop: Scripted,
    pub challenge: String,
    waits: Arc<Mutex<Vec<Waiting>>>,
}

impl World {
    pub async fn start() -> Self {
        Self::of(Scripted::start().await, Scripted::start().await)
    }

    pub fn of(server: Scripted, shop: Scripted) -> Self {
        let challenge = challenge(&shop.origin);
        let world = Self { server, shop, challenge, waits: Arc::default() };
        let Self { server, shop, .. } = &world;
        let metadata = json!({
            "issuer": server.origin,
            "token_endpoint": server.url("/token"),
            "authorization_endpoint": server.url("/authorize"),
            "agent_authorization_endpoint": server.url("/ask"),
            "sayso_completion_endpoint": server.url("/complete"),
            "sayso_guardrail_endpoint": server.url("/guardrails"),
        });
        server.on(SERVER_METADATA, [document(200, metadata)]);
        server.on("/token", [token("minimal")]);
        server.on("/ask", [world.pending(json!({}))]);
        server.on("/complete", [document(200, json!({}))]);
        server.on("/poll", [token("approved")]);
        shop.on(RESOURCE_METADATA, [world.metadata(&shop.origin)]);
        shop.on("/book", [world.no_token(), world.challenged(), status(201)]);
        world
    }

    pub fn metadata(&self, resource: &str) -> Answer {
        document(200, json!({"resource": resource, "authorization_servers": [self.server.origin]}))
    }

    /// The agent authorization response. Unscripted push endpoints answer 404.
    pub fn pending(&self, changes: Value) -> Answer {
        let mut body = json!({
            "request_code": REQUEST_CODE, "expires_in": 60, "poll_interval": 0, "novelty": true,
            "token_endpoint": self.server.url("/poll"),
            "poll_sse_endpoint": self.server.url("/sse"),
            "poll_ws_endpoint": self.server.url("/ws").replacen("http", "ws", 1),
            "user_approval_endpoint": self.server.url("/approve"),
        });
        let members = body.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        document(200, body)
    }

    pub fn no_token(&self) -> Answer {
        unauthorized(&self.shop.url(RESOURCE_METADATA))
    }

    pub fn invalid_token(&self) -> Answer {
        let metadata = self.shop.url(RESOURCE_METADATA);
        let header = format!(r#"Bearer error="invalid_token", resource_metadata="{metadata}""#);
        status(401).header("www-authenticate", header)
    }

    pub fn challenged(&self) -> Answer {
        forbidden(&self.challenge)
    }

    pub fn builder_with(&self, credential: Credential) -> AgentBuilder {
        let waits = self.waits.clone();
        Agent::builder(&self.server.origin, "concierge", credential)
            .open_browser(false)
            .on_waiting(move |waiting| waits.lock().unwrap().push(waiting.clone()))
    }

    pub fn builder(&self) -> AgentBuilder {
        self.builder_with(Credential::secret("hunter2"))
    }

    pub fn agent(&self) -> Agent {
        self.builder().build().unwrap()
    }

    pub fn waits(&self) -> Vec<Waiting> {
        self.waits.lock().unwrap().clone()
    }

    pub async fn book(&self) -> Result<Response, Error> {
        self.book_as(&self.agent()).await
    }

    pub async fn book_as(&self, agent: &Agent) -> Result<Response, Error> {
        agent.send(agent.http().post(self.shop.url("/book?v=1")).json(&json!({"guests": 2}))).await
    }

    pub async fn get(&self, agent: &Agent, path: &str) -> Result<Response, Error> {
        agent.send(agent.http().get(self.shop.url(path))).await
    }

    /// Books, and checks that the approved token made the booking.
    pub async fn expect_booked(&self, builder: AgentBuilder) {
        assert_eq!(self.book_as(&builder.build().unwrap()).await.unwrap().status(), 201);
        assert_eq!(self.shop.tokens("/book").last().unwrap(), "Bearer approved");
    }
}

pub fn challenge(resource: &str) -> String {
    let claims = json!({"iss": resource, "reason": "Book a table\u{1b}\nfor two"});
    SigningKey::generate().unwrap().sign("scope-challenge+jwt", &claims).unwrap()
}

pub fn unauthorized(metadata: &str) -> Answer {
    status(401).header("www-authenticate", format!(r#"Bearer resource_metadata="{metadata}""#))
}

pub fn forbidden(challenge: &str) -> Answer {
    let header = format!(r#"Bearer error="insufficient_scope", scope_challenge="{challenge}""#);
    status(403).header("www-authenticate", "Basic realm=\"x\"").header("www-authenticate", header)
}

pub fn token(name: &str) -> Answer {
    document(200, json!({"access_token": name, "token_type": "Bearer", "expires_in": 600}))
}

pub fn error(status: u16, code: &str) -> Answer {
    document(status, json!({"error": code}))
}

pub fn text(message: Value) -> Message {
    Message::text(message.to_string())
}

pub fn token_message() -> Message {
    text(json!({"type": "token_response", "access_token": "approved", "token_type": "Bearer"}))
}

pub fn agreed_socket(messages: impl IntoIterator<Item = Message>) -> Answer {
    socket(messages).header("sec-websocket-protocol", "aauth.agent-flow")
}

/// Runs the calling test again in a process with only these variables, and says whether this is
/// that process. Changing this one's environment would need `unsafe`.
pub fn has_environment(variables: &[(&str, &OsStr)]) -> bool {
    const MARKER: &str = "SAYSO_TEST_CHILD";
    if std::env::var_os(MARKER).is_some() {
        return true;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .env(MARKER, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
    false
}
