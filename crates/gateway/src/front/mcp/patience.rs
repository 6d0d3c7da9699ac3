//! How long a call is held. A client that gives up first never shows its model the link.

use std::time::Duration;

use http::{HeaderMap, header};
use serde_json::Value;

use crate::members::text;
use crate::rules::api::{Api, preferences};
use crate::upstream::mcp::Peer;
use crate::upstream::wire::message::Message;
use crate::upstream::wire::meta;

/// The OpenAI Agents SDK waits 5 seconds in all, for lookups and the tool's own run too.
pub const BRIEF: Duration = Duration::from_secs(3);

pub fn hold(api: &Api, peer: &Peer, headers: &HeaderMap, message: &Message) -> Option<Duration> {
    let longest = api.hold(headers)?;
    // RFC 7240, section 4.3.
    let wait = preferences(headers).find_map(|it| it.strip_prefix("wait=")?.parse().ok());
    let is_brief = api.mcp.as_ref().is_some_and(|it| it.has_usual_hold)
        && may_be_impatient(peer, headers, message);
    Some(
        wait.map(Duration::from_secs)
            .or(is_brief.then_some(BRIEF))
            .map_or(longest, |it| it.min(longest)),
    )
}

pub fn client_name(info: Option<&Value>) -> Option<&str> {
    text(info?, "name")
}

/// That SDK cannot be told from the Python MCP client that it wraps, with its default settings.
pub fn may_be_impatient(peer: &Peer, headers: &HeaderMap, message: &Message) -> bool {
    let in_session = peer.session.as_ref().and_then(|it| it.client.as_deref());
    let name = client_name(message.meta(meta::CLIENT)).or(in_session);
    let is_unnamed = name.map_or(!peer.is_stateless(), |it| it == "mcp");
    let is_python = headers
        .get(header::USER_AGENT)
        .is_some_and(|it| it.as_bytes().starts_with(b"python-httpx"));
    is_python && is_unnamed && message.meta(meta::PROGRESS).is_none()
}
