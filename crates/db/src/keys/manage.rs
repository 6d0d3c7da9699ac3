//! What an operator does with keys, while nodes run.

use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::token::MAX_ACCESS_LIFETIME;
use serde_json::Value;

use super::MasterKey;
use super::store::{self, Stored};
use crate::{Db, Error, Result};

/// Twice as long as others may cache a JWK Set.
const LEAD: Duration = Duration::from_secs(600);
/// Covers clocks that differ.
const MARGIN: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyInfo {
    pub purpose: String,
    pub id: String,
    pub state: KeyState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// Published, so that caches have it before it signs.
    Upcoming {
        signs_from: Timestamp,
    },
    Signing,
    /// Published until all that it signed has expired.
    Retiring {
        published_until: Timestamp,
    },
    /// Kept, so that records which it signed can still be checked.
    Retired,
    /// Nothing that it signed counts.
    Leaked,
}

/// Every key, grouped by purpose, oldest first.
pub async fn list_keys(db: &Db) -> Result<Vec<KeyInfo>> {
    let (stored, now) = (store::all(&mut db.read()).await?, db.clock().now());
    let mut listed = Vec::new();
    for keys in stored.chunk_by(|one, next| one.purpose == next.purpose) {
        let signer = store::signer_among(keys.iter().map(|key| key.term), now);
        listed.extend(keys.iter().enumerate().map(|(index, Stored { id, purpose, term, .. })| {
            let state = match term.published_until {
                _ if term.is_leaked() => KeyState::Leaked,
                _ if !term.is_published(now) => KeyState::Retired,
                Some(published_until) if index < signer => KeyState::Retiring { published_until },
                _ if index > signer => KeyState::Upcoming { signs_from: term.signs_from },
                _ => KeyState::Signing,
            };
            KeyInfo { purpose: purpose.clone(), id: id.clone(), state }
        }));
    }
    Ok(listed)
}

/// Replaces the key for one purpose, or with `None` for each, with no request refused.
/// Returns the new keys.
pub async fn rotate_keys(db: &Db, master: &MasterKey, which: Option<&str>) -> Result<Vec<KeyInfo>> {
    let mut tx = db.write().await?;
    let mut added = Vec::new();
    for Stored { purpose, term, .. } in newest(&store::lock_all(&mut tx, master).await?, which)? {
        let signs_from = (tx.now() + LEAD).max(term.signs_from + Duration::from_millis(1));
        tx.execute(
            "UPDATE signing_keys SET published_until = $2
             WHERE purpose = $1 AND published_until IS NULL",
            &[purpose, &(signs_from + MAX_ACCESS_LIFETIME + MARGIN)],
        )
        .await?;
        let id = store::add(&mut tx, master, purpose, signs_from).await?;
        let state = KeyState::Upcoming { signs_from };
        added.push(KeyInfo { purpose: purpose.clone(), id, state });
    }
    tx.commit().await?;
    Ok(added)
}

/// For a leak: as [`rotate_keys`], but the old keys stop counting at once, with all they signed.
pub async fn rotate_keys_immediately(
    db: &Db,
    master: &MasterKey,
    which: Option<&str>,
) -> Result<Vec<KeyInfo>> {
    let (mut tx, now) = (db.write().await?, db.clock().now());
    let mut added = Vec::new();
    for Stored { purpose, .. } in newest(&store::lock_all(&mut tx, master).await?, which)? {
        let void = "UPDATE signing_keys SET published_until = $2 WHERE purpose = $1";
        tx.execute(void, &[purpose, &store::LEAKED]).await?;
        let id = store::add(&mut tx, master, purpose, now).await?;
        added.push(KeyInfo { purpose: purpose.clone(), id, state: KeyState::Signing });
    }
    tx.commit().await?;
    Ok(added)
}

/// Seals every key under `new`, and counts them. Running nodes go on with the keys that they hold,
/// but must be restarted with `new` before the next rotation.
pub async fn change_master_key(db: &Db, old: &MasterKey, new: &MasterKey) -> Result<usize> {
    let mut tx = db.write().await?;
    let stored = store::lock_all(&mut tx, old).await?;
    for Stored { id, purpose, sealed, .. } in &stored {
        let key = old.unseal_key(sealed, purpose).ok_or(Error::WrongMasterKey)?;
        let reseal = "UPDATE signing_keys SET sealed = $2 WHERE id = $1";
        tx.execute(reseal, &[id, &new.seal_key(&key, purpose)?]).await?;
    }
    super::sealing::move_to(&mut tx, old, new).await?;
    tx.commit().await?;
    Ok(stored.len())
}

/// The public JWK of each key that `purpose` ever had: those that count, and those that leaked.
pub async fn past_and_present_keys(
    db: &Db,
    master: &MasterKey,
    purpose: &str,
) -> Result<(Vec<Value>, Vec<Value>)> {
    let (mut trusted, mut leaked) = (Vec::new(), Vec::new());
    for key in store::all(&mut db.read()).await?.iter().filter(|key| key.purpose == purpose) {
        let jwk =
            master.unseal_key(&key.sealed, purpose).ok_or(Error::WrongMasterKey)?.public_jwk();
        if key.term.is_leaked() { &mut leaked } else { &mut trusted }.push(jwk);
    }
    Ok((trusted, leaked))
}

/// The newest key of each chosen purpose.
fn newest<'a>(stored: &'a [Stored], which: Option<&str>) -> Result<Vec<&'a Stored>> {
    let each = stored.chunk_by(|one, next| one.purpose == next.purpose).filter_map(<[_]>::last);
    let chosen: Vec<_> = each.filter(|key| which.is_none_or(|name| name == key.purpose)).collect();
    match which {
        Some(purpose) if chosen.is_empty() => Err(Error::NoSuchKeys(purpose.to_owned())),
        _ => Ok(chosen),
    }
}
