//! A message on its way to the client.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// Members stay as the server wrote them until they are changed, so that no number is rounded.
#[derive(Clone)]
pub struct Event(BTreeMap<String, Box<RawValue>>);

impl Event {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let event = Self(serde_json::from_slice(bytes).ok()?);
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

    pub fn is_response(&self) -> bool {
        !self.has("method")
    }

    pub fn error_code(&self) -> Option<i64> {
        self.get("error").get("code")?.as_i64()
    }

    /// In JSON, a line break can only be white space.
    pub fn line(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default().replace(['\n', '\r'], " ")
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
