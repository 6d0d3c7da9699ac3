//! The rows of instances, and the totals that ledgers have reported for them.
//!
//! Ending reads only outlines, since it holds locks and an agent can make thousands of large tasks.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use sayso_db::{FromRow, Json, Row, Rows, Sql, Tx};
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::AccessClaims;
use sayso_protocol::usage::Usage;
use serde_json::Value;

use crate::model::error::{Error, Result};
use crate::model::instance::{Lineage, Outline, StoredInstance, WorkHead};
use crate::model::party::Party;
use crate::store;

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

impl FromRow for StoredInstance {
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

pub async fn insert(tx: &mut Tx, record: &StoredInstance, type_id: &str) -> Result<()> {
    tx.defer(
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
    )?;
    if record.parent_id.is_none() {
        store::wake(tx, &Party::Person(record.principal.clone()));
        wake_other_approver(tx, &record.outline());
    }
    for place in &record.places {
        let insert = "INSERT INTO instance_references (reference, resource, instance_id)
                      VALUES ($1, $2, $3)";
        tx.defer(insert, &[&place.reference, &place.resource, &record.id])?;
    }
    Ok(())
}

/// Counts one more instance below a work. False if it has `limit` already.
pub async fn count_derived(tx: &mut Tx, work_id: &str, limit: u32) -> Result<bool> {
    let count = "UPDATE instances SET derived = derived + 1 WHERE id = $1 AND derived < $2";
    Ok(tx.execute(count, &[&work_id, &i64::from(limit)]).await? == 1)
}

/// An instance and all above it, its work first.
pub async fn with_ancestors(sql: &mut Sql, id: &str) -> Result<Vec<StoredInstance>> {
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
pub async fn works_named(sql: &mut Sql, name: &str) -> Result<Vec<StoredInstance>> {
    let query = select!("WHERE parent_id IS NULL AND (id = $1 OR evidence_ref = $1) ORDER BY id");
    Ok(sql.all(query, &[&name]).await?)
}

/// The newest first.
pub async fn below(sql: &mut Sql, work_id: &str, most: usize) -> Result<Vec<StoredInstance>> {
    let query = select!(
        "WHERE work_id = $1 AND parent_id IS NOT NULL ORDER BY created_at DESC, id DESC LIMIT $2"
    );
    Ok(sql.all(query, &[&work_id, &i64::try_from(most).unwrap_or(i64::MAX)]).await?)
}

/// The newest first.
pub async fn works(sql: &mut Sql, with_ended: bool) -> Result<Vec<StoredInstance>> {
    let query = select!(
        "WHERE parent_id IS NULL AND ($2 = CAST(1 AS BIGINT) OR (ended_at IS NULL AND expires_at > $1))
         ORDER BY created_at DESC, id"
    );
    Ok(sql.all(query, &[&sql.now(), &with_ended]).await?)
}

/// A person's own, and those that they approved for others. The newest first, below `before`.
pub async fn open_works_for(
    sql: &mut Sql,
    sub: &str,
    client_id: Option<&str>,
    before: (Timestamp, &str),
    most: usize,
) -> Result<Vec<StoredInstance>> {
    let (now, mut works) = (sql.now(), Vec::new());
    // Apart, so that each follows its index.
    for whose in
        ["principal = $2", "approver = 'person:' || $2 AND approver <> 'person:' || principal"]
    {
        let query = format!(
            "{} {whose} AND parent_id IS NULL AND ended_at IS NULL AND expires_at > $1
            AND (created_at, id) < ($3, $4) AND client_id = COALESCE($5, client_id)
            ORDER BY created_at DESC, id DESC LIMIT $6",
            select!("WHERE")
        );
        works.extend(
            sql.all::<StoredInstance>(
                &query,
                &[&now, &sub, &before.0, &before.1, &client_id, &(most as i64)],
            )
            .await?,
        );
    }
    works.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
    works.truncate(most);
    Ok(works)
}

const LAST_PLAN_END: &str = "SELECT MAX(expires_at) FROM instances
    WHERE type = 'api_calls' AND parent_id IS NULL AND principal = $1 AND client_id = $2";

pub fn prefetch_plans(tx: &mut Tx, principal: &str, client_id: &str) -> Result<()> {
    Ok(tx.prefetch(LAST_PLAN_END, &[&principal, &client_id])?)
}

/// One agent's plans that have not run out, and are active or were completed since then. The oldest first.
pub async fn plans(
    sql: &mut Sql,
    principal: &str,
    client_id: &str,
    since: Timestamp,
) -> Result<Vec<StoredInstance>> {
    // Most agents have none, and this query can be prefetched, as it needs no time.
    if sql.one::<Option<Timestamp>>(LAST_PLAN_END, &[&principal, &client_id]).await?
        <= Some(sql.now())
    {
        return Ok(Vec::new());
    }
    let query = select!(
        "WHERE type = 'api_calls' AND parent_id IS NULL AND principal = $2 AND client_id = $3
             AND expires_at > $1 AND (ended_at IS NULL OR (end_reason IN ('completed', 'withdrawn') AND ended_at > $4))
         ORDER BY created_at, id"
    );
    Ok(sql.all(query, &[&sql.now(), &principal, &client_id, &since]).await?)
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

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Lineage>> {
    // The id may be an agent's own invention, and PostgreSQL fails on a NUL.
    if id.contains('\0') {
        return Ok(None);
    }
    let mut above = with_ancestors(sql, id).await?;
    Ok(above.pop().map(|own| Lineage { above, own }))
}

/// Leaves out those whose records have been pruned. `None` if that is every one of them.
pub async fn all(sql: &mut Sql, ids: &[String]) -> Result<Option<Vec<Lineage>>> {
    let mut lineages = Vec::new();
    for id in ids {
        lineages.extend(find(sql, id).await?);
    }
    Ok((lineages.is_empty() == ids.is_empty()).then_some(lineages))
}

/// The instance that `resource` knows by `reference`.
pub async fn at(sql: &mut Sql, reference: &str, resource: &Identifier) -> Result<Option<Lineage>> {
    match id_of(sql, reference, resource).await? {
        Some(id) => find(sql, &id).await,
        None => Ok(None),
    }
}

/// The works that `resource` knows by these references, or above the instances that it does.
pub async fn works_at(
    tx: &mut Tx,
    references: BTreeSet<String>,
    resource: &Identifier,
) -> Result<HashMap<String, WorkHead>> {
    let query = "SELECT reference, work.id, work.principal, work.expires_at
                 FROM instance_references JOIN instances AS own ON own.id = instance_id
                     JOIN instances AS work ON work.id = own.work_id {and rows}
                 WHERE reference = $1 AND resource = $2";
    let mut rows = Rows::default();
    references.iter().try_for_each(|it| rows.push(&[it, resource]))?;
    let head = |(reference, id, principal, expires_at)| {
        (reference, WorkHead { id, principal, expires_at })
    };
    Ok(tx.for_each(query, &rows).await?.into_iter().map(head).collect())
}

/// The instances in a token that this server signed.
pub async fn of_token(sql: &mut Sql, claims: &AccessClaims) -> Result<Vec<Lineage>> {
    let mut lineages = Vec::new();
    for claim in &claims.lineages {
        let named = claim.refs.last().zip(audience(claims));
        let (reference, resource) = named.ok_or_else(missing)?;
        lineages.push(at(sql, reference, &resource).await?.ok_or_else(missing)?);
    }
    Ok(lineages)
}

fn missing() -> Error {
    Error::internal("an instance is missing from the database")
}

pub fn wake_other_approver(tx: &mut Tx, outline: &Outline) {
    if outline.parent_id.is_none() && !outline.approver.is_person(&outline.principal) {
        store::wake(tx, &outline.approver);
    }
}

/// Those that have not themselves ended, though something above them may have.
macro_rules! open {
    ($($condition:expr),+) => {
        concat!(
            "SELECT id, parent_id, client_id, sub, principal, approver, evidence_ref, places
             FROM instances AS own WHERE ",
            $($condition),+,
            " AND ended_at IS NULL AND expires_at > $1 ORDER BY id"
        )
    };
}

/// A work, or the copy that a delegate was handed. The rest of what a client holds is below these.
macro_rules! is_topmost {
    () => {
        " AND (parent_id IS NULL
             OR client_id <> (SELECT client_id FROM instances WHERE id = own.parent_id))"
    };
}

impl FromRow for Outline {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, parent_id, client_id, sub) = row.take()?;
        let (principal, approver, evidence_ref, Json(places)) = row.take()?;
        Ok(Self { id, parent_id, client_id, sub, principal, approver, evidence_ref, places })
    }
}

