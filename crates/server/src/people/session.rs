//! A person who is logged in, and what their login proves.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use sayso_db::Tx;
use serde::Serialize;

use super::Person;
use super::browser::BrowserKey;
use super::ways::{Credentials, Login, Method};
use crate::error::Result;
use crate::pages::{self, PageError};
use crate::params::Params;
use crate::party::Party;
use crate::{Server, routes};

/// How long a login counts as fresh, for the one page that it was made for.
const FRESH_FOR: Duration = Duration::from_secs(120);
const FRESH_FOR_ACCOUNT: Duration = Duration::from_secs(300);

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
    pub(super) key: BrowserKey,
    /// A password opened it where passkeys are required, so it is good only for enrolling one.
    pub(super) must_enrol: bool,
    method: Method,
    epoch: i64,
    opened_for: Option<String>,
    proved_at: Timestamp,
}

impl Session {
    pub async fn find(server: &Server, headers: &HeaderMap) -> Result<Option<Self>> {
        Ok(Self::find_for_account(server, headers).await?.filter(|session| !session.must_enrol))
    }

    /// Also one that must still enrol. Turning a method off ends the sessions that it opened.
    pub(super) async fn find_for_account(
        server: &Server,
        headers: &HeaderMap,
    ) -> Result<Option<Self>> {
        let Some(key) = BrowserKey::read(server, headers) else { return Ok(None) };
        let (mut sql, logins) = (server.db.read(), &server.logins);
        let query = "SELECT sub, epoch, method, opened_for, proved_at
                     FROM sessions JOIN people USING (sub, epoch)
                     WHERE cookie_hash = $1 AND expires_at > $2 AND disabled_at IS NULL";
        let found: Option<((String, _), String, _, _)> =
            sql.optional(query, &[&key.hash(), &server.now()]).await?;
        let Some(((sub, epoch), method, opened_for, proved_at)) = found else { return Ok(None) };
        let Some(method) = Method::named(&method) else { return Ok(None) };
        let must_enrol = method == Method::Password && logins.require_passkeys;
        let is_allowed = match method {
            Method::Password => logins.passwords,
            Method::Passkey => logins.passkeys.is_some(),
            Method::Company => {
                logins.ways_of(&mut sql, &sub).await?.company.is_some()
                    && !logins.company_refuses(&mut sql, &sub).await?
            }
        };
        if !is_allowed || (must_enrol && Credentials::of(&mut sql, &sub).await?.passkeys > 0) {
            return Ok(None);
        }
        let person = super::get(&mut sql, &sub).await?;
        Ok(Some(Self { person, key, must_enrol, method, epoch, opened_for, proved_at }))
    }

    /// Always under a new key, so that one planted before the login is worth nothing after it.
    pub(super) async fn open(
        server: &Server,
        tx: &mut Tx,
        login: &Login,
        fresh_for: Option<&str>,
    ) -> Result<BrowserKey> {
        let (key, Login { sub, epoch, method, time }) = (BrowserKey::generate(), login);
        let expires_at = server.now() + server.lifetimes.session.get();
        tx.execute(
            "INSERT INTO sessions (cookie_hash, sub, epoch, method, opened_for, proved_at, expires_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
            &[&key.hash(), sub, epoch, &method.as_str(), &fresh_for, time, &expires_at],
        )
        .await?;
        Ok(key)
    }

    pub(super) async fn close(tx: &mut Tx, key: &BrowserKey) -> Result<()> {
        let close = "DELETE FROM sessions WHERE cookie_hash = $1 RETURNING sub";
        if let Some(sub) = tx.optional(close, &[&key.hash()]).await? {
            pages::wake(tx, &Party::Person(sub));
        }
        Ok(())
    }

    /// Ends a person's sessions but `kept`, and the logins that are being checked right now.
    /// Returns the account's new epoch.
    pub(super) async fn close_all(tx: &mut Tx, sub: &str, kept: Option<&Self>) -> Result<i64> {
        let advance = "UPDATE people SET epoch = epoch + 1 WHERE sub = $1 RETURNING epoch";
        let epoch: i64 = tx.one(advance, &[&sub]).await?;
        if let Some(kept) = kept {
            let keep = "UPDATE sessions SET epoch = $2 WHERE cookie_hash = $1";
            tx.execute(keep, &[&kept.key.hash(), &epoch]).await?;
        }
        tx.execute("DELETE FROM sessions WHERE sub = $1 AND epoch < $2", &[&sub, &epoch]).await?;
        pages::wake(tx, &Party::Person(sub.to_owned()));
        Ok(epoch)
    }

    /// A transaction that locks the account, so that a reset comes wholly before or after it.
    pub async fn write(&self, server: &Server) -> Result<Tx, PageError> {
        self.try_write(server).await?.ok_or(PageError::Forged)
    }

    /// `None` if the session has just ended.
    pub async fn try_write(&self, server: &Server) -> Result<Option<Tx>> {
        let mut tx = server.db.write().await?;
        Ok(self.try_lock(&mut tx).await?.then_some(tx))
    }

    /// As [`write`](Self::write), for a transaction that had to take other locks first.
    pub async fn lock(&self, tx: &mut Tx) -> Result<(), PageError> {
        if self.try_lock(tx).await? { Ok(()) } else { Err(PageError::Forged) }
    }

    /// Takes the lock of [`crate::locks::person`].
    async fn try_lock(&self, tx: &mut Tx) -> Result<bool> {
        let lock = "UPDATE people SET epoch = epoch WHERE sub = $1 AND epoch = $2";
        Ok(tx.execute(lock, &[&self.person.sub, &self.epoch]).await? == 1)
    }

    /// What the login proves, for a decision on `page`.
    pub fn proof(&self, page: &str, now: Timestamp) -> Proof {
        let lasts = if page == routes::ACCOUNT { FRESH_FOR_ACCOUNT } else { FRESH_FOR };
        let fresh = self.opened_for.as_deref() == Some(page) && now < self.proved_at + lasts;
        Proof { method: self.method.as_str(), time: self.proved_at, fresh }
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
