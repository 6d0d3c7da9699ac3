//! The rows of guardrails.

use sayso_db::{FromRow, Json, Row, Sql, Tx};

use crate::model::error::Result;
use crate::model::guardrail::{NewGuardrail, Reach, StoredGuardrail};

macro_rules! in_effect {
    ($condition:literal) => {
        concat!(
            "SELECT id, client_id, sub, proposer, content, created_at FROM guardrails
             WHERE ended_at IS NULL AND (expires_at IS NULL OR expires_at > $1) ",
            $condition,
            " ORDER BY created_at, id"
        )
    };
}

impl FromRow for StoredGuardrail {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let id = row.take()?;
        let applies_to = match row.take()? {
            (Some(client_id), _) => Reach::Client(client_id),
            (None, Some(sub)) => Reach::Person(sub),
            (None, None) => Reach::Everyone,
        };
        let (proposer, Json(guardrail), created_at) = row.take()?;
        Ok(Self { id, applies_to, proposer, guardrail, created_at })
    }
}

/// The administrative guardrails of a type, and those on this client and this person.
pub async fn in_effect(
    sql: &mut Sql,
    type_id: &str,
    client_id: Option<&str>,
    sub: Option<&str>,
) -> Result<Vec<StoredGuardrail>> {
    let query = in_effect!(
        "AND type = $2 AND (client_id IS NULL OR client_id = $3) AND COALESCE(sub, '') IN ('', $4)"
    );
    Ok(sql.all(query, &[&sql.now(), &type_id, &client_id, &sub]).await?)
}

pub async fn all(sql: &mut Sql) -> Result<Vec<StoredGuardrail>> {
    Ok(sql.all(in_effect!(""), &[&sql.now()]).await?)
}

pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<StoredGuardrail>> {
    Ok(sql.all(in_effect!("AND COALESCE(sub, '') = $2"), &[&sql.now(), &sub]).await?)
}

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<StoredGuardrail>> {
    Ok(sql.optional(in_effect!("AND id = $2"), &[&sql.now(), &id]).await?)
}

pub async fn insert(tx: &mut Tx, new: &NewGuardrail<'_>) -> Result<()> {
    let (sub, client_id) = new.reach.parties();
    let now = tx.now();
    tx.execute(
        "INSERT INTO guardrails (id, client_id, sub, proposer, approver, type, content, created_at,
             expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        &[
            &new.id,
            &client_id,
            &sub,
            &new.proposer,
            &new.approver.to_string(),
            &new.guardrail.schema_type().id(),
            &Json(new.guardrail.to_json()),
            &now,
            &new.guardrail.ends_at(),
        ],
    )
    .await?;
    Ok(())
}

/// Removes a ceiling, which ends nothing else. False if it was gone already.
pub async fn end(tx: &mut Tx, id: &str, superseded_by: Option<&str>) -> Result<bool> {
    let now = tx.now();
    let end = "UPDATE guardrails SET ended_at = $2, superseded_by = $3
               WHERE id = $1 AND ended_at IS NULL";
    Ok(tx.execute(end, &[&id, &now, &superseded_by]).await? == 1)
}

pub async fn set_ended(tx: &mut Tx, id: &str, instance_ids: &[&str]) -> Result<()> {
    Ok(tx
        .execute(
            "UPDATE guardrails SET ended_works = $2 WHERE id = $1",
            &[&id, &Json(instance_ids)],
        )
        .await
        .map(drop)?)
}

/// The ids of the instances that it ended when it took effect.
pub async fn ended_by(sql: &mut Sql, id: &str) -> Result<Vec<String>> {
    let query = "SELECT ended_works FROM guardrails WHERE id = $1 AND ended_works IS NOT NULL";
    Ok(sql.optional(query, &[&id]).await?.map(|Json(it)| it).unwrap_or_default())
}
