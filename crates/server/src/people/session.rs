//! The browser's cookie, the session that it may stand for, and the forms tied to it.

use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderName, header};
use jiff::Timestamp;
use sayso_db::Tx;
use sayso_protocol::secret;
use serde::Serialize;

use super::Person;
use crate::Server;
use crate::error::Result;
use crate::pages::PageError;
use crate::params::Params;

/// How long a login counts as fresh, for the one page that it was made for.
const FRESH_FOR: Duration = Duration::from_secs(120);

/// A secret that one browser holds. Before login it serves only to tie the form to that browser.
pub(super) struct BrowserKey(String);

impl BrowserKey {
    pub fn generate() -> Self {
        Self(secret::generate())
    }

    pub fn read(server: &Server, headers: &HeaderMap) -> Option<Self> {
        let name = cookie_name(server);
        let lines = headers.get_all(header::COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let found = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        Some(Self(found.value().to_owned()))
    }

    pub fn set_cookie(&self, server: &Server) -> [(HeaderName, String); 1] {
        let cookie = Cookie::build((cookie_name(server), self.0.as_str()))
            .path("/")
            .http_only(true)
            .secure(server.issuer.is_https())
            // Strict would hide the session from a link that an agent or a message opens.
            .same_site(SameSite::Lax)
            .max_age(server.lifetimes.session.get().try_into().unwrap_or_default());
        [(header::SET_COOKIE, cookie.to_string())]
    }

    pub fn csrf_token(&self) -> String {
        secret::hash_parts(["csrf", &self.0])
    }

    /// Refuses a form that did not come from one of our pages in this browser.
    pub fn check_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<(), PageError> {
        let is_ours = headers.get(header::ORIGIN).is_none_or(|it| *it == server.issuer.origin());
        let has_token = form.get("csrf").is_some_and(|it| secret::equal(it, &self.csrf_token()));
        if is_ours && has_token { Ok(()) } else { Err(PageError::Forged) }
    }
}

/// Cookies ignore ports and are sent to every path, so each issuer has a name of its own.
fn cookie_name(server: &Server) -> String {
    let prefix = if server.issuer.is_https() { "__Host-" } else { "" };
    format!("{prefix}sayso-{:.8}", secret::hash(server.issuer.canonical()))
}

/// How an approver showed who they are.
#[derive(Clone, Copy, Serialize)]
pub struct Proof {
    pub method: &'static str,
    pub time: Timestamp,
    /// It was given for this very decision.
    pub fresh: bool,
}

/// A person who is logged in.
pub struct Session {
    pub person: Person,
    key: BrowserKey,
    opened_for: String,
    created_at: Timestamp,
}

impl Session {
    pub async fn find(server: &Server, headers: &HeaderMap) -> Result<Option<Self>> {
        let Some(key) = BrowserKey::read(server, headers) else { return Ok(None) };
        let mut sql = server.db.read();
        let query = "SELECT sub, opened_for, created_at FROM sessions
                     WHERE cookie_hash = $1 AND expires_at > $2";
        let found: Option<(String, _, _)> =
            sql.optional(query, &[&secret::hash(&key.0), &server.now()]).await?;
        let Some((sub, opened_for, created_at)) = found else { return Ok(None) };
        Ok(Some(Self { person: super::get(&mut sql, &sub).await?, key, opened_for, created_at }))
    }

    /// Always under a new key, so that one planted before the login is worth nothing after it.
    pub(super) async fn open(
        server: &Server,
        tx: &mut Tx,
        sub: &str,
        page: &str,
    ) -> Result<BrowserKey> {
        let (key, now) = (BrowserKey::generate(), server.now());
        tx.execute(
            "INSERT INTO sessions (cookie_hash, sub, opened_for, created_at, expires_at)
             VALUES ($1, $2, $3, $4, $5)",
            &[&secret::hash(&key.0), &sub, &page, &now, &(now + server.lifetimes.session.get())],
        )
        .await?;
        Ok(key)
    }

    pub(super) async fn close(tx: &mut Tx, key: &BrowserKey) -> Result<()> {
        let close = "DELETE FROM sessions WHERE cookie_hash = $1 RETURNING sub";
        if let Some(sub) = tx.optional(close, &[&secret::hash(&key.0)]).await? {
            crate::pages::wake(tx, &crate::party::Party::Person(sub));
        }
        Ok(())
    }

    /// What the login proves, for a decision on `page`.
    pub fn proof(&self, page: &str, now: Timestamp) -> Proof {
        let fresh = self.opened_for == page && now < self.created_at + FRESH_FOR;
        Proof { method: "password", time: self.created_at, fresh }
    }

    pub fn csrf_token(&self) -> String {
        self.key.csrf_token()
    }

    pub fn check_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<(), PageError> {
        self.key.check_form(server, headers, form)
    }
}
