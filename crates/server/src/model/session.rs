//! A login, the session that it opens, and the secret by which a browser holds that.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use sayso_protocol::secret;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::params::Params;
use super::party::Party;
use super::paths::{self, ACCOUNT};
use super::person::Person;

/// How long a login counts as fresh, for the one page that it was made for.
const FRESH_FOR: Duration = Duration::from_secs(120);
const FRESH_FOR_ACCOUNT: Duration = Duration::from_secs(300);
/// From the last login. It is longer than any session.
pub const BROWSER_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Password,
    Passkey,
    Company,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Password => "password",
            Self::Passkey => "passkey",
            Self::Company => "company",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Password, Self::Passkey, Self::Company].into_iter().find(|it| it.as_str() == name)
    }

    /// The one that a form was sent with. A password's form names none.
    pub fn of(form: &Params) -> Self {
        form.get("way").and_then(Self::named).unwrap_or(Self::Password)
    }
}

/// A person has shown who they are.
pub struct Login {
    pub sub: String,
    /// The account's, as it was read with the credential.
    pub epoch: i64,
    pub method: Method,
    pub time: Timestamp,
}

/// Why not, in words for the person.
pub struct LoginRefusal {
    pub status: StatusCode,
    pub message: String,
}

impl LoginRefusal {
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self { status: StatusCode::FORBIDDEN, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: message.into() }
    }
}

/// The outer error is the server's own failure.
pub type Checked<T> = Result<Result<T, LoginRefusal>>;

/// How an approver showed who they are.
#[derive(Clone, Copy, Serialize)]
pub struct Proof {
    pub method: &'static str,
    pub time: Timestamp,
    /// It was given for this very decision.
    pub fresh: bool,
}

pub struct Session {
    pub person: Person,
    pub key: BrowserKey,
    /// A password opened it where passkeys are required, so it is good only for enrolling one.
    pub must_enrol: bool,
    pub method: Method,
    pub epoch: i64,
    pub opened_for: Option<String>,
    pub proved_at: Timestamp,
    /// A secret that this person has in this browser, also across logins.
    pub browser_id: String,
}

impl Session {
    /// What the login proves, for a decision on `page`.
    pub fn proof(&self, page: &str, now: Timestamp) -> Proof {
        let lasts = if page == paths::ACCOUNT { FRESH_FOR_ACCOUNT } else { FRESH_FOR };
        let fresh = self.opened_for.as_deref() == Some(page) && now < self.proved_at + lasts;
        Proof { method: self.method.as_str(), time: self.proved_at, fresh }
    }

    pub fn csrf_token(&self) -> String {
        csrf_token(&self.browser_id)
    }

    pub fn party(&self) -> Party {
        Party::Person(self.person.sub.clone())
    }

    pub fn may_change_account(&self, now: Timestamp) -> bool {
        self.proof(ACCOUNT, now).fresh
    }
}

/// A secret that one browser holds. Before login it serves only to tie the form to that browser.
pub struct BrowserKey(pub String);

impl BrowserKey {
    pub fn generate() -> Self {
        Self(secret::generate())
    }

    pub fn hash(&self) -> String {
        secret::hash(&self.0)
    }

    pub fn csrf_token(&self) -> String {
        csrf_token(&self.0)
    }
}

pub fn csrf_token(secret: &str) -> String {
    secret::hash_parts(["csrf", secret])
}

/// Where a person is going as they log in, and what their browser says of them.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub page: String,
    pub language: Option<String>,
    pub time_zone: Option<String>,
}

/// Always appended to the issuer, so that it cannot lead to another site.
pub fn next_page(params: &Params) -> &str {
    let is_path = |it: &&str| it.starts_with('/') && it.bytes().all(|byte| byte.is_ascii_graphic());
    params.get("next").filter(is_path).unwrap_or("/")
}
