//! Delivering a token by Server-Sent Events or by WebSocket, which differ only in their framing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{
    CloseCode, CloseFrame, Message as Frame, WebSocket, WebSocketUpgrade, close_code,
};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Uri, header};
use jiff::Timestamp;
use sayso_db::Subscription;
use sayso_protocol::grant::{ERROR_EVENT, PENDING_EVENT, SUBPROTOCOL, TOKEN_EVENT};
use serde_json::{Value, json};

use crate::flows::authenticate::{AuthenticatedClient, Presented};
use crate::flows::pacing::StreamPlace;
use crate::flows::poll::Woken;
use crate::flows::server::Server;
use crate::flows::{poll, steps};
use crate::http::Shared;
use crate::model::error::{Error, Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::approvals;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// The agent has nothing to say, so it gets little room to say it.
const MAX_INCOMING_BYTES: usize = 16 * 1024;
const MAX_UNANSWERED_PINGS: u8 = 4;
/// Between two of our own. Pongs that an agent never reads would pile up in memory.
const MAX_INCOMING_PINGS: u8 = 100;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Waiter {
    server: Arc<Server>,
    client: AuthenticatedClient,
    approval_id: String,
    expires_at: Timestamp,
    changes: Subscription,
    has_looked: bool,
    keep_alive_at: Timestamp,
    _places: [StreamPlace; 2],
}

pub struct Pushed {
    pub name: &'static str,
    pub data: Value,
}

impl Waiter {
    /// Refuses as polling would. Otherwise gives the waiter and its first message.
    pub async fn open(
        server: Arc<Server>,
        endpoint: &str,
        headers: &HeaderMap,
        uri: &Uri,
    ) -> Result<(Self, Pushed)> {
        let params = Params::from_query(uri)?;
        if params.get("client_secret").is_some() {
            let problem = "`client_secret` must not be in the query; send it by Basic";
            return Err(Error::Unauthenticated(problem.to_owned()));
        }
        let client = Presented::read(headers, &params)?.client(&server, endpoint).await?;
        let approval = steps::find(&server.db, &client, &params).await?;
        let (pacing, now) = (&server.pacing, server.now());
        pacing.require_calm(&approval.id, server.lifetimes.poll_interval.get(), now)?;
        let places = [
            pacing.open_stream(&approval.id, server.limits.streams_per_request)?,
            pacing.open_stream(&client.id, server.limits.streams_per_client)?,
        ];
        let data = json!({
            "request_code": params.get("request_code"),
            "expires_in": server.db.clock().until(approval.expires_at).as_secs(),
        });
        let waiter = Self {
            changes: server.db.subscribe(approvals::TOPIC, Some(&approval.id)),
            server,
            client,
            approval_id: approval.id,
            expires_at: approval.expires_at,
            has_looked: false,
            keep_alive_at: now + KEEP_ALIVE,
            _places: places,
        };
        Ok((waiter, Pushed { name: PENDING_EVENT, data }))
    }

    /// Safe to cancel, unlike [`Waiter::look`].
    pub async fn wait(&mut self) -> Woken {
        if !self.has_looked {
            return Woken::Look;
        }
        let woken =
            poll::wait(&self.server, &mut self.changes, self.expires_at, self.keep_alive_at).await;
        if matches!(woken, Woken::TimedOut) {
            self.keep_alive_at = self.server.now() + KEEP_ALIVE;
        }
        woken
    }

    /// The final message, once there is one. After an error the channel closes without one, so
    /// that the agent reconnects instead of giving up on a request that may yet be approved.
    pub async fn look(&mut self) -> Result<Option<Pushed>> {
        self.has_looked = true;
        let collected = Box::pin(async {
            let approval = approvals::by_id(&mut self.server.db.read(), &self.approval_id).await?;
            steps::collect(&self.server, &self.client, &approval.ok_or(Error::Expired)?).await
        });
        match collected.await {
            Ok(token) => Ok(token.map(|token| Pushed { name: TOKEN_EVENT, data: json!(token) })),
            Err(error) => match error.to_wire() {
                (status, _) if status.is_server_error() => Err(error),
                (_, body) => Ok(Some(Pushed { name: ERROR_EVENT, data: json!(body) })),
            },
        }
    }
}

pub async fn events(State(server): Shared, headers: HeaderMap, uri: Uri) -> Result<Response> {
    let (waiter, pending) = Waiter::open(server, paths::AGENT_EVENTS, &headers, &uri).await?;
    let events = stream::iter([event(&pending)]).chain(stream::unfold(Some(waiter), next));
    let headers = [(header::CACHE_CONTROL, "no-store"), (header::CONNECTION, "close")];
    Ok((headers, [sayso_net::UNBUFFERED], Sse::new(events.map(Ok::<_, Infallible>)))
        .into_response())
}

async fn next(waiter: Option<Waiter>) -> Option<(Event, Option<Waiter>)> {
    let mut waiter = waiter?;
    loop {
        match waiter.wait().await {
            Woken::Shutdown => return None,
            Woken::TimedOut => return Some((Event::default().comment("waiting"), Some(waiter))),
            Woken::Look => {
                if let Some(last) = waiter.look().await.ok()? {
                    return Some((event(&last), None));
                }
            }
        }
    }
}

fn event(message: &Pushed) -> Event {
    Event::default().event(message.name).data(message.data.to_string())
}

pub async fn socket(
    State(server): Shared,
    headers: HeaderMap,
    uri: Uri,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let running = server.shutdown.tasks.token();
    let (waiter, pending) = Waiter::open(server, paths::AGENT_SOCKET, &headers, &uri).await?;
    let upgrade = upgrade
        .map_err(|rejection| {
            invalid_request(format!("the request must be a WebSocket handshake: {rejection}"))
        })?
        .protocols([SUBPROTOCOL]);
    if upgrade.selected_protocol().is_none() {
        return Err(invalid_request(format!(
            "`Sec-WebSocket-Protocol` must include {SUBPROTOCOL}"
        )));
    }
    let upgrade = upgrade
        .read_buffer_size(256)
        .max_message_size(MAX_INCOMING_BYTES)
        .max_frame_size(MAX_INCOMING_BYTES);
    Ok(upgrade.on_upgrade(async move |mut socket| {
        let code = converse(&mut socket, waiter, pending).await.unwrap_or(close_code::POLICY);
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, close(socket, code)).await;
        drop(running);
    }))
}

