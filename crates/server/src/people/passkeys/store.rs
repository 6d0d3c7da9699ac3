//! The passkeys that people have. Each change is recorded as their own.

use jiff::Timestamp;
use sayso_db::{FromRow, Json, Row, Sql, Tx};
use sayso_protocol::{secret, text};
use webauthn_rs::prelude::Passkey;

use crate::error::Result;
use crate::params::Params;
use crate::party::Party;
use crate::people::record;
use crate::people::ways::{Checked, Credentials, Refusal};

const MAX_PASSKEYS: usize = 20;
const MAX_NAME_CHARS: usize = 60;

pub(in crate::people) struct NewPasskey {
    pub name: String,
    pub key: Passkey,
}

pub(in crate::people) struct StoredPasskey {
    /// The hash of the credential's id.
    pub id: String,
    pub name: String,
    pub key: Passkey,
    pub created_at: Timestamp,
    pub used_at: Option<Timestamp>,
}

impl FromRow for StoredPasskey {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, name, Json(key)) = row.take()?;
        Ok(Self { id, name, key, created_at: row.take()?, used_at: row.take()? })
    }
}

pub(in crate::people) fn name_in(form: &Params) -> Result<String, Refusal> {
    match text::plain(form.get("name").unwrap_or_default(), usize::MAX) {
        name if name.is_empty() => Ok("Passkey".to_owned()),
        name if name.chars().count() <= MAX_NAME_CHARS => Ok(name),
        _ => Err(Refusal::invalid(format!("A name has at most {MAX_NAME_CHARS} characters."))),
    }
}

pub(super) fn room(held: usize) -> Result<(), Refusal> {
    let full = || Refusal::invalid(format!("You have {MAX_PASSKEYS} passkeys. Remove one first."));
    (held < MAX_PASSKEYS).then_some(()).ok_or_else(full)
}

pub(in crate::people) async fn of(sql: &mut Sql, sub: &str) -> Result<Vec<StoredPasskey>> {
    let query = "SELECT id, name, credential, created_at, used_at FROM passkeys
                 WHERE sub = $1 ORDER BY created_at, id";
    Ok(sql.all(query, &[&sub]).await?)
}

/// A passkey with its owner's `sub` and epoch, unless they are disabled. Its uses take turns, so
/// that each sees the signature counter of the last.
pub(super) async fn hold(
    tx: &mut Tx,
    credential_id: &[u8],
) -> Result<Option<(String, i64, StoredPasskey)>> {
    let id = secret::hash(credential_id);
    tx.lock(&id).await?;
    let query = "SELECT sub, epoch, id, name, credential, passkeys.created_at, used_at
                 FROM passkeys JOIN people USING (sub) WHERE id = $1 AND disabled_at IS NULL";
    Ok(tx.optional(query, &[&id]).await?)
}

pub(super) async fn used(tx: &mut Tx, passkey: &StoredPasskey) -> Result<()> {
    let (update, now) =
        ("UPDATE passkeys SET credential = $2, used_at = $3 WHERE id = $1", tx.now());
    Ok(tx.execute(update, &[&passkey.id, &Json(&passkey.key), &now]).await.map(drop)?)
}

/// The transaction holds the account.
pub(in crate::people) async fn add(tx: &mut Tx, sub: &str, new: NewPasskey) -> Checked<()> {
    if let Err(full) = room(Credentials::of(tx, sub).await?.passkeys as usize) {
        return Ok(Err(full));
    }
    let (id, now) = (secret::hash(new.key.cred_id()), tx.now());
    let insert = "INSERT INTO passkeys (id, sub, name, credential, created_at)
                  VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    let is_new = tx.execute(insert, &[&id, &sub, &new.name, &Json(&new.key), &now]).await? == 1;
    if !is_new {
        return Ok(Err(Refusal::invalid("That passkey is already in use here.")));
    }
    changed(tx, "passkey.added", sub, Some(new.name)).await
}

pub(in crate::people) async fn rename(tx: &mut Tx, sub: &str, id: &str, name: &str) -> Checked<()> {
    let rename = "UPDATE passkeys SET name = $3 WHERE id = $1 AND sub = $2 RETURNING name";
    let name = tx.optional(rename, &[&id, &sub, &name]).await?;
    changed(tx, "passkey.renamed", sub, name).await
}

pub(in crate::people) async fn remove(tx: &mut Tx, sub: &str, id: &str) -> Checked<()> {
    let remove = "DELETE FROM passkeys WHERE id = $1 AND sub = $2 RETURNING name";
    let name = tx.optional(remove, &[&id, &sub]).await?;
    changed(tx, "passkey.removed", sub, name).await
}

async fn changed(tx: &mut Tx, event: &str, sub: &str, name: Option<String>) -> Checked<()> {
    let Some(name) = name else { return Ok(Err(Refusal::invalid("You have no such passkey."))) };
    let summary = text::quoted(&name, MAX_NAME_CHARS);
    record(tx, event, &Party::Person(sub.to_owned()), sub, summary).await.map(Ok)
}
