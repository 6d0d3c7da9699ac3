//! The tokens of one grant, and how they are renewed.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::HeaderValue;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorCode, Identifier, MINIMAL_SCOPE};
use tokio::time::Instant;

use crate::transport::seconds;
use crate::{Agent, EndReason, Error, bearer};

/// A token is renewed this long before it expires, or a tenth of its life if that is less.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

pub(crate) struct Tokens {
    /// A work has one for each of its locations, all from one line of refresh tokens.
    access: HashMap<Identifier, Access>,
    renewal: Renewal,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) token: String,
    pub(crate) header: HeaderValue,
    renew_at: Option<Instant>,
}

/// Where the next access token comes from. The strings are refresh tokens.
pub(crate) enum Renewal {
    ClientCredentials,
    Person(Option<String>),
    Work(Option<String>),
    Ended(EndReason),
}

impl Tokens {
    pub(crate) fn new(renewal: Renewal) -> Self {
        Self { access: HashMap::new(), renewal }
    }

    pub(crate) fn live(&self, resource: &Identifier) -> Option<Access> {
        let is_live = |it: &&Access| it.renew_at.is_none_or(|renew_at| Instant::now() < renew_at);
        self.access.get(resource).filter(is_live).cloned()
    }

    pub(crate) fn discard(&mut self, rejected: &HeaderValue) {
        self.access.retain(|_, access| access.header != rejected);
    }

    /// Makes the next use of `resource` get a new token, if one can be had.
    pub(crate) fn make_due(&mut self, resource: &Identifier) {
        if matches!(self.renewal, Renewal::Person(Some(_)) | Renewal::Work(Some(_))) {
            self.access.remove(resource);
        }
    }

    /// A token that names the work to the server, unless the work is known to have ended.
    pub(crate) fn naming_the_work(&self) -> Option<&str> {
        match &self.renewal {
            Renewal::Work(Some(refresh_token)) => Some(refresh_token),
            _ => self.access.values().next().map(|access| access.token.as_str()),
        }
    }

    pub(crate) async fn renew(
        &mut self,
        agent: &Agent,
        resource: &Identifier,
    ) -> Result<Access, Error> {
        let (grant_type, parameter) = match &self.renewal {
            Renewal::ClientCredentials => ("client_credentials", ("scope", MINIMAL_SCOPE)),
            Renewal::Person(Some(token)) | Renewal::Work(Some(token)) => {
                ("refresh_token", ("refresh_token", token.as_str()))
            }
            Renewal::Person(None) => return Err(login_required(resource)),
            Renewal::Work(None) => return Err(Error::Ended { reason: EndReason::Expired }),
            &Renewal::Ended(reason) => return Err(Error::Ended { reason }),
        };
        let grant = [("grant_type", grant_type), parameter, ("resource", resource.as_str())];
        match agent.0.server.token(&grant).await {
            Ok(response) => self.store(agent, resource, &response),
            Err(error) => Err(self.after_refusal(error, resource)),
        }
    }

    /// Forgets a grant that is over, and says what that means for the caller.
    fn after_refusal(&mut self, error: Error, resource: &Identifier) -> Error {
        let reason = match error {
            Error::Ended { reason } => reason,
            Error::Refused { code: ErrorCode::InvalidGrant, .. } => EndReason::Revoked,
            _ => return error,
        };
        match self.renewal {
            Renewal::ClientCredentials => error,
            Renewal::Person(_) => {
                *self = Self::new(Renewal::Person(None));
                login_required(resource)
            }
            Renewal::Work(_) | Renewal::Ended(_) => {
                *self = Self::new(Renewal::Ended(reason));
                Error::Ended { reason }
            }
        }
    }

    pub(crate) fn store(
        &mut self,
        agent: &Agent,
        resource: &Identifier,
        response: &TokenResponse,
    ) -> Result<Access, Error> {
        match (&mut self.renewal, &response.refresh_token) {
            (Renewal::Person(held), Some(new)) => {
                *held = Some(new.clone());
                (agent.0.on_refresh)(resource.as_str(), new);
            }
            (Renewal::Work(held), Some(new)) => *held = Some(new.clone()),
            _ => {}
        }
        let header = bearer::authorization(response)?;
        let lifetime = response.expires_in.map(seconds);
        let renew_at = lifetime.map(|life| Instant::now() + life - RENEWAL_MARGIN.min(life / 10));
        let access = Access { token: response.access_token.clone(), header, renew_at };
        self.access.insert(resource.clone(), access.clone());
        Ok(access)
    }
}

fn login_required(resource: &Identifier) -> Error {
    Error::LoginRequired { resource: resource.to_string() }
}
