//! The ordinary tokens that the agent holds, one set for each resource.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::HeaderValue;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorCode, Identifier, MINIMAL_SCOPE};
use tokio::time::Instant;
use url::Url;

use crate::transport::seconds;
use crate::{Agent, Error, bearer, discovery};

/// A token is renewed this long before it expires, or a tenth of its life if that is less.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Sessions(Mutex<Known>);

#[derive(Default)]
struct Known {
    acts_for_person: bool,
    by_resource: HashMap<Identifier, Session>,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) resource: Identifier,
    tokens: Arc<tokio::sync::Mutex<Tokens>>,
}

pub(crate) struct Tokens {
    access: Option<Access>,
    renewal: Renewal,
}

struct Access {
    header: HeaderValue,
    renew_at: Option<Instant>,
}

/// Where the next access token comes from.
enum Renewal {
    ClientCredentials,
    RefreshToken(String),
    Login,
}

impl Sessions {
    /// The session of the most specific known resource that covers `url`.
    pub(crate) fn covering(&self, url: &Url) -> Option<Session> {
        let known = self.lock();
        let all = known.by_resource.values();
        all.filter(|session| discovery::covers(&session.resource, url))
            .max_by_key(|session| session.resource.canonical().len())
            .cloned()
    }

    pub(crate) fn open(&self, resource: Identifier) -> Session {
        let mut known = self.lock();
        let renewal =
            if known.acts_for_person { Renewal::Login } else { Renewal::ClientCredentials };
        let session = Session::new(resource.clone(), Tokens { access: None, renewal });
        known.by_resource.entry(resource).or_insert(session).clone()
    }

    /// Takes on a person's tokens. Those that the agent held as itself go, at every resource.
    pub(crate) fn connect(&self, resource: Identifier, tokens: Tokens) {
        let mut known = self.lock();
        if !known.acts_for_person {
            *known = Known { acts_for_person: true, by_resource: HashMap::new() };
        }
        known.by_resource.insert(resource.clone(), Session::new(resource, tokens));
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    fn new(resource: Identifier, tokens: Tokens) -> Self {
        Self { resource, tokens: Arc::new(tokens.into()) }
    }

    /// A live token, as an `Authorization` header.
    pub(crate) async fn authorization(&self, agent: &Agent) -> Result<HeaderValue, Error> {
        let mut tokens = Arc::clone(&self.tokens).lock_owned().await;
        if let Some(access) = &tokens.access
            && access.renew_at.is_none_or(|renew_at| Instant::now() < renew_at)
        {
            return Ok(access.header.clone());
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
        self.tokens.lock().await.access.take_if(|access| access.header == rejected);
    }
}

impl Tokens {
    pub(crate) fn of_person(refresh_token: Option<String>) -> Self {
        Self { access: None, renewal: refresh_token.map_or(Renewal::Login, Renewal::RefreshToken) }
    }

    async fn renew(&mut self, agent: &Agent, resource: &Identifier) -> Result<HeaderValue, Error> {
        let login_required = || Error::LoginRequired { resource: resource.to_string() };
        let (grant_type, parameter) = match &self.renewal {
            Renewal::ClientCredentials => ("client_credentials", ("scope", MINIMAL_SCOPE)),
            Renewal::RefreshToken(token) => ("refresh_token", ("refresh_token", token.as_str())),
            Renewal::Login => return Err(login_required()),
        };
        let grant = [("grant_type", grant_type), parameter, ("resource", resource.as_str())];
        match agent.0.server.token(&grant).await {
            Ok(response) => self.store(agent, resource, &response),
            Err(Error::Refused { code: ErrorCode::InvalidGrant, .. }) if self.are_a_persons() => {
                *self = Self::of_person(None);
                Err(login_required())
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn store(
        &mut self,
        agent: &Agent,
        resource: &Identifier,
        response: &TokenResponse,
    ) -> Result<HeaderValue, Error> {
        if let Some(refresh_token) = &response.refresh_token
            && self.are_a_persons()
        {
            self.renewal = Renewal::RefreshToken(refresh_token.clone());
            (agent.0.on_refresh)(resource.as_str(), refresh_token);
        }
        let header = bearer::authorization(response)?;
        let lifetime = response.expires_in.map(seconds);
        let renew_at = lifetime.map(|life| Instant::now() + life - RENEWAL_MARGIN.min(life / 10));
        self.access = Some(Access { header: header.clone(), renew_at });
        Ok(header)
    }

    fn are_a_persons(&self) -> bool {
        !matches!(self.renewal, Renewal::ClientCredentials)
    }
}
