//! Talking to the MCP server, over HTTP or to a process.

pub mod queries;
pub mod streamable;

use std::collections::HashSet;
use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use sayso_db::Memory;
use sayso_net::{Outbound, Shutdown};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::identity::Identity;
use super::program::{Key, Pool};
use super::wire::event::{Answer, Event, Fault};
use super::wire::message::Message;
use super::wire::{Events, STATELESS, TOOLS_CHANGED, meta, new_id};
use super::{Agent, wire};
use crate::members::set;
use crate::rules::api::{Api, McpSettings};

const REMEMBERED_LISTS: usize = 1000;
/// A program that has yet to say anything gets this many times `timeout`, as it may be downloading.
const START_FACTOR: u32 = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Session {
    /// What the client knows it by.
    #[serde(skip)]
    pub handle: String,
    /// What an HTTP server knows it by. The client never sees this.
    pub upstream: Option<String>,
    /// The parameters of `initialize`, to begin again with a new process or account.
    pub greeting: Option<Value>,
    /// The account with which an HTTP server's session was opened.
    pub account_id: Option<String>,
    /// The name in its `clientInfo`.
    pub client: Option<String>,
    /// At a server of a group, the revision that it agreed to, and what it said of itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agreed: Option<(String, Value)>,
}

pub struct Server {
    pub api: Arc<Api>,
    pub settings: Arc<McpSettings>,
    outbound: Outbound,
    pool: Option<Arc<Pool>>,
    tasks: TaskTracker,
    /// The names of the tools or prompts that a peer was last given, and until when they are believed.
    listed: Memory<(Arc<HashSet<String>>, Timestamp)>,
    /// How often any session was told that the tools have changed.
    pub changes: AtomicUsize,
}

impl Server {
    /// Once `closing` has begun, each process ends as soon as it has no call.
    pub fn of(api: &Arc<Api>, outbound: &Outbound, closing: &Shutdown) -> Option<Arc<Self>> {
        let settings = api.mcp.clone()?;
        let pool = settings.program.clone().map(|it| Pool::new(api, it, closing.clone()));
        let (outbound, tasks) = (outbound.clone(), closing.tasks.clone());
        Some(Arc::new(Self {
            api: Arc::clone(api),
            settings,
            outbound,
            pool,
            tasks,
            listed: Memory::new(REMEMBERED_LISTS),
            changes: AtomicUsize::new(0),
        }))
    }

    pub fn is_program(&self) -> bool {
        self.pool.is_some()
    }
}

/// The server as one owner reaches it, in one session or in none.
#[derive(Clone)]
pub struct Peer {
    pub server: Arc<Server>,
    pub owner: Agent,
    pub identity: Identity,
    pub version: Option<&'static str>,
    pub session: Option<Session>,
}

/// What the server sends because of one request.
pub struct Exchange {
    pub status: StatusCode,
    /// The session that an HTTP server opened.
    pub session: Option<String>,
    pub events: Events,
}

impl Peer {
    pub fn is_stateless(&self) -> bool {
        self.version == Some(STATELESS)
    }

    fn key(&self) -> Key {
        (self.owner.clone(), self.session.as_ref().map(|session| session.handle.clone()))
    }

    /// For what the server says of its own accord.
    pub fn heed(&self, event: &Event) {
        if event.get("method") == TOOLS_CHANGED {
            self.server.changes.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn is_running(&self) -> bool {
        self.server.pool.as_ref().is_some_and(|it| it.is_running(&self.key()))
    }

    /// How long the server may be silent.
    pub fn patience(&self) -> Duration {
        let is_starting = self.server.pool.as_ref().is_some_and(|it| it.is_starting(&self.key()));
        self.server.api.upstream.timeout * if is_starting { START_FACTOR } else { 1 }
    }

    /// With `is_audience`, it also gets what a process says without naming a request.
    pub async fn request(
        &self,
        id: &str,
        message: &Message,
        is_audience: bool,
    ) -> Result<Exchange, Fault> {
        let Some(pool) = &self.server.pool else {
            let exchange = streamable::request(self, id, message).await;
            if exchange.as_ref().is_err_and(|fault| fault.may_have_acted) {
                self.abandon(id, message);
            }
            return exchange;
        };
        let lease = pool.lease(self.key(), &self.identity, self.identity.credential().await?)?;
        let greeting = self.session.as_ref().and_then(|session| session.greeting.as_ref());
        let patience = self.patience();
        let sending = async {
            Box::pin(lease.greet(greeting)).await?;
            lease.request(id, message, is_audience).await
        };
        let events = timeout(patience, sending).await.map_err(|_| {
            self.stop_process();
            Fault::not_sent("the MCP server took no request in time, and will be restarted")
        })?;
        Ok(Exchange { status: StatusCode::OK, session: None, events: events? })
    }

    /// A request of the gateway's own. Also gives the session that it opened.
    pub async fn ask(&self, mut message: Message) -> Result<(Answer, Option<String>), Fault> {
        if self.is_stateless() {
            let own = json!({
                meta::VERSION: STATELESS,
                meta::CLIENT: client_info(),
                meta::CAPABILITIES: {},
            });
            set(&mut message.params, "_meta", own);
        }
        let id = new_id();
        let Exchange { status, session, mut events } = self.request(&id, &message, false).await?;
        let answer = timeout(self.patience(), wire::response_to(&mut events, &id)).await;
        let event = answer.map_err(|_| self.give_up(&id, &message))??;
        Ok((Answer { status, event }, session))
    }

    /// Sends a notification or a response.
    pub async fn tell(&self, line: String) -> Result<(), Fault> {
        match &self.server.pool {
            Some(pool) => pool.tell(&self.key(), line),
            None => streamable::tell(self, line).await,
        }
    }

    pub async fn cancel(&self, id: &str) {
        // A stateless HTTP server learns it from the closed connection.
        if self.server.is_program() || !self.is_stateless() {
            let notice = Message::new("notifications/cancelled", json!({"requestId": id}));
            let _ = self.tell(notice.line(None)).await;
        }
    }

    /// What the server says outside any request.
    pub async fn listen(&self) -> Result<Events, Fault> {
        match &self.server.pool {
            Some(pool) => Ok(pool.listen(self.key())),
            None => streamable::listen(self).await,
        }
    }

    /// Ends the session at the server, which need not agree.
    pub async fn close(&self) {
        self.stop_process();
        if self.session.as_ref().is_some_and(|session| session.upstream.is_some()) {
            streamable::close(self).await;
        }
    }

    /// For a server that has been silent too long.
    pub fn give_up(&self, id: &str, message: &Message) -> Fault {
        tracing::warn!(api = self.server.api.name, "the MCP server did not answer in time");
        self.abandon(id, message);
        let remedy = if self.server.is_program() { ", and will be restarted" } else { "" };
        Fault::unanswered(format!("the MCP server did not answer in time{remedy}"))
    }

    /// Does not wait, since a server that has not answered may not take the notice either.
    fn abandon(&self, id: &str, message: &Message) {
        if let Some(pool) = &self.server.pool {
            pool.abandon(&self.key(), id);
        } else if message.method != "initialize" {
            let (peer, id) = (self.clone(), id.to_owned());
            self.server.tasks.spawn(async move { peer.cancel(&id).await });
        }
    }

    fn stop_process(&self) {
        if let Some(pool) = &self.server.pool {
            pool.stop(&self.key());
        }
    }
}

pub fn client_info() -> Value {
    json!({"name": "sayso", "version": env!("CARGO_PKG_VERSION")})
}
