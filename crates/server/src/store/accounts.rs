//! People's accounts at services. Only the holder of an account's lease talks to its service.

use jiff::Timestamp;
use sayso_db::{Event, FromRow, Row, Sql, Tx};
use sayso_protocol::Identifier;

use super::locks::Locked;
use crate::model::account::{Account, AccountState, Term};
use crate::model::error::Result;

/// The events' subject is the person.
pub const TOPIC: &str = "account";
pub const UNLINKED_TOPIC: &str = "unlinked account";

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, sub, resource, service, name, state, sealed, serial, renew_at, expires_at,
                    leased_until, failures, retry_at, linked_at
             FROM accounts WHERE ",
            $rest
        )
    };
}

impl FromRow for Account {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self {
            id: row.take()?,
            sub: row.take()?,
            resource: row.take()?,
            service: row.take()?,
            name: row.take()?,
            state: row.take_variant()?,
            sealed: row.take()?,
            serial: row.take()?,
            term: Term { renew_at: row.take()?, expires_at: row.take()? },
            leased_until: row.take()?,
            failures: row.take()?,
            retry_at: row.take()?,
            linked_at: row.take()?,
        })
    }
}

pub async fn live(sql: &mut Sql, sub: &str, resource: &Identifier) -> Result<Option<Account>> {
    let query = select!("sub = $1 AND resource = $2 AND unlinked_at IS NULL");
    Ok(sql.optional(query, &[&sub, resource]).await?)
}

pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<Account>> {
    Ok(sql.all(select!("sub = $1 AND unlinked_at IS NULL ORDER BY resource"), &[&sub]).await?)
}

/// Also those that wait to be revoked.
pub async fn all(sql: &mut Sql, sub: Option<&str>) -> Result<Vec<Account>> {
    let query = match sub {
        Some(_) => select!("id IN (SELECT id FROM accounts WHERE sub = $1 AND unlinked_at IS NULL UNION ALL
            SELECT id FROM accounts WHERE sub = $1 AND unlinked_at IS NOT NULL) ORDER BY linked_at, id"),
        None => select!("CAST($1 AS TEXT) IS NULL ORDER BY linked_at, id"),
    };
    Ok(sql.all(query, &[&sub]).await?)
}

/// Those that wait to be revoked, the first that is due first.
pub async fn unlinked(sql: &mut Sql) -> Result<Vec<Account>> {
    Ok(sql.all(select!("unlinked_at IS NOT NULL ORDER BY retry_at LIMIT 100"), &[]).await?)
}

pub async fn unlinked_of(sql: &mut Sql, sub: &str, resource: &Identifier) -> Result<Vec<Account>> {
    let query = select!("unlinked_at IS NOT NULL AND sub = $1 AND resource = $2");
    Ok(sql.all(query, &[&sub, resource]).await?)
}

pub async fn insert(tx: &mut Locked, account: &Account) -> Result<()> {
    let Account { id, sub, resource, service, name, sealed, term, linked_at, .. } = account;
    tx.execute(
        "INSERT INTO accounts (id, sub, resource, service, name, state, sealed, renew_at,
                               expires_at, linked_at)
         VALUES ($1, $2, $3, $4, $5, 'linked', $6, $7, $8, $9)",
        &[id, sub, resource, service, name, sealed, &term.renew_at, &term.expires_at, linked_at],
    )
    .await?;
    Ok(())
}

/// False if it has changed since it was read, or another node was first.
pub async fn lease(tx: &mut Tx, account: &Account, until: Timestamp) -> Result<bool> {
    let lease = "UPDATE accounts SET leased_until = $5
                 WHERE id = $1 AND serial = $2 AND leased_until = $3 AND failures = $4
                   AND (state = 'linked') = ($6 = CAST(1 AS BIGINT))";
    let Account { id, serial, leased_until, failures, state, .. } = account;
    let is_linked = *state == AccountState::Linked;
    Ok(tx.execute(lease, &[id, serial, leased_until, failures, &until, &is_linked]).await? == 1)
}

/// Ends the lease. It holds also for an account that was unlinked meanwhile, so that the new tokens
/// are the ones to be revoked.
pub async fn replace_tokens(tx: &mut Tx, old: &Account, sealed: &str, term: Term) -> Result<()> {
    let replace = "UPDATE accounts SET sealed = $3, serial = serial + 1, renew_at = $4,
                       expires_at = $5, leased_until = 0, failures = 0, retry_at = 0,
                       state = CASE WHEN state = 'lapsed' THEN 'linked' ELSE state END
                   WHERE id = $1 AND serial = $2";
    tx.execute(replace, &[&old.id, &old.serial, &sealed, &term.renew_at, &term.expires_at]).await?;
    wake(tx, old);
    Ok(())
}

/// Ends the lease that `account` holds. With `retry_at`, the attempt has failed.
pub async fn release(tx: &mut Tx, account: &Account, retry_at: Option<Timestamp>) -> Result<()> {
    let release = "UPDATE accounts SET leased_until = 0, failures = $3, retry_at = $4
                   WHERE id = $1 AND leased_until = $2";
    let failures = retry_at.map_or(0, |_| account.failures + 1);
    let retry_at = retry_at.unwrap_or_default();
    tx.execute(release, &[&account.id, &account.leased_until, &failures, &retry_at]).await?;
    wake(tx, account);
    Ok(())
}

/// False if it has other tokens by now, or is not linked.
pub async fn lapse(tx: &mut Locked, account: &Account) -> Result<bool> {
    let lapse =
        "UPDATE accounts SET state = 'lapsed' WHERE id = $1 AND serial = $2 AND state = 'linked'";
    Ok(tx.execute(lapse, &[&account.id, &account.serial]).await? == 1)
}

/// Its credential gets a new id, since the old one has been ended.
pub async fn resume(tx: &mut Locked, id: &str) -> Result<bool> {
    let resume = "UPDATE accounts SET state = 'linked', serial = serial + 1
                  WHERE id = $1 AND state = 'lapsed'";
    Ok(tx.execute(resume, &[&id]).await? == 1)
}

/// Gives its serial, unless it was unlinked already.
pub async fn unlink(tx: &mut Locked, account: &Account) -> Result<Option<i64>> {
    let unlink =
        "UPDATE accounts SET state = 'unlinked', unlinked_at = $2, failures = 0, retry_at = 0
                  WHERE id = $1 AND unlinked_at IS NULL RETURNING serial";
    let now = tx.now();
    let serial = tx.optional(unlink, &[&account.id, &now]).await?;
    tx.announce(Event::changed(UNLINKED_TOPIC, &account.sub, now));
    Ok(serial)
}

pub async fn delete(tx: &mut Tx, id: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM accounts WHERE id = $1", &[&id]).await.map(drop)?)
}

fn wake(tx: &mut Tx, account: &Account) {
    let event = Event::changed(TOPIC, &account.sub, tx.now());
    tx.announce(event);
}
