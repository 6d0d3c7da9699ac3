//! Sessions, which the revisions before 2026-07-28 have: opening, joining, listening and closing.

use std::future::ready;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use http::{HeaderMap, Method, StatusCode};
use sayso_guard::Caller;
use sayso_protocol::secret;
use serde_json::Value;
use serde_json::json;
use tokio::task::JoinHandle;

use super::endpoint::Endpoint;
use super::{patience, relay};
use crate::members::{lock, take};
use crate::upstream::mcp::{Peer, Session};
use crate::upstream::wire::event::{Answer, Fault};
use crate::upstream::wire::headers::SESSION_HEADER;
use crate::upstream::wire::message::Message;

const MAX_GREETING_BYTES: usize = 16 * 1024;

/// An `initialize` that goes on when its client gives up, so that the next try finds the program started.
pub struct Opening {
    peer: Peer,
    greeting: Value,
    answer: JoinHandle<Result<(Answer, Option<String>), Fault>>,
}

/// Keeps an opening that is dropped before its answer.
struct Waiting<'a>(&'a Endpoint, Option<Opening>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(opening) = self.1.take() {
            lock(&self.0.abandoned).insert(opening.peer.owner.clone(), opening);
        }
    }
}

/// Gives the peer with its new session, the server's answer, and an HTTP server's own session.
async fn open(
    endpoint: &Endpoint,
    mut peer: Peer,
    greeting: &Value,
) -> Result<(Peer, Answer, Option<String>), Fault> {
    peer.session = Some(Session { handle: secret::generate(), ..Session::default() });
    let hello = Message::new("initialize", greeting.clone());
    if !endpoint.server.is_program() {
        return peer.ask(hello).await.map(|(answer, upstream)| (peer, answer, upstream));
    }
    let earlier = lock(&endpoint.abandoned).remove(&peer.owner);
    // One that has ended left a process that has spoken, unless it failed.
    let is_usable = |it: &Opening| {
        it.greeting == *greeting
            && it.peer.identity.account_id() == peer.identity.account_id()
            && (!it.answer.is_finished() || it.peer.is_running())
    };
    let opening = earlier.filter(is_usable).unwrap_or_else(|| {
        let own = peer.clone();
        Opening {
            peer,
            greeting: greeting.clone(),
            answer: tokio::spawn(async move { own.ask(hello).await }),
        }
    });
    let mut waiting = Waiting(endpoint, None);
    let Opening { peer, answer, .. } = waiting.1.insert(opening);
    let (peer, answer) = (peer.clone(), answer.await);
    waiting.1 = None;
    let (answer, upstream) =
        answer.map_err(|_| Fault::not_sent("the MCP server could not be started"))??;
    Ok((peer, answer, upstream))
}

/// The parameters of `initialize`, as they are kept.
pub fn greeting(message: &Message) -> Result<Value, Fault> {
    let mut greeting = message.params.clone();
    take(&mut greeting, "_meta");
    if greeting.to_string().len() > MAX_GREETING_BYTES {
        return Err(Fault::params(format!("`params` is over {MAX_GREETING_BYTES} bytes")));
    }
    Ok(greeting)
}

pub async fn initialize(
    endpoint: &Endpoint,
    peer: Peer,
    message: Message,
) -> Result<Response, Fault> {
    let greeting = greeting(&message)?;
    let (peer, mut answer, upstream) = open(endpoint, peer, &greeting).await?;
    let handle = peer.session.as_ref().map(|it| it.handle.clone()).unwrap_or_default();
    endpoint.rules().filter(&message, &mut answer, false);
    let answer = answer.to(message.id.as_ref());
    let client = patience::client_name(greeting.get("clientInfo")).map(str::to_owned);
    let (is_program, account_id) =
        (endpoint.server.is_program(), peer.identity.account_id().map(str::to_owned));
    let greeting = (is_program || account_id.is_some()).then_some(greeting);
    if !answer.event.has("result") || (upstream.is_none() && !is_program) {
        peer.close().await;
        return Ok(answer.into_response());
    }
    let session = Session { handle, upstream, greeting, account_id, client, agreed: None };
    endpoint.handles(&peer.owner).open_session(&session).await?;
    Ok(([(SESSION_HEADER, session.handle)], answer).into_response())
}

/// Another caller's session is like one that never was.
pub async fn join(endpoint: &Endpoint, peer: &mut Peer, headers: &HeaderMap) -> Result<(), Fault> {
    match headers.get(SESSION_HEADER) {
        _ if peer.is_stateless() => {}
        None if endpoint.server.is_program() => return Err(Fault::needs_session()),
        None => {}
        Some(handle) => {
            let handle = handle.to_str().unwrap_or_default();
            let session = endpoint.handles(&peer.owner).session(handle).await?;
            let session = session.ok_or_else(Fault::no_session)?;
            if session.upstream.is_some()
                && session.account_id.as_deref() != peer.identity.account_id()
            {
                return Box::pin(reopen(endpoint, peer, session)).await;
            }
            peer.session = Some(session);
        }
    }
    Ok(())
}

/// A server may take a session for the account that opened it, so another account gets a new one there.
async fn reopen(endpoint: &Endpoint, peer: &mut Peer, old: Session) -> Result<(), Fault> {
    let greeting = old.greeting.clone().ok_or_else(Fault::no_session)?;
    let (_, upstream) = peer.ask(Message::new("initialize", greeting)).await?;
    let (upstream, account_id) =
        (upstream.ok_or_else(Fault::no_session)?, peer.identity.account_id());
    let session =
        Session { upstream: Some(upstream), account_id: account_id.map(str::to_owned), ..old };
    peer.session = Some(session.clone());
    peer.tell(Message::new("notifications/initialized", json!({})).line(None)).await?;
    Ok(endpoint.handles(&peer.owner).open_session(&session).await?)
}

/// `GET` listens to a session, and `DELETE` ends it.
pub async fn listen_or_close(
    endpoint: &Arc<Endpoint>,
    mut peer: Peer,
    method: &Method,
    headers: &HeaderMap,
    caller: Caller,
) -> Result<Response, Fault> {
    if headers.contains_key(SESSION_HEADER) {
        join(endpoint, &mut peer, headers).await?;
    }
    let session = peer.session.as_ref().ok_or_else(Fault::post_only)?;
    if method == Method::DELETE {
        endpoint.handles(&peer.owner).close_session(&session.handle).await?;
        peer.close().await;
        return Ok(StatusCode::OK.into_response());
    }
    let slot = endpoint.stream_slot(&caller)?;
    let (own, closing) = (Arc::clone(endpoint), endpoint.closing.clone());
    let events = peer.listen().await?;
    let events = events.filter_map(move |it| ready(it.ok().filter(|it| own.rules().lets_out(it))));
    let access_ended = Arc::clone(endpoint).access_ended(caller, peer.identity, false);
    let ended = async move {
        closing.run_until_cancelled(access_ended).await;
        drop(slot);
    };
    Ok(relay::stream_until(events, ended))
}
