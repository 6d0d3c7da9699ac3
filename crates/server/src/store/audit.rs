//! The audit log. An entry is written in the transaction of the thing that it records.

use jiff::Timestamp;
use sayso_db::{Db, FromRow, Json, Row, Sql, Tx};

use super::{clients, people};
use crate::model::audit::{Entry, EntryKind, Filter, Noun};
use crate::model::error::{AdminError, Result};
use crate::model::guardrail::StoredGuardrail;
use crate::model::party::Party;
use crate::store;

pub fn record(tx: &mut Tx, entry: Entry) -> Result<()> {
    let time = if entry.evidence.is_some() { entry.time } else { tx.now() };
    if let Some(sub) = entry.principal.as_ref().filter(|_| entry.event.0 != Noun::Task) {
        store::wake(tx, &Party::Person(sub.clone()));
    }
    tx.defer(
        "INSERT INTO audit (id, created_at, kind, event, actor, principal, client_id, subject,
             summary, evidence, detail)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        &[
            &entry.id,
            &time,
            &entry.kind.as_str(),
            &String::from(entry.event),
            &entry.actor.to_string(),
            &entry.principal,
            &entry.client_id,
            &entry.subject,
            &entry.summary,
            &entry.evidence,
            &entry.detail.as_ref().map(Json),
        ],
    )?;
    Ok(())
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, created_at, kind, event, actor, principal, client_id, subject, summary,
                 evidence, detail
             FROM audit WHERE ",
            $rest
        )
    };
}

impl FromRow for Entry {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self {
            id: row.take()?,
            time: row.take()?,
            kind: row.take_variant()?,
            event: row.take::<String>()?.try_into().map_err(sayso_db::Error::Corrupt)?,
            actor: row.take()?,
            principal: row.take()?,
            client_id: row.take()?,
            subject: row.take()?,
            summary: row.take()?,
            evidence: row.take()?,
            detail: row.take::<Option<Json<_>>>()?.map(|Json(it)| it),
        })
    }
}

/// The id of the client with this id or name. One that was removed is known by its id alone.
pub async fn audited_client(db: &Db, given: &str) -> Result<String, AdminError> {
    let clients = clients::list_clients(db).await?;
    let query = "SELECT id FROM audit WHERE client_id = $1 LIMIT 1";
    if clients.iter().any(|client| client.id == given)
        || db.read().optional::<String>(query, &[&given]).await?.is_some()
    {
        return Ok(given.to_owned());
    }
    let named = clients.iter().filter(|client| client.label() == given);
    let problem = match named.map(|client| client.id.as_str()).collect::<Vec<_>>().as_slice() {
        [only] => return Ok((*only).to_owned()),
        [] => format!("no client has the id or name `{given}`; see `sayso client list`"),
        ids => format!("several clients are named `{given}`; give one id: {}", ids.join(", ")),
    };
    Err(AdminError::Refused(problem))
}

/// The next page of matches, oldest first. Empty once there are no more.
pub async fn search_audit(
    db: &Db,
    filter: &Filter,
    after: Option<&Entry>,
) -> Result<Vec<Entry>, AdminError> {
    let mut sql = db.read();
    let sub = match &filter.user {
        Some(username) => Some(people::require_named(&mut sql, username).await?.sub),
        None => None,
    };
    let since = (filter.since.unwrap_or_default(), "");
    let (time, id) = after.map_or(since, |last| (last.time, &last.id));
    let until = &filter.until.unwrap_or(Timestamp::MAX);
    let query = select!(
        "(created_at, id) > ($1, $2) AND created_at < $3
         AND kind = COALESCE($4, kind) AND event = COALESCE($5, event)
         AND (CAST($6 AS TEXT) IS NULL OR principal = $6 OR actor = 'person:' || $6)
         AND (CAST($7 AS TEXT) IS NULL OR client_id = $7)
         AND (CAST($8 AS TEXT) IS NULL OR id = $8 OR subject = $8)
         ORDER BY created_at, id LIMIT 500"
    );
    let (kind, Filter { event, client_id, .. }) = (filter.kind.map(EntryKind::as_str), filter);
    Ok(sql.all(query, &[&time, &id, until, &kind, event, &sub, client_id, &filter.id]).await?)
}

/// What concerns a person and what they decided for others, newest first, below `before`.
pub async fn for_person(
    sql: &mut Sql,
    sub: &str,
    before: (Timestamp, &str),
    most: i64,
) -> Result<Vec<Entry>> {
    let query = select!(
        "(created_at, id) < ($2, $3) AND event NOT LIKE 'task.%' AND (principal = $1 OR (
             actor = 'person:' || $1 AND actor LIKE 'person:%' AND actor <> 'person:' || principal
         ))
         ORDER BY created_at DESC, id DESC LIMIT $4"
    );
    Ok(sql.all(query, &[&sub, &before.0, &before.1, &most]).await?)
}

/// `entry`, with the words on which the request `evidence_ref` was decided.
pub async fn quoting(sql: &mut Sql, entry: Entry, evidence_ref: &str) -> Result<Entry> {
    let query = "SELECT summary, detail FROM audit WHERE id = $1";
    let found: Option<(_, Option<Json<_>>)> = sql.optional(query, &[&evidence_ref]).await?;
    let (summary, detail) = found.unwrap_or_default();
    Ok(Entry { summary, detail: entry.detail.or(detail.map(|Json(it)| it)), ..entry })
}

/// As the audit log gave it when the guardrail was added.
pub async fn guardrail_words(sql: &mut Sql, standing: &StoredGuardrail) -> Result<String> {
    let query = "SELECT summary FROM audit
                 WHERE created_at >= $2 AND subject = $1 AND event = 'guardrail.added' LIMIT 1";
    Ok(sql.optional(query, &[&standing.id, &standing.created_at]).await?.unwrap_or_default())
}
