//! What all the requests to one MCP server share, and those that are in progress at this node.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::{HeaderMap, StatusCode};
use sayso_db::Db;
use sayso_guard::internal::{Enforcer, Parts, TOKEN_CHECK_INTERVAL, enforcer};
use sayso_guard::{Caller, Guard};
use sayso_net::{KeyedLimiter, Shutdown, Slot};
use sayso_protocol::Identifier;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::group::Group;
use super::handles::Handles;
use super::relay::input::Reply;
use super::session::Opening;
use crate::members::lock;
use crate::pipeline::reconcile::Place;
use crate::rules::api::Api;
use crate::rules::named::NamedRules;
use crate::upstream::Agent;
use crate::upstream::account::Accounts;
use crate::upstream::account::Problem;
use crate::upstream::identity::Identity;
use crate::upstream::mcp::{Peer, Server};
use crate::upstream::wire::event::Fault;
use crate::upstream::wire::headers;

const MAX_STREAMS: usize = 16;

pub struct Endpoint {
    pub server: Arc<Server>,
    pub guard: Guard,
    pub enforcer: Arc<Enforcer>,
    pub accounts: Option<Arc<Accounts>>,
    pub db: Db,
    id: Identifier,
    pub shutdown: Shutdown,
    /// At shutdown, and when a reload replaces this endpoint.
    pub closing: CancellationToken,
    streams: KeyedLimiter<Agent>,
    pub running: Running,
    pub group: Option<Group>,
    /// The `initialize` that each agent last gave up on, while its program was starting.
    pub abandoned: Mutex<HashMap<Agent, Opening>>,
}

impl Endpoint {
    /// `None` unless the API is an MCP server.
    pub fn of(
        api: &Arc<Api>,
        guard: &Guard,
        parts: &Parts,
        closing: &CancellationToken,
    ) -> Option<Arc<Self>> {
        let of_server = Shutdown { begun: closing.clone(), ..parts.shutdown.clone() };
        Some(Arc::new(Self {
            server: Server::of(api, &parts.outbound, &of_server)?,
            guard: guard.clone(),
            enforcer: Arc::clone(enforcer(guard)),
            accounts: Accounts::of(api, enforcer(guard), parts),
            db: parts.db.clone(),
            id: api.own_id(),
            shutdown: parts.shutdown.clone(),
            closing: closing.clone(),
            streams: KeyedLimiter::new(MAX_STREAMS),
            running: Running::default(),
            group: api.group().map(|it| Group::new(it, guard, parts, closing)),
            abandoned: Mutex::default(),
        }))
    }

    /// Where the outcome of a charge can be looked up.
    pub fn places(&self) -> Vec<Place> {
        let place =
            |it: &Self| Place { accounts: it.accounts.clone(), mcp: Some(Arc::clone(&it.server)) };
        match &self.group {
            Some(group) => group.members.iter().map(|it| place(&it.endpoint)).collect(),
            None => vec![place(self)],
        }
    }

    pub fn rules(&self) -> &NamedRules {
        &self.server.settings.rules
    }

    pub fn handles<'a>(&'a self, owner: &'a Agent) -> Handles<'a> {
        Handles { db: &self.db, resource: &self.id, owner }
    }

    pub fn peer(
        &self,
        caller: &Caller,
        identity: Identity,
        headers: &HeaderMap,
    ) -> Result<Peer, Fault> {
        let (owner, version) = (Agent::of(caller), headers::version(headers)?);
        Ok(Peer { server: Arc::clone(&self.server), owner, identity, version, session: None })
    }

    pub fn stream_slot(&self, caller: &Caller) -> Result<Slot<Agent>, Fault> {
        let words = format!("at most {MAX_STREAMS} streams can be open; close one");
        self.streams
            .take(Agent::of(caller))
            .map_err(|_| Fault::http(StatusCode::TOO_MANY_REQUESTS, words))
    }

    /// A call that began in time outlasts the token's expiry, or its answer would be lost.
    pub async fn access_ended(self: Arc<Self>, caller: Caller, identity: Identity, is_call: bool) {
        let token_ended = async {
            match is_call {
                true => self.enforcer.until_ended(&caller).await,
                false => self.enforcer.until_unusable(&caller).await,
            }
        };
        // A call learns that from its own answer. A stream outlasts a service that is down.
        let unlinked = async {
            let is_gone = |it: Problem| it.status != StatusCode::SERVICE_UNAVAILABLE;
            while !identity.credential().await.is_err_and(is_gone) {
                tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
            }
        };
        tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
        tokio::select! { () = token_ended => {}, () = unlinked, if !is_call => {} }
    }
}

/// By the gateway's id.
#[derive(Default)]
pub struct Running(Mutex<HashMap<String, InProgress>>);

struct InProgress {
    /// What the client knows it by.
    name: Name,
    cancelled: CancellationToken,
    replies: Option<mpsc::Sender<Reply>>,
}

impl Running {
    pub fn add(&self, id: &str, peer: &Peer, clients_id: &Value) -> CancellationToken {
        let (name, cancelled) = (name(peer, clients_id), CancellationToken::new());
        lock(&self.0).insert(
            id.to_owned(),
            InProgress { name, cancelled: cancelled.clone(), replies: None },
        );
        cancelled
    }

    pub fn remove(&self, id: &str) {
        lock(&self.0).remove(id);
    }

    pub fn cancel(&self, peer: &Peer, clients_id: &Value) {
        let name = name(peer, clients_id);
        lock(&self.0).values().filter(|it| it.name == name).for_each(|it| it.cancelled.cancel());
    }

    pub fn take_replies(&self, id: &str, replies: mpsc::Sender<Reply>) {
        if let Some(request) = lock(&self.0).get_mut(id) {
            request.replies = Some(replies);
        }
    }

    pub fn replies_of(&self, id: &str) -> Option<mpsc::Sender<Reply>> {
        lock(&self.0).get(id)?.replies.clone()
    }
}

/// The owner, the session and the client's id.
type Name = (Agent, Option<String>, Value);

fn name(peer: &Peer, id: &Value) -> Name {
    (peer.owner.clone(), peer.session.as_ref().map(|it| it.handle.clone()), id.clone())
}
