//! Passkeys and invitations. Each change to a passkey is recorded as its person's own.

use jiff::Timestamp;
use sayso_db::{FromRow, Json, Row, Sql, Tx};
use sayso_protocol::secret;

use super::{audit, people};
use crate::model::audit::{Entry, EntryDetail, Noun, Verb};
use crate::model::error::Result;
use crate::model::party::Party;
use crate::model::person::{self, NewPasskey, Person, StoredPasskey};
use crate::model::session::{Checked, LoginRefusal};

impl FromRow for StoredPasskey {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, name, Json(key)) = row.take()?;
        Ok(Self { id, name, key, created_at: row.take()?, used_at: row.take()? })
    }
}

pub async fn passkeys_of(sql: &mut Sql, sub: &str) -> Result<Vec<StoredPasskey>> {
    let query = "SELECT id, name, credential, created_at, used_at FROM passkeys
                 WHERE sub = $1 ORDER BY created_at, id";
    Ok(sql.all(query, &[&sub]).await?)
}

/// A passkey with its owner's `sub` and epoch, unless they are disabled.
pub async fn passkey(tx: &mut Tx, id: &str) -> Result<Option<(String, i64, StoredPasskey)>> {
    let query = "SELECT sub, epoch, id, name, credential, passkeys.created_at, used_at
                 FROM passkeys JOIN people USING (sub) WHERE id = $1 AND disabled_at IS NULL";
    Ok(tx.optional(query, &[&id]).await?)
}

pub async fn mark_used(tx: &mut Tx, passkey: &StoredPasskey) -> Result<()> {
    let (update, now) =
        ("UPDATE passkeys SET credential = $2, used_at = $3 WHERE id = $1", tx.now());
    Ok(tx.execute(update, &[&passkey.id, &Json(&passkey.key), &now]).await.map(drop)?)
}

/// The caller has locked the person.
pub async fn add_passkey(tx: &mut Tx, sub: &str, new: NewPasskey) -> Checked<()> {
    if let Err(full) =
        person::room_for_passkey(people::credentials(tx, sub).await?.passkeys as usize)
    {
        return Ok(Err(full));
    }
    let (id, now) = (secret::hash(new.key.cred_id()), tx.now());
    let insert = "INSERT INTO passkeys (id, sub, name, credential, created_at)
                  VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    let is_new = tx.execute(insert, &[&id, &sub, &new.name, &Json(&new.key), &now]).await? == 1;
    if !is_new {
        return Ok(Err(LoginRefusal::invalid("That passkey is already in use here.")));
    }
    changed(tx, Verb::Added, sub, Some(new.name)).await
}

pub async fn rename_passkey(tx: &mut Tx, sub: &str, id: &str, name: &str) -> Checked<()> {
    let rename = "UPDATE passkeys SET name = $3 WHERE id = $1 AND sub = $2 RETURNING name";
    let name = tx.optional(rename, &[&id, &sub, &name]).await?;
    changed(tx, Verb::Renamed, sub, name).await
}

pub async fn remove_passkey(tx: &mut Tx, sub: &str, id: &str) -> Checked<()> {
    let remove = "DELETE FROM passkeys WHERE id = $1 AND sub = $2 RETURNING name";
    let name = tx.optional(remove, &[&id, &sub]).await?;
    changed(tx, Verb::Removed, sub, name).await
}

async fn changed(tx: &mut Tx, verb: Verb, sub: &str, name: Option<String>) -> Checked<()> {
    let Some(name) = name else {
        return Ok(Err(LoginRefusal::invalid("You have no such passkey.")));
    };
    let entry = Entry::new(Noun::Passkey, verb, &Party::Person(sub.to_owned()), sub);
    audit::record(tx, entry.about(Some(sub), None).with(EntryDetail::Passkey(name))).map(Ok)
}

pub async fn remove_passkeys(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM passkeys WHERE sub = $1", &[&sub]).await.map(drop)?)
}

/// Replaces any earlier invitation.
pub async fn invite(tx: &mut Tx, sub: &str, token: &str, expires_at: Timestamp) -> Result<()> {
    let insert = "INSERT INTO invitations (sub, token_hash, expires_at) VALUES ($1, $2, $3)
                  ON CONFLICT (sub) DO UPDATE SET token_hash = $2, expires_at = $3";
    Ok(tx.execute(insert, &[&sub, &secret::hash(token), &expires_at]).await.map(drop)?)
}

pub async fn invited(sql: &mut Sql, token: &str) -> Result<Option<Person>> {
    let query = "SELECT sub FROM invitations JOIN people USING (sub)
                 WHERE token_hash = $1 AND expires_at > $2 AND disabled_at IS NULL";
    match sql.optional::<String>(query, &[&secret::hash(token), &sql.now()]).await? {
        Some(sub) => people::get(sql, &sub).await.map(Some),
        None => Ok(None),
    }
}

pub async fn invited_until(sql: &mut Sql, sub: &str) -> Result<Option<Timestamp>> {
    let query = "SELECT expires_at FROM invitations WHERE sub = $1 AND expires_at > $2";
    Ok(sql.optional(query, &[&sub, &sql.now()]).await?)
}

pub async fn use_invitation(tx: &mut Tx, token: &str) -> Result<bool> {
    let delete = "DELETE FROM invitations WHERE token_hash = $1";
    Ok(tx.execute(delete, &[&secret::hash(token)]).await? == 1)
}

pub async fn withdraw_invitation(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM invitations WHERE sub = $1", &[&sub]).await.map(drop)?)
}
