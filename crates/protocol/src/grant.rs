//! Names and messages of the Agent Authorization Grant.

use serde::Deserialize;

/// The `grant_type` at the agent authorization endpoint, and when polling.
pub const AGENT_AUTHORIZATION: &str = "urn:ietf:params:oauth:grant-type:agent_authorization";

/// The other grants that can carry `authorization_details` (RFC 7523, RFC 8693).
pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

/// The one kind of token that can be exchanged.
pub const ACCESS_TOKEN_URN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// The WebSocket subprotocol.
pub const SUBPROTOCOL: &str = "aauth.agent-flow";

/// Event names over SSE, and message types over WebSocket.
pub const PENDING_EVENT: &str = "authorization_pending";
pub const TOKEN_EVENT: &str = "token_response";
pub const ERROR_EVENT: &str = "error";

/// The answer of the agent authorization endpoint.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct PendingAuthorization {
    pub request_code: String,
    pub token_endpoint: String,
    pub expires_in: u64,
    #[serde(default = "default_poll_interval")]
    pub poll_interval: u64,
    pub poll_sse_endpoint: Option<String>,
    pub poll_ws_endpoint: Option<String>,
    pub user_approval_endpoint: Option<String>,
}

fn default_poll_interval() -> u64 {
    5
}
