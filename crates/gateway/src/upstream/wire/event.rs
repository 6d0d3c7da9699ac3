//! A message on its way to the client, and the errors that the gateway itself gives.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use sayso_protocol::json;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::MAX_MESSAGE_BYTES;
use crate::members::set;
use crate::upstream::account::Problem;

const INPUT_REQUIRED: &str = "input_required";

/// Members stay as the server wrote them until they are changed, so that no number is rounded.
#[derive(Clone)]
pub struct Event(BTreeMap<String, Box<RawValue>>);

impl Event {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let event = Self(serde_json::from_str(&json::mend(bytes)).ok()?);
        ["method", "result", "error"].into_iter().any(|name| event.has(name)).then_some(event)
    }

    pub fn with(name: &str, value: &Value) -> Self {
        let mut event = Self(BTreeMap::new());
        event.set("jsonrpc", &json!("2.0"));
        event.set(name, value);
        event
    }

    pub fn notification(method: &str, params: &Value) -> Self {
        let mut event = Self::with("method", &json!(method));
        event.set("params", params);
        event
    }

    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some_and(|raw| raw != "null")
    }

    pub fn raw(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|raw| raw.get())
    }

    /// Null if it is absent or unreadable.
    pub fn get(&self, name: &str) -> Value {
        self.raw(name).and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.0.extend(to_raw_value(value).ok().map(|raw| (name.to_owned(), raw)));
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        if self.has(name) {
            let mut value = self.get(name);
            change(&mut value);
            self.set(name, &value);
        }
    }

    /// Each server of a group numbers its own requests to the client, so those say whose they are.
    pub fn prefixed(mut self, prefix: &str) -> Self {
        let own = |id: &Value| Value::from(format!("{prefix}{id}"));
        if prefix.is_empty() || self.is_response() {
            return self;
        }
        self.edit("id", |id| *id = own(id));
        if self.get("method") == "notifications/cancelled" {
            self.edit("params", |it| {
                it.get_mut("requestId").into_iter().for_each(|id| *id = own(id))
            });
        }
        self
    }

    /// Most results are not parsed for this, as they can be large.
    pub fn needs_input(&self) -> bool {
        let may_say_so = |raw: &str| raw.contains(INPUT_REQUIRED) || raw.contains("\\u");
        self.raw("result").is_some_and(may_say_so)
            && self.get("result").get("resultType").is_some_and(|it| it == INPUT_REQUIRED)
    }

    pub fn is_response(&self) -> bool {
        !self.has("method")
    }

    pub fn error_code(&self) -> Option<i64> {
        self.get("error").get("code")?.as_i64()
    }

    /// In JSON, a line break can only be white space.
    pub fn line(&self) -> String {
        let line = serde_json::to_string(&self.0).unwrap_or_default();
        if line.contains('\n') || line.contains('\r') {
            line.replace(['\n', '\r'], " ")
        } else {
            line
        }
    }
}

/// The response to a request, and the status that it has unless a stream has begun.
#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub event: Event,
}

impl Answer {
    pub fn result(result: &Value) -> Self {
        Self { status: StatusCode::OK, event: Event::with("result", result) }
    }

    pub fn to(mut self, id: Option<&Value>) -> Self {
        if let Some(id) = id {
            self.event.set("id", id);
        }
        self
    }
}

impl Answer {
    /// For a tool's call. A client hides an error from its model, which must pass on the link.
    pub fn with_account_as_result(mut self, is_stateless: bool) -> Self {
        let error = self.event.get("error");
        if let Some(data) = error.get("data").filter(|it| it.get(ACCOUNT).is_some()) {
            let content = json!([{"type": "text", "text": error.get("message")}]);
            let mut result = json!({"content": content, "isError": true, "_meta": data});
            if is_stateless {
                set(&mut result, "resultType", "complete");
            }
            self.event.0.remove("error");
            self.event.set("result", &result);
        }
        self
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let headers =
            [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
        let mut response = (self.status, headers, self.event.line()).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, 2.into());
        }
        response
    }
}

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const NO_METHOD: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Until 2026-07-28, which uses [`INVALID_PARAMS`].
    pub const NO_RESOURCE: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// The person must first do something at a URL. The client then makes the same call again.
    pub const NEEDS_URL: i64 = -32042;
    /// Sayso's own, outside the range that JSON-RPC reserves.
    pub const NOT_PERMITTED: i64 = -31403;
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    status: StatusCode,
    code: i64,
    message: String,
    data: Option<Box<Value>>,
    pub may_have_acted: bool,
    /// The HTTP status with which the server answered, in place of a JSON-RPC message.
    pub answered: Option<StatusCode>,
}

impl Fault {
    pub fn new(status: StatusCode, code: i64, message: impl Display) -> Self {
        let message = message.to_string();
        Self { status, code, message, data: None, may_have_acted: false, answered: None }
    }

    pub fn http(status: StatusCode, message: impl Display) -> Self {
        Self::new(status, code::INVALID_REQUEST, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::http(StatusCode::BAD_REQUEST, message)
    }

    pub fn params(message: impl Display) -> Self {
        Self::new(StatusCode::OK, code::INVALID_PARAMS, message)
    }

    pub fn post_only() -> Self {
        Self::http(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages by POST")
    }

    pub fn needs_session() -> Self {
        Self::invalid("send the `Mcp-Session-Id` that `initialize` gave")
    }

    pub fn no_session() -> Self {
        Self::http(StatusCode::NOT_FOUND, "there is no such session; send `initialize` again")
    }

    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    pub fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code::INTERNAL, message)
    }

    pub fn not_sent(cause: impl Display) -> Self {
        Self::new(StatusCode::OK, code::INTERNAL, format!("{cause}; nothing was done"))
    }

    pub fn unanswered(cause: impl Display) -> Self {
        let message = format!("{cause}; it may have acted");
        Self { may_have_acted: true, ..Self::new(StatusCode::OK, code::INTERNAL, message) }
    }

    pub fn too_large() -> Self {
        let limit = MAX_MESSAGE_BYTES >> 20;
        Self::unanswered(format!(
            "the MCP server's answer is too large, at over {limit} MiB; ask for less"
        ))
    }

    pub fn after(self, status: StatusCode) -> Self {
        Self { answered: Some(status), ..self }
    }

    pub fn data(self, data: Value) -> Self {
        Self { data: Some(Box::new(data)), ..self }
    }

    /// For a message that is not a request, to which only the status can say that it failed.
    pub fn in_status(self) -> Self {
        let status = if self.status.is_success() { StatusCode::BAD_GATEWAY } else { self.status };
        Self { status, ..self }
    }
}

impl From<sayso_db::Error> for Fault {
    fn from(error: sayso_db::Error) -> Self {
        tracing::error!(%error, "an MCP request could not be checked");
        Self::busy("the request cannot be checked right now")
    }
}

/// In the data of an error that is about the person's account.
pub const ACCOUNT: &str = "sayso/account";

impl From<Problem> for Fault {
    fn from(Problem { words, url, .. }: Problem) -> Self {
        let fault = Self::new(StatusCode::OK, code::NOT_PERMITTED, format!("Not done: {words}."));
        fault.data(json!({ACCOUNT: {"url": url}}))
    }
}

impl From<Fault> for Answer {
    fn from(fault: Fault) -> Self {
        let mut error = json!({"code": fault.code, "message": fault.message});
        if let Some(data) = fault.data {
            set(&mut error, "data", *data);
        }
        Self { status: fault.status, event: Event::with("error", &error) }
    }
}
