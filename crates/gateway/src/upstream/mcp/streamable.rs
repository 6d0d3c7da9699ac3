//! A server that is reached over Streamable HTTP. No header of the client's passes as it came.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use sayso_net::{BodyError, FetchError, media_type, read_body};
use serde_json::json;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{sleep, timeout};

use super::{Exchange, Peer};
use crate::upstream::account::Problem;
use crate::upstream::send::{Failure, Way};
use crate::upstream::wire;
use crate::upstream::wire::event::{Event, Fault};
use crate::upstream::wire::headers::{SESSION_HEADER, VERSION_HEADER};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::{Events, ID_PREFIX, MAX_MESSAGE_BYTES, headers};

/// Before resuming a stream, whatever shorter time the server names.
const MIN_RETRY: Duration = Duration::from_millis(100);

pub async fn request(peer: &Peer, id: &str, message: &Message) -> Result<Exchange, Fault> {
    let headers = if peer.is_stateless() { headers::mirrors(message) } else { HeaderMap::new() };
    // A rule can call a tool safe that writes all the same.
    let only_reads = message.method != "tools/call" || message.id.is_none();
    let response = send(peer, Method::POST, headers, message.line(Some(id)), only_reads).await?;
    let status = response.status();
    let session = response.headers().get(SESSION_HEADER).and_then(|it| it.to_str().ok());
    let session = session.map(str::to_owned);
    if status.is_success() && is_stream(&response) {
        // The answer to `initialize` belongs to a session that `peer` does not know yet.
        let opened = response.headers().get(SESSION_HEADER).cloned();
        let events = resuming(peer.clone(), opened, EventStream::new(response));
        return Ok(Exchange { status, session, events });
    }
    let body = read_body(response.into_body(), MAX_MESSAGE_BYTES).await;
    let body = body.map_err(|why| match why {
        BodyError::TooLarge(_) => Fault::too_large(),
        _ => Fault::unanswered(format!("the MCP server answered, but {why}")),
    })?;
    let event = Event::parse(&body).filter(|it| status.is_success() || it.error_code().is_some());
    let mut event = event.ok_or_else(|| unless_answered(unusable(status), &body))?;
    // An error from the transport has no id.
    if !event.has("id") {
        event.set("id", &json!(id));
    }
    Ok(Exchange { status, session, events: stream::iter([Ok(event)]).boxed() })
}

/// Before 2026-07-28, a server may close a request's stream early and give the rest to a `GET`.
fn resuming(peer: Peer, session: Option<HeaderValue>, stream: EventStream) -> Events {
    let next = |(peer, session, mut stream): (Peer, Option<HeaderValue>, EventStream)| async {
        loop {
            if let Some(event) = stream.next().await {
                return Some((Ok(event), (peer, session, stream)));
            }
            if stream.is_too_large() {
                return Some((Err(Fault::too_large()), (peer, session, stream)));
            }
            let id = stream.last_id().filter(|_| !peer.is_stateless())?;
            let mut headers =
                HeaderMap::from_iter([(HeaderName::from_static("last-event-id"), id)]);
            headers.extend(session.clone().map(|it| (HeaderName::from_static(SESSION_HEADER), it)));
            sleep(stream.retry.max(MIN_RETRY)).await;
            // Its fault is dropped, since it could claim that nothing was done.
            let response = send(&peer, Method::GET, headers, String::new(), true).await.ok();
            stream.go_on(response.filter(|it| it.status().is_success() && is_stream(it))?);
        }
    };
    stream::unfold((peer, session, stream), next).boxed()
}

pub async fn tell(peer: &Peer, line: String) -> Result<(), Fault> {
    let status = send(peer, Method::POST, HeaderMap::new(), line, true).await?.status();
    if status.is_success() { Ok(()) } else { Err(unusable(status)) }
}

pub async fn listen(peer: &Peer) -> Result<Events, Fault> {
    let response = send(peer, Method::GET, HeaderMap::new(), String::new(), true).await?;
    if response.status().is_success() && is_stream(&response) {
        let next = |mut stream: EventStream| async { Some((Ok(stream.next().await?), stream)) };
        return Ok(stream::unfold(EventStream::new(response), next).boxed());
    }
    Err(unusable(response.status()))
}

pub async fn close(peer: &Peer) {
    let _ = send(peer, Method::DELETE, HeaderMap::new(), String::new(), true).await;
}

