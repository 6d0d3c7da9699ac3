//! The agent's end of the push channels.

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Upgraded};
use serde_json::Value;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::world::{Client, Events, PATIENCE, Reply};

pub const EVENTS: &str = "/agent/events";
pub const SOCKET: &str = "/agent/socket";
pub const SUBPROTOCOL: &str = "aauth.agent-flow";

pub fn get(client: &Client, path: &str, code: &str) -> RequestBuilder {
    client.request(Method::GET, path, &[("request_code", code)])
}

pub fn handshake(request: RequestBuilder, subprotocols: &str) -> RequestBuilder {
    request
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key())
        .header("sec-websocket-protocol", subprotocols)
}

/// A stream whose first event has been read.
pub async fn waiting_stream(client: &Client, code: &str) -> Events {
    let mut events = Events::open(get(client, EVENTS, code)).await;
    assert_eq!(events.event().await.unwrap().0, "authorization_pending");
    events
}

/// A socket whose first message has been read.
pub async fn waiting_socket(client: &Client, code: &str) -> Socket {
    let mut socket = Socket::try_open(get(client, SOCKET, code)).await.unwrap();
    assert_eq!(socket.message().await["type"], "authorization_pending");
    socket
}

/// The answers of both push channels to a request that must open neither.
pub async fn push_refusals(request: impl Fn(&'static str) -> RequestBuilder) -> [Reply; 2] {
    let events = Events::try_open(request(EVENTS)).await.err().expect("a stream opened");
    let socket = Socket::try_open(request(SOCKET)).await.err().expect("a socket opened");
    [*events, *socket]
}

/// Asserts that polling, SSE and WebSocket all refuse alike.
pub async fn all_refuse(client: &Client, code: &str, status: u16, error: &str) {
    let polled = client.poll(code).await;
    for reply in push_refusals(|path| get(client, path, code)).await.into_iter().chain([polled]) {
        reply.refused(status, error);
        assert_eq!(reply.header("cache-control"), "no-store");
        assert_eq!(reply.headers.contains_key("retry-after"), status >= 429, "{reply:?}");
    }
}

pub struct Socket(pub WebSocketStream<Upgraded>);

impl Socket {
    pub async fn try_open(request: RequestBuilder) -> Result<Self, Box<Reply>> {
        let response = handshake(request, SUBPROTOCOL).send().await.unwrap();
        if response.status() != 101 {
            return Err(Box::new(Reply::read(response).await));
        }
        assert_eq!(response.headers()["sec-websocket-protocol"], SUBPROTOCOL);
        let stream = response.upgrade().await.unwrap();
        Ok(Self(WebSocketStream::from_raw_socket(stream, Role::Client, None).await))
    }

    pub async fn frame(&mut self) -> Message {
        tokio::time::timeout(PATIENCE, self.0.next()).await.unwrap().unwrap().unwrap()
    }

    async fn frame_after_pings(&mut self) -> Message {
        loop {
            match self.frame().await {
                Message::Ping(_) | Message::Pong(_) => {}
                other => return other,
            }
        }
    }

    pub async fn message(&mut self) -> Value {
        match self.frame_after_pings().await {
            Message::Text(text) => serde_json::from_str(&text).unwrap(),
            other => panic!("not a text frame: {other:?}"),
        }
    }

    pub async fn close_code(mut self) -> u16 {
        match self.frame_after_pings().await {
            Message::Close(Some(frame)) => frame.code.into(),
            other => panic!("not a close frame: {other:?}"),
        }
    }
}
