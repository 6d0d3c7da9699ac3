//! Which tokens go to which resource.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::header::HeaderValue;
use sayso_protocol::Identifier;
use url::Url;

use crate::tokens::{Access, Renewal, Tokens};
use crate::{Agent, Error, discovery};

/// The ordinary tokens that the agent holds, one set for each resource.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The person's latest login, once the agent acts for one.
    person: Option<Session>,
    by_resource: HashMap<Identifier, Session>,
}

/// A grant, as used at one resource.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) resource: Identifier,
    pub(crate) tokens: Arc<tokio::sync::Mutex<Tokens>>,
}

impl Sessions {
    pub(crate) fn covering(&self, url: &Url) -> Option<Session> {
        let known = self.lock();
        known.by_resource.get(discovery::innermost(known.by_resource.keys(), url)?).cloned()
    }

    pub(crate) fn open(&self, resource: Identifier) -> Session {
        let mut known = self.lock();
        let renewal = match known.person {
            Some(_) => Renewal::Person(None),
            None => Renewal::ClientCredentials,
        };
        let session = Session::new(resource.clone(), Tokens::new(renewal));
        known.by_resource.entry(resource).or_insert(session).clone()
    }

    /// Takes on a person's tokens. Those that the agent held as itself go, at every resource.
    pub(crate) fn connect(&self, resource: Identifier, tokens: Tokens) {
        let mut known = self.lock();
        let session = Session::new(resource.clone(), tokens);
        if known.person.replace(session.clone()).is_none() {
            known.by_resource.clear();
        }
        known.by_resource.insert(resource, session);
    }

    pub(crate) fn person(&self) -> Option<Session> {
        self.lock().person.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    pub(crate) fn new(resource: Identifier, tokens: Tokens) -> Self {
        Self { resource, tokens: Arc::new(tokens.into()) }
    }

    /// The same grant at another of its resources.
    pub(crate) fn at(&self, resource: &Identifier) -> Self {
        Self { resource: resource.clone(), tokens: Arc::clone(&self.tokens) }
    }

    /// A live token.
    pub(crate) async fn access(&self, agent: &Agent) -> Result<Access, Error> {
        let mut tokens = Arc::clone(&self.tokens).lock_owned().await;
        if let Some(access) = tokens.live(&self.resource) {
            return Ok(access);
        }
        // The task keeps the lock and outlives a cancelled caller, so a rotated token is not lost.
        let (agent, resource) = (agent.clone(), self.resource.clone());
        match tokio::spawn(async move { tokens.renew(&agent, &resource).await }).await {
            Ok(renewed) => renewed,
            Err(failure) => match failure.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(_) => Err(Error::InvalidInput("the Tokio runtime is shutting down".into())),
            },
        }
    }

    /// Forgets a token that the API refused, unless another request has already replaced it.
    pub(crate) async fn discard(&self, rejected: &HeaderValue) {
        self.tokens.lock().await.discard(rejected);
    }
}