pub async fn all_open_works(sql: &mut Sql) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("parent_id IS NULL"), &[&sql.now()]).await?)
}

pub async fn open_works_of(sql: &mut Sql, principal: &str) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("parent_id IS NULL AND principal = $2"), &[&sql.now(), &principal]).await?)
}

pub async fn open_works_from(sql: &mut Sql, approval_id: &str) -> Result<Vec<Outline>> {
    let query = open!("parent_id IS NULL AND evidence_ref = $2");
    Ok(sql.all(query, &[&sql.now(), &approval_id]).await?)
}

pub async fn topmost_held_by(sql: &mut Sql, client_id: &str) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("client_id = $2", is_topmost!()), &[&sql.now(), &client_id]).await?)
}

/// In one person's name.
pub async fn topmost_for(sql: &mut Sql, principal: &str) -> Result<Vec<Outline>> {
    let query = open!(
        "work_id IN (
             SELECT id FROM instances
             WHERE parent_id IS NULL AND principal = $2 AND ended_at IS NULL AND expires_at > $1
         )",
        is_topmost!()
    );
    Ok(sql.all(query, &[&sql.now(), &principal]).await?)
}

/// The one resource that a token of this server is for.
pub fn audience(claims: &AccessClaims) -> Option<Identifier> {
    claims.aud.values().first()?.parse().ok()
}

