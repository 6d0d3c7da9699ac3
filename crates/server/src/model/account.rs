//! A person's account at a service, and the secrets that it holds.

use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::{Identifier, secret};
use serde::{Deserialize, Serialize};
use url::Url;

use super::service::Authentication;

const MAX_TOKEN_BYTES: usize = 8 * 1024;
/// A token is renewed when a fifth of its life is left, or this much if that is less.
const MAX_LEAD: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub struct Account {
    pub id: String,
    pub sub: String,
    pub resource: Identifier,
    /// The fingerprint of the settings under which it was linked.
    pub(crate) service: String,
    /// What the service calls it.
    pub name: Option<String>,
    pub state: AccountState,
    pub(crate) sealed: String,
    pub(crate) serial: i64,
    pub(crate) term: Term,
    pub(crate) leased_until: Timestamp,
    /// Of refreshing or revoking, since the last success.
    pub failures: i64,
    pub(crate) retry_at: Timestamp,
    pub linked_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountState {
    Linked,
    /// The service has refused it.
    Lapsed,
    /// It waits to be revoked.
    Unlinked,
}

/// How long an access token lasts, if the service said.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub renew_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl Term {
    /// `asked_at` is when the request for the token was sent.
    pub fn new(asked_at: Timestamp, lifetime: Option<Duration>, can_refresh: bool) -> Self {
        // Some services write 0 for a token that never expires.
        let Some(lifetime) = lifetime.filter(|it| !it.is_zero()) else { return Self::default() };
        let lead = if can_refresh { MAX_LEAD.min(lifetime / 5) } else { Duration::ZERO };
        let expires_at = asked_at + lifetime.min(MAX_LIFETIME);
        Self { renew_at: Some(expires_at - lead), expires_at: Some(expires_at) }
    }
}

impl Account {
    pub(crate) fn credential_id(&self) -> String {
        self.credential_id_at(self.serial)
    }

    pub(crate) fn credential_id_at(&self, serial: i64) -> String {
        format!("{}.{serial}", self.id)
    }

    /// What its secrets are sealed for, so that they open in no other row.
    pub(crate) fn owner(&self) -> String {
        secret::hash_parts([&self.id, &self.sub, self.resource.canonical(), &self.service])
    }
}

/// It is stored, so its members are part of the data format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// `None` for a pasted token.
    pub client: Option<ServiceClient>,
}

/// Sayso as a client of the service.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceClient {
    pub id: String,
    /// From a dynamic registration. A configured one is read from the settings each time.
    pub secret: Option<String>,
    pub is_registered: bool,
    pub authentication: Authentication,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    /// RFC 8707.
    pub resource: Option<String>,
}

/// Whether it can go in a header and in a variable.
pub fn is_sendable(token: &str) -> bool {
    (1..=MAX_TOKEN_BYTES).contains(&token.len())
        && token.bytes().all(|it| matches!(it, b' '..=b'~'))
}

/// A token without what tends to be copied with it. An error never quotes it.
pub fn pasted(text: &str, prefix: &str) -> Result<String, String> {
    let is_wrapping = |it: char| it.is_whitespace() || "\"'`“”‘’\u{200b}\u{feff}".contains(it);
    let mut token = text.trim_matches(is_wrapping);
    for scheme in
        ["authorization:", prefix, "bearer ", "token "].iter().filter(|_| !prefix.is_empty())
    {
        if let Some((start, rest)) = token.split_at_checked(scheme.len())
            && start.eq_ignore_ascii_case(scheme)
        {
            token = rest.trim_matches(is_wrapping);
        }
    }
    let problem = match token {
        "" => "Paste the token first.".to_owned(),
        _ if token.len() > MAX_TOKEN_BYTES => {
            format!("That is longer than {MAX_TOKEN_BYTES} characters. Paste only the token.")
        }
        _ if token.contains(['\n', '\r']) => {
            "That has a line break. Paste the token as one line.".to_owned()
        }
        _ if !is_sendable(token) => {
            "That has a character that no token has, such as … or •. Copy the whole token from the \
             service."
                .to_owned()
        }
        _ => return Ok(token.to_owned()),
    };
    Err(problem)
}