async fn send(
    peer: &Peer,
    method: Method,
    mut headers: HeaderMap,
    body: String,
    only_reads: bool,
) -> Result<Response, Fault> {
    let api = &peer.server.api;
    headers.insert(header::VIA, HeaderValue::from_static("1.1 sayso"));
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    if method == Method::POST {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    let session = peer.session.as_ref().and_then(|session| session.upstream.as_deref());
    for (name, value) in [(VERSION_HEADER, peer.version), (SESSION_HEADER, session)] {
        if let Some(value) = value.and_then(|it| HeaderValue::try_from(it).ok()) {
            headers.insert(name, value);
        }
    }
    let has_slash = api.upstream.base.as_ref().is_some_and(|it| it.url().path().ends_with('/'));
    let (target, outbound) = (if has_slash { "/" } else { "" }, &peer.server.outbound);
    let way = Way { upstream: &api.upstream, outbound, identity: &peer.identity };
    let sending = Box::pin(way.send_own((method, target), headers, body.into(), only_reads));
    let (mut body, mut problem) = (Bytes::new(), None);
    let error = match sending.await {
        Ok(response) => {
            let status = response.status();
            // Passed on, a 401 or 403 would make the client drop its own login.
            let is_lost = status == StatusCode::NOT_FOUND && session.is_some();
            if !is_lost && ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
                return Ok(response);
            }
            let of_account = peer.identity.account_id().map(|_| peer.identity.refused());
            problem = response.extensions().get::<Problem>().cloned().or(of_account);
            let read =
                timeout(api.upstream.timeout, read_body(response.into_body(), MAX_MESSAGE_BYTES));
            body = read.await.ok().and_then(Result::ok).unwrap_or(ID_PREFIX.into());
            if is_lost {
                return Err(unless_answered(Fault::no_session().after(status), &body));
            }
            FetchError::Status(status)
        }
        Err(Failure::Account(problem)) => return Err(problem.into()),
        Err(Failure::Fetch(error)) => error,
    };
    tracing::warn!(api = api.name, upstream = api.upstream.origin(), %error, "the upstream failed");
    Err(match error {
        FetchError::Status(status) => {
            let shared = || Fault::not_sent("the MCP server refused the gateway's credential");
            let fault = problem.map_or_else(shared, Fault::from);
            unless_answered(fault.after(status), &body)
        }
        FetchError::NotSent(_) | FetchError::Unusable(_) => {
            Fault::not_sent("the MCP server could not be reached")
        }
        FetchError::Broken(_) => Fault::unanswered("the MCP server stopped without an answer"),
        FetchError::TimedOut => Fault::unanswered("the MCP server did not answer in time"),
    })
}

/// A body that names the request is a JSON-RPC answer, whatever its status and however it is framed.
/// A tool can give one after it has acted.
fn unless_answered(fault: Fault, body: &[u8]) -> Fault {
    match body.windows(ID_PREFIX.len()).any(|it| it == ID_PREFIX.as_bytes()) {
        true => Fault::unanswered("the MCP server answered with an error that cannot be passed on"),
        false => fault,
    }
}

fn unusable(status: StatusCode) -> Fault {
    if status.is_client_error() {
        return Fault::http(status, format!("the MCP server answered {status}")).after(status);
    }
    Fault::unanswered(format!("the MCP server answered {status}, with no message that can be read"))
        .after(status)
}

pub struct EventStream {
    blocks: BoxStream<'static, Sse>,
    /// Bytes read since the last whole event.
    unfinished: Arc<AtomicUsize>,
    last_id: Option<String>,
    /// How long the server asks for before it is resumed.
    pub retry: Duration,
}

pub fn is_stream(response: &Response) -> bool {
    media_type(response.headers()).is_some_and(|it| it.essence_str() == "text/event-stream")
}

impl EventStream {
    pub fn new(response: Response) -> Self {
        let unfinished = Arc::default();
        let blocks = blocks(response, Arc::clone(&unfinished));
        Self { blocks, unfinished, last_id: None, retry: Duration::from_secs(1) }
    }

    pub fn go_on(&mut self, response: Response) {
        self.unfinished.store(0, Ordering::Relaxed);
        self.blocks = blocks(response, Arc::clone(&self.unfinished));
    }

    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let Sse { id, retry, data, .. } = self.blocks.next().await?;
            self.unfinished.store(0, Ordering::Relaxed);
            self.last_id = id.or(self.last_id.take());
            self.retry = retry.map_or(self.retry, Duration::from_millis);
            if let Some(event) = data.and_then(|data| wire::parse_event(data.as_bytes())) {
                return Some(event);
            }
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.unfinished.load(Ordering::Relaxed) > MAX_MESSAGE_BYTES
    }

    /// From which it can be resumed.
    pub fn last_id(&self) -> Option<HeaderValue> {
        self.last_id.as_ref().filter(|id| !id.is_empty())?.try_into().ok()
    }
}

fn blocks(response: Response, unfinished: Arc<AtomicUsize>) -> BoxStream<'static, Sse> {
    let bytes = response.into_body().into_data_stream().take_while(move |chunk| {
        let length = chunk.as_ref().map_or(0, |chunk| chunk.len());
        ready(unfinished.fetch_add(length, Ordering::Relaxed) <= MAX_MESSAGE_BYTES)
    });
    // The stream ends at its first error.
    SseByteStream::new(bytes).filter_map(|block| ready(block.ok())).boxed()
}
