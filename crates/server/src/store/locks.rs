//! Transactions that hold locks. A transaction takes all of its locks as it begins, here, and they
//! come in the order of their ranks; the compiler refuses any other. So no two wait for each other
//! in a circle, and whatever gives authority comes wholly before or after whatever ends it.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use sayso_db::{Db, Tx};

use super::sessions;
use crate::model::approval::{Approval, Kind};
use crate::model::error::{AdminError, Error, Result};
use crate::model::guardrail::Reach;
use crate::model::session::Session;

const GUARDRAILS: u8 = 1;
const CLIENT: u8 = 2;
/// A person's row lock covers the connections, works and approvals in their name.
const PEOPLE: u8 = 3;
/// A grant, a passkey, or one agent's details.
const RECORD: u8 = 4;
const MAX_RETRIES: usize = 3;
/// The people in whose names a client holds an active instance.
const WITH_WORKS: &str = "SELECT DISTINCT principal FROM instances
                          WHERE client_id = $1 AND ended_at IS NULL AND expires_at > $2";

/// A transaction that holds the locks for what it is about to change.
pub struct Locked(Tx);

/// A transaction whose last lock has the rank `LAST`.
struct Locking<const LAST: u8>(Tx);

/// To end, or change, what is in one person's name. With `None`, nothing is locked.
pub async fn person(db: &Db, sub: Option<&str>) -> Result<Locked> {
    begin(db).await?.people(Vec::new(), sub.as_slice())?.taken().await
}

/// The same for a person at a page. A reset of their account comes wholly before or after it.
pub async fn session(db: &Db, session: &Session) -> Result<Locked> {
    let mut tx = person(db, Some(&session.person.sub)).await?;
    sessions::require_open(&mut tx, session).await.map(|()| tx)
}

/// To give a client something in a person's name. Other people's requests go on meanwhile.
pub async fn client_for(db: &Db, client_id: &str, subs: &[&str]) -> Result<Locked> {
    locking_client_for(db, client_id, subs).await?.taken().await
}

/// The same, but the locks are taken with the first statement. A time that is read before that can
/// be seconds old by then.
pub async fn deferred_client_for(db: &Db, client_id: &str, subs: &[&str]) -> Result<Locked> {
    Ok(Locked(locking_client_for(db, client_id, subs).await?.0))
}

async fn locking_client_for(db: &Db, client_id: &str, subs: &[&str]) -> Result<Locking<PEOPLE>> {
    let tx = begin(db).await?.shared::<GUARDRAILS>("guardrails")?;
    tx.shared::<CLIENT>(client_id)?.people(Vec::new(), subs)
}

/// To submit or decide an approval. `approver` is a person who decides for another.
pub async fn approval(db: &Db, approval: &Approval, approver: Option<&str>) -> Result<Locked> {
    let subs = [&approval.principal, approver.unwrap_or(&approval.principal)];
    match &approval.request.kind {
        Kind::Guardrail(proposed) => reach(db, &proposed.reach, &approval.client_id, &subs).await,
        _ => client_for(db, &approval.client_id, &subs).await,
    }
}

/// To end the works that a client's proposed guardrail would bound. Also locks `subs`.
pub async fn reach(db: &Db, reach: &Reach, proposer: &str, subs: &[&str]) -> Result<Locked> {
    match reach {
        Reach::Everyone => all_works(db).await,
        Reach::Client(client_id) => client_and(db, client_id, WITH_WORKS, subs).await,
        Reach::Person(_) => client_for(db, proposer, subs).await,
    }
}

/// To change a client, or end all that it holds or has asked for.
pub async fn whole_client(db: &Db, client_id: &str) -> Result<Locked> {
    let query = format!(
        "{WITH_WORKS}
         UNION SELECT principal FROM approvals
             WHERE client_id = $1 AND state IN ('pending', 'approved') AND expires_at > $2
         UNION SELECT sub FROM connections WHERE client_id = $1 AND ended_at IS NULL
         UNION SELECT owner FROM clients WHERE id = $1 AND owner IS NOT NULL"
    );
    client_and(db, client_id, &query, &[]).await
}

/// Locks a client, `subs`, and the people whom `query` finds. Whatever could add one to those needs
/// the client's lock, so the list stays complete.
async fn client_and(db: &Db, client_id: &str, query: &str, subs: &[&str]) -> Result<Locked> {
    let tx = begin(db).await?.shared::<GUARDRAILS>("guardrails")?;
    let mut tx = tx.exclusive::<CLIENT>(client_id)?;
    tx.0.flush().await?;
    let found = tx.0.all(query, &[&client_id, &db.clock().now()]).await?;
    tx.people(found, subs)?.taken().await
}

/// To end anybody's works.
pub async fn all_works(db: &Db) -> Result<Locked> {
    let mut tx = begin(db).await?.exclusive::<GUARDRAILS>("guardrails")?;
    tx.0.flush().await?;
    let query = "SELECT DISTINCT principal FROM instances
                 WHERE parent_id IS NULL AND ended_at IS NULL AND expires_at > $1";
    let found = tx.0.all(query, &[&db.clock().now()]).await?;
    tx.people(found, &[])?.taken().await
}

/// To change one grant, passkey or list of details. Ending a grant also needs its person.
pub async fn record(db: &Db, id: &str, sub: Option<&str>) -> Result<Locked> {
    let tx = begin(db).await?.people(Vec::new(), sub.as_slice())?;
    tx.exclusive::<RECORD>(id)?.taken().await
}

async fn begin(db: &Db) -> Result<Locking<0>> {
    Ok(Locking(db.write().await?))
}

impl<const LAST: u8> Locking<LAST> {
    fn then<const NEXT: u8>(self) -> Locking<NEXT> {
        const { assert!(NEXT > LAST, "this lock is taken out of order") };
        Locking(self.0)
    }

    fn shared<const RANK: u8>(mut self, name: &str) -> Result<Locking<RANK>> {
        Ok(self.0.defer_lock(name, true).map(|()| self.then())?)
    }

    fn exclusive<const RANK: u8>(mut self, name: &str) -> Result<Locking<RANK>> {
        Ok(self.0.defer_lock(name, false).map(|()| self.then())?)
    }

    /// By `sub`. These are row locks, since PostgreSQL has room for only a few thousand named ones.
    fn people(mut self, found: Vec<String>, more: &[&str]) -> Result<Locking<PEOPLE>> {
        let subs =
            BTreeSet::from_iter(found.iter().map(String::as_str).chain(more.iter().copied()));
        for sub in subs {
            self.0.defer_row_lock("SELECT 1 FROM people WHERE sub = $1", &[&sub])?;
        }
        Ok(self.then())
    }

    async fn taken(mut self) -> Result<Locked> {
        Ok(self.0.flush().await.map(|()| Locked(self.0))?)
    }
}

impl Locked {
    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

impl Deref for Locked {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.0
    }
}

pub trait Retryable {
    fn is_conflict(&self) -> bool;
}

/// Runs a transaction again when PostgreSQL has undone it in favour of another.
/// `attempt` must be safe to repeat when its last transaction has been undone.
pub async fn on_conflict<T, E: Retryable, F>(mut attempt: impl FnMut() -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    for _ in 0..MAX_RETRIES {
        match attempt().await {
            Err(error) if error.is_conflict() => tracing::warn!("retrying a transaction"),
            outcome => return outcome,
        }
    }
    attempt().await
}

impl Retryable for Error {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Database(sayso_db::Error::Conflict(_)))
    }
}

impl Retryable for AdminError {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Database(sayso_db::Error::Conflict(_)))
    }
}
