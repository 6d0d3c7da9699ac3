//! JSON-RPC messages as MCP uses them.

pub mod event;
pub mod headers;
pub mod message;

use event::{Event, Fault};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use sayso_protocol::secret;

/// The revision without sessions, in which every request names its version.
pub const STATELESS: &str = "2026-07-28";
/// The newest revision that begins with `initialize`.
pub const WITH_SESSIONS: &str = "2025-11-25";
/// The last two are for older servers, and pass as far as they agree with the others.
pub const VERSIONS: [&str; 5] =
    [STATELESS, WITH_SESSIONS, "2025-06-18", "2025-03-26", "2024-11-05"];
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const ID_PREFIX: &str = "sayso-";
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;
const MAX_NOTICE_BYTES: usize = 1024 * 1024;

/// Keys of `_meta`.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const AUTHORIZATION: &str = "io.modelcontextprotocol/authorization";
    pub const PROGRESS: &str = "progressToken";
}

pub type Events = BoxStream<'static, Result<Event, Fault>>;

pub fn new_id() -> String {
    format!("{ID_PREFIX}{}", secret::id())
}

/// Leaves out too large a notice. Nobody waits for one, and a client need not read it.
pub fn parse_event(message: &[u8]) -> Option<Event> {
    let is_notice = |event: &Event| !event.is_response() && !event.has("id");
    Event::parse(message).filter(|event| message.len() <= MAX_NOTICE_BYTES || !is_notice(event))
}

pub async fn next_event(events: &mut Events) -> Result<Event, Fault> {
    let event = events.next().await;
    event.unwrap_or_else(|| Err(Fault::unanswered("the MCP server stopped without an answer")))
}

pub async fn response_to(events: &mut Events, id: &str) -> Result<Event, Fault> {
    loop {
        let event = next_event(events).await?;
        if event.is_response() && event.get("id") == id {
            return Ok(event);
        }
    }
}
