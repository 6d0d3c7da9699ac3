//! The rows of instances.

use sayso_db::{FromRow, Json, Row, Sql, Tx};
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;
use serde_json::Value;

use super::Record;
use crate::error::Result;
use crate::pages;
use crate::party::Party;

macro_rules! select {
    ($rest:literal) => {
        select!("", $rest)
    };
    ($with:literal, $rest:literal) => {
        concat!(
            $with,
            " SELECT id, work_id, parent_id, client_id, sub, principal, approver, evidence_ref,
                  content, places, created_at, expires_at, end_reason
              FROM instances ",
            $rest
        )
    };
}

impl FromRow for Record {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self {
            id: row.take()?,
            work_id: row.take()?,
            parent_id: row.take()?,
            client_id: row.take()?,
            sub: row.take()?,
            principal: row.take()?,
            approver: row.take()?,
            evidence_ref: row.take()?,
            content: row.take::<Json<_>>()?.0,
            places: row.take::<Json<_>>()?.0,
            created_at: row.take()?,
            expires_at: row.take()?,
            end_reason: row.take_variant()?,
        })
    }
}

pub async fn insert(tx: &mut Tx, record: &Record, type_id: &str) -> Result<()> {
    tx.execute(
        "INSERT INTO instances (id, work_id, parent_id, client_id, sub, principal, approver,
             evidence_ref, type, content, places, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
        &[
            &record.id,
            &record.work_id,
            &record.parent_id,
            &record.client_id,
            &record.sub,
            &record.principal,
            &record.approver.to_string(),
            &record.evidence_ref,
            &type_id,
            &Json(&record.content),
            &Json(&record.places),
            &record.created_at,
            &record.expires_at,
        ],
    )
    .await?;
    if record.parent_id.is_none() {
        pages::wake(tx, &Party::Person(record.principal.clone()));
        record.outline().wake_other_approver(tx);
    }
    for place in &record.places {
        let insert = "INSERT INTO instance_references (reference, resource, instance_id)
                      VALUES ($1, $2, $3)";
        tx.execute(insert, &[&place.reference, &place.resource, &record.id]).await?;
    }
    Ok(())
}

/// Counts one more instance below a work. False if it has `limit` already.
pub async fn count_derived(tx: &mut Tx, work_id: &str, limit: u32) -> Result<bool> {
    let count = "UPDATE instances SET derived = derived + 1 WHERE id = $1 AND derived < $2";
    Ok(tx.execute(count, &[&work_id, &i64::from(limit)]).await? == 1)
}

/// An instance and all above it, its work first.
pub async fn with_ancestors(sql: &mut Sql, id: &str) -> Result<Vec<Record>> {
    let query = select!(
        "WITH RECURSIVE line (link, above, height) AS (
             SELECT id, parent_id, 0 FROM instances WHERE id = $1
             UNION ALL
             SELECT id, parent_id, height + 1 FROM line JOIN instances ON id = above
         )",
        "JOIN line ON id = link ORDER BY height DESC"
    );
    Ok(sql.all(query, &[&id]).await?)
}

pub async fn id_of(sql: &mut Sql, reference: &str, at: &Identifier) -> Result<Option<String>> {
    let query =
        "SELECT instance_id FROM instance_references WHERE reference = $1 AND resource = $2";
    Ok(sql.optional(query, &[&reference, at]).await?)
}

/// The work with this id, or the works that came from this approval.
pub async fn works_named(sql: &mut Sql, name: &str) -> Result<Vec<Record>> {
    let query = select!("WHERE parent_id IS NULL AND (id = $1 OR evidence_ref = $1) ORDER BY id");
    Ok(sql.all(query, &[&name]).await?)
}

/// The newest first.
pub async fn below(sql: &mut Sql, work_id: &str, most: usize) -> Result<Vec<Record>> {
    let query = select!(
        "WHERE work_id = $1 AND parent_id IS NOT NULL ORDER BY created_at DESC, id DESC LIMIT $2"
    );
    Ok(sql.all(query, &[&work_id, &i64::try_from(most).unwrap_or(i64::MAX)]).await?)
}

/// The newest first.
pub async fn works(sql: &mut Sql, with_ended: bool) -> Result<Vec<Record>> {
    let query = select!(
        "WHERE parent_id IS NULL AND ($2 = CAST(1 AS BIGINT) OR (ended_at IS NULL AND expires_at > $1))
         ORDER BY created_at DESC, id"
    );
    Ok(sql.all(query, &[&sql.now(), &with_ended]).await?)
}

/// A person's own, and those that they approved for others. The newest first.
pub async fn open_works_for(sql: &mut Sql, sub: &str) -> Result<Vec<Record>> {
    let query = select!(
        "WHERE parent_id IS NULL AND (principal = $2 OR approver = 'person:' || $2)
             AND ended_at IS NULL AND expires_at > $1
         ORDER BY created_at DESC, id"
    );
    Ok(sql.all(query, &[&sql.now(), &sub]).await?)
}

/// How the first of an approval's works ended. `None` if it made none, or while any is active.
pub async fn ending_of_all_from(sql: &mut Sql, approval_id: &str) -> Result<Option<EndReason>> {
    let works = works_named(sql, approval_id).await?;
    let endings: Option<Vec<_>> = works.iter().map(|work| work.ending(sql.now())).collect();
    Ok(endings.and_then(|endings| endings.first().copied()))
}

/// An instance's bounds, if it is of this type.
pub async fn content(sql: &mut Sql, id: &str, type_id: &str) -> Result<Option<Value>> {
    let query = "SELECT content FROM instances WHERE id = $1 AND type = $2";
    Ok(sql.optional(query, &[&id, &type_id]).await?.map(|Json(content)| content))
}
