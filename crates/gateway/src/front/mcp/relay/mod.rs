//! One request in progress, and its answer: in JSON, or as a stream once there is more to say.

pub mod call;
pub mod continuation;
pub mod exchange;
pub mod input;
pub mod plan;

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response, sse};
use futures_util::{Stream, StreamExt, stream};
use sayso_guard::Caller;
use sayso_net::{Slot, UNBUFFERED};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::endpoint::Endpoint;
use crate::front::lane::Lane;
use crate::members::set;
use crate::rules::named::{Kind, NamedRule};
use crate::upstream::mcp::Peer;
use crate::upstream::queue::{Receiver, Sender, Size};
use crate::upstream::wire::event::{Answer, Event, Fault, code};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::new_id;
use crate::upstream::{Agent, queue};

pub struct Relay {
    endpoint: Arc<Endpoint>,
    peer: Peer,
    caller: Caller,
    message: Message,
    /// A lookup found that the server has forgotten the session.
    has_lost_session: AtomicBool,
    /// What the server knows the request by.
    id: String,
    out: Sender<Outgoing>,
    cancelled: CancellationToken,
    /// The gateway's own progress notices so far.
    notices: AtomicU32,
    given: Given,
    _slot: Arc<Slot<Agent>>,
}

/// A request's share of the gateway.
#[derive(Clone)]
pub struct Turn {
    pub slot: Arc<Slot<Agent>>,
    pub lane: Lane,
}

/// What is settled before a request is served. All but `hold` come from a group.
#[derive(Default)]
pub struct Given {
    pub hold: Option<Duration>,
    /// As the person's review leaves it.
    pub rule: Option<NamedRule>,
    /// Those that a plan can name.
    pub tools: Option<Vec<Value>>,
    /// The peer that the client knows, and cancels by.
    pub client: Option<Peer>,
}

/// Serves `message` in the background. Dropping the receiver is hanging up.
pub fn begin(
    endpoint: &Arc<Endpoint>,
    peer: Peer,
    caller: Caller,
    message: Message,
    given: Given,
    Turn { slot, lane }: Turn,
) -> Receiver<Outgoing> {
    let (out, receiver) = queue::channel();
    let id = new_id();
    let (hold, client) = (given.hold, given.client.as_ref().unwrap_or(&peer));
    let cancelled = endpoint.running.add(&id, client, message.id.as_ref().unwrap_or(&Value::Null));
    let relay = Relay {
        endpoint: Arc::clone(endpoint),
        peer,
        caller,
        message,
        has_lost_session: AtomicBool::new(false),
        id,
        out,
        cancelled,
        notices: AtomicU32::new(0),
        given,
        _slot: slot,
    };
    endpoint
        .shutdown
        .tasks
        .spawn(lane.run(Box::pin(Arc::new(relay).serve(hold))).in_current_span());
    receiver
}

impl Relay {
    async fn serve(self: Arc<Self>, hold: Option<Duration>) {
        let last = match Kind::of_method(&self.message.method) {
            Some(kind) => self.call(kind, hold).await,
            None => Box::pin(self.pass()).await.map(Outgoing::Last),
        };
        // Only the status makes a client open another.
        let is_lost = self.has_lost_session.load(Ordering::Relaxed);
        let last = if is_lost { Err(Fault::no_session()) } else { last };
        let last = match last.unwrap_or_else(|fault| Outgoing::Last(fault.into())) {
            Outgoing::Last(mut answer) => {
                if self.message.method == "tools/call" && self.peer.identity.account_id().is_some()
                {
                    answer = answer.with_account_as_result(self.peer.is_stateless());
                }
                Outgoing::Last(answer.to(self.message.id.as_ref()))
            }
            other => other,
        };
        let _ = self.out.send(last).await;
    }

    /// For a request that no rule needs to judge.
    async fn pass(&self) -> Result<Answer, Fault> {
        let mut message = self.message.clone();
        if let Some(result) = self.endpoint.rules().narrow(&mut message)? {
            return Ok(self.own_result(result));
        }
        let mut answer = self.send(&message, true).await;
        if let (Ok(answer), "tools/list") = (&mut answer, message.method.as_str()) {
            let is_first = message.params.get("cursor").is_none();
            answer
                .event
                .edit("result", |result| plan::add_tools(&self.peer.server.api, result, is_first));
        }
        let is_newer = |code| (code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH).contains(&code);
        let is_older = match &answer {
            Ok(answer) => answer.event.error_code().is_some_and(|code| !is_newer(code)),
            // Some older programs exit or stay silent at any request before `initialize`.
            Err(fault) => fault.may_have_acted && self.peer.server.is_program(),
        };
        if message.method == "server/discover" && is_older {
            // This is what makes a client that knows both fall back to a session.
            self.peer.close().await;
            return Err(Fault::invalid("this MCP server needs `initialize` first"));
        }
        answer
    }

    fn own_result(&self, mut result: Value) -> Answer {
        if self.peer.is_stateless() {
            set(&mut result, "resultType", "complete");
        }
        Answer::result(&result)
    }

    /// Returns when the client has hung up or cancelled.
    async fn abandoned(&self) {
        self.cancelled.run_until_cancelled(self.out.closed()).await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.endpoint.running.remove(&self.id);
    }
}

pub enum Outgoing {
    Event(Event),
    Last(Answer),
    /// The guard's own response, such as a challenge.
    Refusal(Response),
}

/// A stream is cut off when `ended` returns.
pub async fn respond(
    mut outgoing: Receiver<Outgoing>,
    ended: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Fault> {
    let first = match outgoing.recv().await {
        Some(Outgoing::Event(event)) => event,
        Some(Outgoing::Last(answer)) => return Ok(answer.into_response()),
        Some(Outgoing::Refusal(response)) => return Ok(response),
        None => return Err(Fault::unanswered("the request was cut off")),
    };
    let rest = outgoing.into_stream().filter_map(|next| {
        ready(match next {
            Outgoing::Event(event) | Outgoing::Last(Answer { event, .. }) => Some(event),
            Outgoing::Refusal(_) => None,
        })
    });
    Ok(stream_until(stream::iter([first]).chain(rest), ended))
}

pub fn stream_until(
    events: impl Stream<Item = Event> + Send + 'static,
    ended: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let written = |event: Event| {
        Ok::<_, Infallible>(sse::Event::default().event("message").data(event.line()))
    };
    let stream = Sse::new(events.take_until(ended).map(written)).keep_alive(KeepAlive::new());
    ([UNBUFFERED], stream).into_response()
}

impl Size for Outgoing {
    fn size(&self) -> usize {
        match self {
            Self::Event(event) => event.size(),
            // Nothing follows these.
            Self::Last(_) | Self::Refusal(_) => 0,
        }
    }
}
