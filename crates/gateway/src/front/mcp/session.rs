//! Sessions, which the revisions before 2026-07-28 have: opening, joining, listening and closing.

use std::future::ready;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use http::{HeaderMap, Method, StatusCode};
use sayso_guard::Caller;
use sayso_protocol::secret;

use super::endpoint::Endpoint;
use super::relay;
use crate::members::take;
use crate::upstream::mcp::{Peer, Session};
use crate::upstream::wire::event::Fault;
use crate::upstream::wire::headers::SESSION_HEADER;
use crate::upstream::wire::message::Message;

const MAX_GREETING_BYTES: usize = 16 * 1024;

pub async fn initialize(
    endpoint: &Endpoint,
    mut peer: Peer,
    message: Message,
) -> Result<Response, Fault> {
    let mut greeting = message.params.clone();
    take(&mut greeting, "_meta");
    if greeting.to_string().len() > MAX_GREETING_BYTES {
        return Err(Fault::params(format!("`params` is over {MAX_GREETING_BYTES} bytes")));
    }
    let handle = secret::generate();
    peer.session = Some(Session { handle: handle.clone(), ..Session::default() });
    let (mut answer, upstream) = peer.ask(Message::new("initialize", greeting.clone())).await?;
    endpoint.rules().filter(&message, &mut answer, false);
    let answer = answer.to(message.id.as_ref());
    let greeting = endpoint.server.is_program().then_some(greeting);
    if !answer.event.has("result") || (upstream.is_none() && greeting.is_none()) {
        peer.close().await;
        return Ok(answer.into_response());
    }
    let session = Session { handle, upstream, greeting };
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
            peer.session = Some(session.ok_or_else(Fault::no_session)?);
        }
    }
    Ok(())
}

/// `GET` listens to a session, and `DELETE` ends it.
pub async fn listen_or_close(
    endpoint: &Arc<Endpoint>,
    method: &Method,
    headers: &HeaderMap,
    caller: Caller,
) -> Result<Response, Fault> {
    let mut peer = endpoint.peer(&caller, headers)?;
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
    let token_ended = Arc::clone(endpoint).token_ended(caller, false);
    let ended = async move {
        closing.run_until_cancelled(token_ended).await;
        drop(slot);
    };
    Ok(relay::stream_until(events, ended))
}