/// Returns the code to close with.
async fn converse(
    socket: &mut WebSocket,
    mut waiter: Waiter,
    pending: Pushed,
) -> Result<CloseCode, axum::Error> {
    socket.send(frame(pending)).await?;
    let (mut unanswered, mut incoming_pings) = (0, 0);
    loop {
        let wake = tokio::select! {
            wake = waiter.wait() => wake,
            received = socket.recv() => match received.transpose()? {
                None | Some(Frame::Close(_)) => return Ok(close_code::NORMAL),
                Some(Frame::Binary(_)) => return Ok(close_code::UNSUPPORTED),
                Some(frame) => {
                    incoming_pings += u8::from(matches!(frame, Frame::Ping(_)));
                    if incoming_pings > MAX_INCOMING_PINGS {
                        return Ok(close_code::POLICY);
                    }
                    unanswered = 0;
                    continue;
                }
            },
        };
        match wake {
            Woken::Shutdown => return Ok(close_code::AWAY),
            Woken::TimedOut if unanswered == MAX_UNANSWERED_PINGS => return Ok(close_code::POLICY),
            Woken::TimedOut => {
                unanswered += 1;
                incoming_pings = 0;
                socket.send(Frame::Ping(Default::default())).await?;
            }
            Woken::Look => match waiter.look().await {
                Ok(None) => {}
                Ok(Some(last)) => {
                    return socket.send(frame(last)).await.map(|()| close_code::NORMAL);
                }
                Err(_) => return Ok(close_code::AWAY),
            },
        }
    }
}

/// Reads until the agent closes too: dropping a socket with unread data resets the connection,
/// which could take the last message with it.
async fn close(mut socket: WebSocket, code: CloseCode) {
    let _ = socket.send(Frame::Close(Some(CloseFrame { code, reason: Default::default() }))).await;
    while let Some(Ok(_)) = socket.recv().await {}
}

fn frame(Pushed { name, mut data }: Pushed) -> Frame {
    if let Some(members) = data.as_object_mut() {
        members.insert("type".to_owned(), name.into());
    }
    Frame::text(data.to_string())
}
