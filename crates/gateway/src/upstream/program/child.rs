//! The calls in progress at one process, and which of them each of its messages is for.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::members::lock;
use crate::upstream::account::Credential;
use crate::upstream::queue::{Receiver, Sender};
use crate::upstream::wire::event::{Answer, Event, Fault};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::{Events, ID_PREFIX, meta, new_id};
use crate::upstream::{queue, wire};

pub struct Child {
    pub input: Sender<String>,
    pub stop: CancellationToken,
    /// The person's, which is in its environment.
    pub credential: Option<Arc<Credential>>,
    /// Once that is out of date, it ends as soon as it has no call.
    pub retired: CancellationToken,
    pub usage: watch::Sender<Usage>,
    pub has_started: AtomicBool,
    pub has_spoken: AtomicBool,
    pub has_said_too_much: AtomicBool,
    greeted: OnceCell<()>,
    calls: Mutex<HashMap<String, Waiting>>,
    /// The id of its last request to the client.
    question: Mutex<Option<Value>>,
}

pub struct Usage {
    pub leases: usize,
    last: Instant,
}

struct Waiting {
    events: Sender<Event>,
    is_audience: bool,
}

/// While there is one, the process is not idle.
pub struct Lease {
    child: Arc<Child>,
    call: Option<String>,
}

impl Child {
    pub fn new(credential: Option<Arc<Credential>>) -> (Arc<Self>, Receiver<String>) {
        let (input, lines) = queue::channel();
        let child = Self {
            input,
            stop: CancellationToken::new(),
            credential,
            retired: CancellationToken::new(),
            usage: watch::Sender::new(Usage { leases: 0, last: Instant::now() }),
            has_started: AtomicBool::new(false),
            has_spoken: AtomicBool::new(false),
            has_said_too_much: AtomicBool::new(false),
            greeted: OnceCell::new(),
            calls: Mutex::default(),
            question: Mutex::default(),
        };
        (Arc::new(child), lines)
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        self.usage.send_modify(|usage| usage.leases += 1);
        Lease { child: Arc::clone(self), call: None }
    }

    pub fn idle_for(&self) -> Option<Duration> {
        let usage = self.usage.borrow();
        (usage.leases == 0).then(|| usage.last.elapsed())
    }

    pub fn has_call(&self, id: &str) -> bool {
        lock(&self.calls).contains_key(id)
    }

    /// Whether a client's message cancels one of its calls, or answers its question.
    pub fn is_meant_by(&self, line: &str) -> bool {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let cancelled = message.pointer("/params/requestId").and_then(Value::as_str);
        cancelled.is_some_and(|it| self.has_call(it))
            || lock(&self.question).take_if(|it| message.get("id") == Some(it)).is_some()
    }

    /// Fails every call, and any that comes later.
    pub fn end(&self) {
        self.stop.cancel();
        lock(&self.calls).clear();
    }

    pub async fn deliver(&self, event: Event, listener: Option<Sender<Event>>) {
        self.has_spoken.store(true, Ordering::Relaxed);
        if let Some(id) = addressee(&event) {
            let call = id.as_str().and_then(|id| Some(lock(&self.calls).get(id)?.events.clone()));
            if let Some(call) = call {
                let _ = call.send(event).await;
            }
            return;
        }
        let call = lock(&self.calls).values().find(|it| it.is_audience).map(|it| it.events.clone());
        // A request most likely belongs to a call, which must know that it is waiting on the client.
        let id = event.has("id").then(|| event.get("id"));
        let audience = if id.is_some() { call.or(listener) } else { listener.or(call) };
        if id.is_some() {
            lock(&self.question).clone_from(&id);
        }
        let is_ping = event.get("method") == "ping";
        let is_heard = audience.is_some_and(|audience| audience.try_send(event).is_ok());
        if id.is_some() && !is_heard {
            // A server may take an error for a client that has gone.
            let answer = match is_ping {
                true => Answer::result(&json!({})),
                false => Fault::not_sent("the client is not listening").into(),
            };
            let _ = self.input.try_send(answer.to(id.as_ref()).event.line());
        }
    }
}

fn addressee(event: &Event) -> Option<Value> {
    if event.is_response() {
        return Some(event.get("id"));
    }
    let params = event.get("params");
    let subscription = params.get("_meta").and_then(|it| it.get(meta::SUBSCRIPTION));
    // A server cancels either a subscription or a request of its own.
    let cancelled = params
        .get("requestId")
        .filter(|id| id.as_str().is_some_and(|it| it.starts_with(ID_PREFIX)));
    subscription.or(params.get(meta::PROGRESS)).or(cancelled).cloned()
}

impl Lease {
    /// Repeats the session's `initialize` for a process that has not had it.
    pub async fn greet(&self, greeting: Option<&Value>) -> Result<(), Fault> {
        let greet = async {
            let Some(params) = greeting else { return Ok(()) };
            let (id, hello) = (new_id(), Message::new("initialize", params.clone()));
            let answer = async {
                wire::response_to(&mut self.child.lease().request(&id, &hello, false).await?, &id)
                    .await
            };
            if !answer.await.is_ok_and(|answer| answer.has("result")) {
                self.child.stop.cancel();
                return Err(Fault::not_sent("the MCP server could not be started"));
            }
            let done = Message::new("notifications/initialized", json!({}));
            let _ = self.child.input.send(done.line(None)).await;
            Ok(())
        };
        self.child.greeted.get_or_try_init(|| greet).await.map(drop)
    }

    pub async fn request(
        mut self,
        id: &str,
        message: &Message,
        is_audience: bool,
    ) -> Result<Events, Fault> {
        let (events, receiver) = queue::channel();
        lock(&self.child.calls).insert(id.to_owned(), Waiting { events, is_audience });
        self.call = Some(id.to_owned());
        let has_ended = self.child.stop.is_cancelled();
        if has_ended || self.child.input.send(message.line(Some(id))).await.is_err() {
            return Err(Fault::not_sent("the MCP server has stopped, or could not be started"));
        }
        let ending = stream::once(async move { Err(self.ending()) });
        Ok(receiver.into_stream().map(Ok).chain(ending).boxed())
    }

    fn ending(&self) -> Fault {
        if self.child.has_said_too_much.load(Ordering::SeqCst) {
            Fault::too_large()
        } else if self.child.has_started.load(Ordering::SeqCst) {
            Fault::unanswered("the MCP server stopped without an answer, and will be restarted")
        } else {
            Fault::not_sent("the MCP server could not be started")
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(id) = &self.call {
            lock(&self.child.calls).remove(id);
        }
        let release = |usage: &mut Usage| {
            *usage = Usage { leases: usage.leases - 1, last: Instant::now() };
        };
        self.child.usage.send_modify(release);
    }
}
