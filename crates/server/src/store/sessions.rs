//! Sessions, the browsers that people have logged in with, and logins that have only begun.
//!
//! Wrong passwords are counted for each known browser by itself, so a stranger's guesses cannot lock
//! a person out of it.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Sql, Tx};
use sayso_protocol::secret;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::people;
use crate::model::error::{Error, Result};
use crate::model::party::Party;
use crate::model::session::{BROWSER_LIFETIME, BrowserKey, Login, Method, Session};
use crate::store;

const MAX_PER_PERSON: i64 = 10;

/// Whether its method is still allowed is for the caller to check.
pub async fn find(sql: &mut Sql, key: BrowserKey) -> Result<Option<Session>> {
    let query = "SELECT sub, epoch, method, opened_for, proved_at
                 FROM sessions JOIN people USING (sub, epoch)
                 WHERE cookie_hash = $1 AND expires_at > $2 AND disabled_at IS NULL";
    let found: Option<((String, _), String, _, _)> =
        sql.optional(query, &[&key.hash(), &sql.now()]).await?;
    let Some(((sub, epoch), method, opened_for, proved_at)) = found else { return Ok(None) };
    let Some(method) = Method::named(&method) else { return Ok(None) };
    let person = people::get(sql, &sub).await?;
    let known = known_to(sql, &key).await?.into_iter().find(|(_, whose)| *whose == sub);
    let browser_id = known.map_or_else(|| key.0.clone(), |(id, _)| id);
    Ok(Some(Session {
        person,
        key,
        must_enrol: false,
        method,
        epoch,
        opened_for,
        proved_at,
        browser_id,
    }))
}

/// This browser's id for each person who has logged in with it, and their `sub`.
pub async fn known_to(sql: &mut Sql, key: &BrowserKey) -> Result<Vec<(String, String)>> {
    Ok(sql.all("SELECT id, sub FROM known_browsers WHERE cookie_hash = $1", &[&key.hash()]).await?)
}

/// For a transaction that has locked the person, whose sessions may have ended while it waited.
pub async fn require_open(tx: &mut Tx, session: &Session) -> Result<()> {
    let epoch: i64 =
        tx.one("SELECT epoch FROM people WHERE sub = $1", &[&session.person.sub]).await?;
    if epoch == session.epoch { Ok(()) } else { Err(Error::LoggedOut) }
}

/// Always under a new key, so that one planted before the login is worth nothing after it.
pub async fn open(
    tx: &mut Tx,
    login: &Login,
    fresh_for: Option<&str>,
    lifetime: Duration,
) -> Result<BrowserKey> {
    let (key, Login { sub, epoch, method, time }) = (BrowserKey::generate(), login);
    let expires_at = tx.now() + lifetime;
    tx.execute(
        "INSERT INTO sessions (cookie_hash, sub, epoch, method, opened_for, proved_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
        &[&key.hash(), sub, epoch, &method.as_str(), &fresh_for, time, &expires_at],
    )
    .await?;
    Ok(key)
}

pub async fn close(tx: &mut Tx, key: &BrowserKey) -> Result<()> {
    let close = "DELETE FROM sessions WHERE cookie_hash = $1 RETURNING sub";
    if let Some(sub) = tx.optional(close, &[&key.hash()]).await? {
        store::wake(tx, &Party::Person(sub));
    }
    Ok(())
}

/// Ends a person's sessions but `kept`, and the logins that are being checked right now.
/// Returns the account's new epoch.
pub async fn close_all(tx: &mut Tx, sub: &str, kept: Option<&Session>) -> Result<i64> {
    let advance = "UPDATE people SET epoch = epoch + 1 WHERE sub = $1 RETURNING epoch";
    let epoch: i64 = tx.one(advance, &[&sub]).await?;
    if let Some(kept) = kept {
        let keep = "UPDATE sessions SET epoch = $2 WHERE cookie_hash = $1";
        tx.execute(keep, &[&kept.key.hash(), &epoch]).await?;
    }
    tx.execute("DELETE FROM sessions WHERE sub = $1 AND epoch < $2", &[&sub, &epoch]).await?;
    store::wake(tx, &Party::Person(sub.to_owned()));
    Ok(epoch)
}

pub async fn epoch(tx: &mut Tx, sub: &str) -> Result<i64> {
    Ok(tx.one("SELECT epoch FROM people WHERE sub = $1", &[&sub]).await?)
}

/// A lasting name for this browser, if that user has logged in with it.
pub async fn known_browser(
    sql: &mut Sql,
    key: &BrowserKey,
    username: &str,
) -> Result<Option<String>> {
    let known = "SELECT id FROM known_browsers JOIN people USING (sub)
                 WHERE cookie_hash = $1 AND username = $2 AND expires_at > $3";
    // A browser can be forgotten and keep its session.
    let logged_in = "SELECT cookie_hash FROM sessions JOIN people USING (sub, epoch)
                     WHERE cookie_hash = $1 AND username = $2 AND expires_at > $3";
    for query in [known, logged_in] {
        if let Some(name) = sql.optional(query, &[&key.hash(), &username, &sql.now()]).await? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// A login gives the browser a new key. It stays known for others who have used it, under the same
/// id, so that logging in to one account does not reset the count for another.
pub async fn remember_browser(
    tx: &mut Tx,
    old_key: &BrowserKey,
    key: &BrowserKey,
    sub: &str,
) -> Result<()> {
    let (hash, expires_at) = (key.hash(), tx.now() + BROWSER_LIFETIME);
    let carry_over = "UPDATE known_browsers SET cookie_hash = $2 WHERE cookie_hash = $1";
    tx.execute(carry_over, &[&old_key.hash(), &hash]).await?;
    let insert = "INSERT INTO known_browsers (id, cookie_hash, sub, expires_at)
                  VALUES ($1, $2, $3, $4)
                  ON CONFLICT (cookie_hash, sub) DO UPDATE SET expires_at = $4";
    tx.execute(insert, &[&secret::id(), &hash, &sub, &expires_at]).await?;
    // The forms of an open session are tied to its browser's id.
    let trim = "DELETE FROM known_browsers WHERE sub = $1 AND id NOT IN (
                    SELECT id FROM known_browsers WHERE sub = $1 ORDER BY expires_at DESC LIMIT $2
                ) AND NOT EXISTS (
                    SELECT 1 FROM sessions WHERE cookie_hash = known_browsers.cookie_hash
                )";
    tx.execute(trim, &[&sub, &MAX_PER_PERSON]).await?;
    Ok(())
}

pub async fn forget_browsers(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM known_browsers WHERE sub = $1", &[&sub]).await.map(drop)?)
}

pub async fn begin_ceremony(
    tx: &mut Tx,
    hash: &str,
    state: impl Serialize + Sync,
    expires_at: Timestamp,
) -> Result<()> {
    let insert = "INSERT INTO ceremonies (handle_hash, state, expires_at) VALUES ($1, $2, $3)
        ON CONFLICT (handle_hash) DO UPDATE SET state = $2, expires_at = $3";
    Ok(tx.execute(insert, &[&hash, &Json(state), &expires_at]).await.map(drop)?)
}

pub async fn take_ceremony<T: DeserializeOwned>(tx: &mut Tx, hash: &str) -> Result<Option<T>> {
    let take = "DELETE FROM ceremonies WHERE handle_hash = $1 AND expires_at > $2 RETURNING state";
    let now = tx.now();
    Ok(tx.optional(take, &[&hash, &now]).await?.map(|Json(state)| state))
}
