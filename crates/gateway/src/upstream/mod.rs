//! What is behind the gateway: an HTTP API, an MCP server over HTTP, or a program.

pub mod account;
pub mod http;
pub mod identity;
pub mod links;
pub mod mcp;
pub mod program;
pub mod queue;
pub mod send;
pub mod wire;

use sayso_guard::Caller;

/// A client as it acts for one subject. The people who share a public client are agents apart, and
/// share no slot, session or process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Agent {
    pub client_id: String,
    pub subject: String,
}

impl Agent {
    pub fn of(caller: &Caller) -> Self {
        Self { client_id: caller.client_id().to_owned(), subject: caller.subject().to_owned() }
    }
}

/// What a lookup got in place of a record.
pub struct NotFound(pub String);
