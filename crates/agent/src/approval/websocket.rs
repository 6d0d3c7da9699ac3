//! Waiting on a WebSocket. The handshake goes through reqwest, to share its TLS settings.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::{
    CONNECTION, HeaderMap, HeaderValue, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{StatusCode, Upgraded};
use sayso_protocol::grant::{PendingAuthorization, SUBPROTOCOL};
use serde::Deserialize;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::state::{MAX_SILENCE, Push, final_message};
use crate::reply::{Reply, Secrets};
use crate::server::Server;
use crate::transport::MAX_DOCUMENT_BYTES;

/// An approved token lives for seconds, so a goodbye must not hold it up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
}

/// Follows one socket to its end.
pub(super) async fn listen(server: &Server, pending: &PendingAuthorization) -> Push {
    let key = generate_key();
    let Reply { response, secrets } = match handshake(server, pending, &key).await {
        Some(reply) if reply.response.status() == StatusCode::SWITCHING_PROTOCOLS => reply,
        Some(reply) => return Push::unopened(reply).await,
        None => return Push::Unusable,
    };
    let has = |name, value: &str| response.headers().get(name).is_some_and(|sent| sent == value);
    let agreed = has(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL)
        && has(SEC_WEBSOCKET_ACCEPT, &derive_accept_key(key.as_bytes()));
    let Ok(connection) = response.upgrade().await else {
        return Push::Unusable;
    };
    let limits = WebSocketConfig::default()
        .max_message_size(Some(MAX_DOCUMENT_BYTES))
        .max_frame_size(Some(MAX_DOCUMENT_BYTES));
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Client, Some(limits)).await;
    let ending = if agreed { read(&mut socket, &secrets).await } else { Push::Unusable };
    // The server may have gone already.
    let _ = timeout(CLOSE_TIMEOUT, socket.close(None)).await;
    ending
}

async fn handshake(server: &Server, pending: &PendingAuthorization, key: &str) -> Option<Reply> {
    // `wss:` becomes `https:`, and `ws:` becomes `http:`.
    let url = format!("http{}", pending.poll_ws_endpoint.as_deref()?.strip_prefix("ws")?);
    let url = server.transport.endpoint("poll_ws_endpoint", Some(&url)).ok()?;
    let headers = HeaderMap::from_iter([
        (CONNECTION, HeaderValue::from_static("Upgrade")),
        (UPGRADE, HeaderValue::from_static("websocket")),
        (SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
        (SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL)),
        (SEC_WEBSOCKET_KEY, HeaderValue::from_str(key).ok()?),
    ]);
    server.subscribe(url, headers, &pending.request_code).await
}

/// Reading is also what answers pings.
async fn read(socket: &mut WebSocketStream<Upgraded>, secrets: &Secrets) -> Push {
    while let Ok(Some(Ok(message))) = timeout(MAX_SILENCE, socket.next()).await
        && !message.is_close()
    {
        if let Message::Text(json) = message
            && let Ok(Envelope { kind }) = serde_json::from_str(&json)
            && let Some(ending) = final_message(&kind, &json, secrets)
        {
            return ending;
        }
    }
    Push::Dropped
}
