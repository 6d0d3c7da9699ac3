//! The rows that hold keys.

use jiff::Timestamp;
use sayso_protocol::jose::SigningKey;

use super::{MasterKey, TOPIC};
use crate::{Error, Event, FromRow, Result, Row, Sql, Tx};

pub(super) struct Stored {
    pub id: String,
    pub purpose: String,
    pub sealed: String,
    pub term: Term,
}

/// A key signs from its time until its successor's.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub signs_from: Timestamp,
    /// Set once the key has a successor.
    pub published_until: Option<Timestamp>,
}

/// The end of a leaked key's term, which is in the past by any node's clock.
pub(super) const LEAKED: Timestamp = Timestamp::UNIX_EPOCH;

impl Term {
    pub fn is_leaked(&self) -> bool {
        self.published_until == Some(LEAKED)
    }

    pub fn is_published(&self, now: Timestamp) -> bool {
        self.published_until.is_none_or(|until| now < until)
    }
}

impl FromRow for Stored {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, purpose, sealed) = row.take()?;
        let (signs_from, published_until) = row.take()?;
        Ok(Self { id, purpose, sealed, term: Term { signs_from, published_until } })
    }
}

/// Which of one purpose's keys, oldest first, signs. The first does even if this clock is behind.
pub(super) fn signer_among(terms: impl Iterator<Item = Term>, now: Timestamp) -> usize {
    terms.skip(1).take_while(|term| term.signs_from <= now).count()
}

/// Grouped by purpose, oldest first.
pub(super) async fn all(sql: &mut Sql) -> Result<Vec<Stored>> {
    let query = "SELECT id, purpose, sealed, signs_from, published_until FROM signing_keys
                 ORDER BY purpose, signs_from";
    sql.all(query, &[]).await
}

/// Every key is tried, so that a wrong master key cannot add one beside the others.
pub(super) async fn lock_all(tx: &mut Tx, master: &MasterKey) -> Result<Vec<Stored>> {
    tx.lock("signing keys").await?;
    let stored = all(tx).await?;
    let opens = stored.iter().all(|key| master.unseal_key(&key.sealed, &key.purpose).is_some());
    opens.then_some(stored).ok_or(Error::WrongMasterKey)
}

/// Makes a key, and returns its id.
pub(super) async fn add(
    tx: &mut Tx,
    master: &MasterKey,
    purpose: &str,
    signs_from: Timestamp,
) -> Result<String> {
    let (key, now) = (SigningKey::generate().map_err(|_| Error::Key)?, tx.now());
    tx.execute(
        "INSERT INTO signing_keys (id, purpose, sealed, created_at, signs_from)
         VALUES ($1, $2, $3, $4, $5)",
        &[&key.id(), &purpose, &master.seal_key(&key, purpose)?, &now, &signs_from],
    )
    .await?;
    tx.announce(Event::changed(TOPIC, purpose, now));
    Ok(key.id().to_owned())
}
