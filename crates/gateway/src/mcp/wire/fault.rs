//! The JSON-RPC errors that the gateway itself gives.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};

use super::{Answer, Event};
use crate::members::set;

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

impl From<Fault> for Answer {
    fn from(fault: Fault) -> Self {
        let mut error = json!({"code": fault.code, "message": fault.message});
        if let Some(data) = fault.data {
            set(&mut error, "data", *data);
        }
        Self { status: fault.status, event: Event::with("error", &error) }
    }
}