/// False if it had ended already.
pub async fn end(tx: &mut Tx, id: &str, reason: EndReason) -> Result<bool> {
    let end = "UPDATE instances SET ended_at = $2, end_reason = $3
               WHERE id = $1 AND ended_at IS NULL AND expires_at > $2";
    let now = tx.now();
    let is_first = tx.execute(end, &[&id, &now, &reason.to_string()]).await? == 1;
    if is_first {
        store::activity::cancel(tx, id).await?;
    }
    Ok(is_first)
}

/// No two may be of the same total.
pub async fn report(tx: &mut Tx, resource: &Identifier, reports: &[Usage]) -> Result<()> {
    let upsert = "INSERT INTO reported_totals (reference, field, spent, version, instance_id)
                  SELECT reference, $3, $4, $5, instance_id FROM instance_references {and rows}
                  WHERE reference = $1 AND resource = $2
                  ON CONFLICT (reference, field) DO UPDATE
                      SET spent = excluded.spent, version = excluded.version
                      WHERE reported_totals.version < excluded.version";
    let mut rows = Rows::default();
    for Usage { reference, field, spent, version, .. } in reports {
        rows.push(&[reference, resource, field, spent, version])?;
    }
    Ok(tx.defer_each(upsert, &rows)?)
}

pub async fn spent(sql: &mut Sql, reference: Option<&String>, field: &str) -> Result<i64> {
    let query = "SELECT spent FROM reported_totals WHERE reference = $1 AND field = $2";
    Ok(sql.optional(query, &[&reference, &field]).await?.unwrap_or(0))
}

pub async fn reported(
    sql: &mut Sql,
    resource: &Identifier,
    references: &[String],
) -> Result<Vec<Usage>> {
    let query = "SELECT reference, field, spent, version FROM reported_totals
                 WHERE reference = $1
                     AND EXISTS (SELECT 1 FROM instance_references WHERE reference = $1 AND resource = $2)";
    let mut totals = Vec::new();
    for reference in references.iter().filter(|it| !it.contains('\0')) {
        let rows = sql.all(query, &[reference, resource]).await?.into_iter();
        totals.extend(rows.map(|(reference, field, spent, version)| {
            Usage::new(reference, field, spent, version)
        }));
    }
    Ok(totals)
}
