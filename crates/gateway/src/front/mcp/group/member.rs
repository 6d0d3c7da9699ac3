//! One server of a group, and the session that each of the group's has there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use sayso_net::KeyedLimiter;
use serde_json::json;
use tokio::time::Instant;

use super::Visit;
use super::review::Catalogs;
use crate::front::mcp::endpoint::Endpoint;
use crate::members::{retain_keys, text};
use crate::upstream::identity::Identity;
use crate::upstream::mcp::{Peer, Session};
use crate::upstream::wire::event::Fault;
use crate::upstream::wire::message::Message;
use crate::upstream::wire::{STATELESS, VERSIONS};

const MAX_INTRODUCTION_BYTES: usize = 64 * 1024;

pub struct Member {
    pub endpoint: Arc<Endpoint>,
    pub prefix: String,
    pub catalogs: Catalogs,
    /// By session, since when it has owed an answer that the group gathers.
    pub owing: Mutex<HashMap<String, Instant>>,
    opening: KeyedLimiter<String>,
}

impl Member {
    pub fn new(endpoint: Arc<Endpoint>, is_reviewed: bool) -> Arc<Self> {
        let (prefix, catalogs) = (endpoint.server.api.prefix(), Catalogs::new(is_reviewed));
        Arc::new(Self {
            endpoint,
            prefix,
            catalogs,
            owing: Mutex::default(),
            opening: KeyedLimiter::new(1),
        })
    }

    pub fn name(&self) -> &str {
        &self.endpoint.server.api.name
    }

    /// Opens its session if there is none, or that was opened with another account.
    pub async fn peer(&self, visit: &Visit) -> Result<Peer, Fault> {
        Ok(self.open(visit).await?.0)
    }

    /// Also gives the session as it is stored, which has what the server said of itself.
    pub async fn open(&self, visit: &Visit) -> Result<(Peer, Session), Fault> {
        let (mut peer, handles) =
            (self.stranger(visit).await?, self.endpoint.handles(&visit.peer.owner));
        let account_id = peer.identity.account_id().map(str::to_owned);
        let is_usable = |it: &Session| it.upstream.is_none() || it.account_id == account_id;
        let mut found = handles.session(visit.handle()).await?.filter(is_usable);
        let mut _turn = None;
        if found.is_none() {
            _turn = Some(self.opening.queue(visit.handle().to_owned()).await.map_err(Fault::busy)?);
            found = handles.session(visit.handle()).await?.filter(is_usable);
        }
        if let Some(session) = found {
            self.enter(&mut peer, &session);
            return Ok((peer, session));
        }
        let session = self.initialize(&mut peer, visit).await?;
        self.enter(&mut peer, &session);
        if !peer.is_stateless() {
            peer.tell(Message::new("notifications/initialized", json!({})).line(None)).await?;
        }
        handles.open_session(&session).await?;
        Ok((peer, session))
    }

    /// As this person, in no session yet.
    async fn stranger(&self, Visit { peer, caller, .. }: &Visit) -> Result<Peer, Fault> {
        let Endpoint { server, enforcer, accounts, .. } = &*self.endpoint;
        let identity = Identity::of(&server.api, enforcer, caller)
            .await
            .map_err(|it| Fault::not_sent(it.description()))?;
        let identity = identity.with_account(accounts.as_ref(), caller).await?;
        Ok(Peer {
            server: Arc::clone(server),
            owner: peer.owner.clone(),
            identity,
            version: None,
            session: None,
        })
    }

    fn enter(&self, peer: &mut Peer, session: &Session) {
        peer.version = session
            .agreed
            .as_ref()
            .and_then(|(agreed, _)| VERSIONS.into_iter().find(|it| it == agreed));
        let has_session = session.upstream.is_some()
            || (self.endpoint.server.is_program() && !peer.is_stateless());
        peer.session = has_session.then(|| session.clone());
    }

    async fn initialize(&self, peer: &mut Peer, visit: &Visit) -> Result<Session, Fault> {
        let greeting = visit.peer.session.as_ref().and_then(|it| it.greeting.clone());
        let mut session = Session { handle: visit.handle().to_owned(), ..Session::default() };
        peer.session = Some(session.clone());
        // A process that has been greeted before may refuse a second time.
        peer.close().await;
        let (mut answer, upstream) =
            peer.ask(Message::new("initialize", greeting.clone().unwrap_or_default())).await?;
        let is_stateless = !answer.event.has("result");
        if is_stateless {
            peer.close().await;
            (peer.version, peer.session) = (Some(STATELESS), None);
            answer = peer.ask(Message::new("server/discover", json!({}))).await?.0;
        }
        let mut said = answer.event.get("result");
        let version = if is_stateless {
            said.is_object().then_some(STATELESS)
        } else {
            text(&said, "protocolVersion")
        };
        let version = version.filter(|it| VERSIONS.contains(it)).map(str::to_owned);
        retain_keys(&mut said, &["capabilities", "instructions"]);
        let Some(version) = version.filter(|_| said.to_string().len() <= MAX_INTRODUCTION_BYTES)
        else {
            peer.close().await;
            return Err(Fault::not_sent(
                "the MCP server refused to begin, or speaks no revision that Sayso knows",
            ));
        };
        (session.greeting, session.agreed) = (greeting, Some((version, said)));
        (session.upstream, session.account_id) =
            (upstream.filter(|_| !is_stateless), peer.identity.account_id().map(str::to_owned));
        Ok(session)
    }

    /// For a session that the server has lost. The next request opens another.
    pub async fn forget(&self, visit: &Visit) -> Result<(), Fault> {
        Ok(self.endpoint.handles(&visit.peer.owner).close_session(visit.handle()).await?)
    }

    pub async fn close(&self, visit: &Visit) -> Result<(), Fault> {
        let session = self.endpoint.handles(&visit.peer.owner).session(visit.handle()).await?;
        self.forget(visit).await?;
        let mut peer = self.stranger(visit).await?;
        self.enter(
            &mut peer,
            &session.unwrap_or_else(|| Session {
                handle: visit.handle().to_owned(),
                ..Session::default()
            }),
        );
        // Without a session, its process is every session's.
        if peer.session.is_some() {
            peer.close().await;
        }
        Ok(())
    }
}

impl Session {
    /// Whether its server, in a group, has this capability.
    pub(super) fn offers(&self, capability: &str) -> bool {
        self.agreed
            .as_ref()
            .is_some_and(|(_, said)| said.pointer(&format!("/capabilities/{capability}")).is_some())
    }
}
