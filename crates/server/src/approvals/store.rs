//! The rows of approvals, and each transition between their states.

use jiff::Timestamp;
use sayso_db::{Event, FromRow, Json, Row, Sql, Tx};
use sayso_protocol::secret;

use super::{Approval, Kind, State};
use crate::error::Result;

/// The topic on which each change of an approval is announced, under its id.
pub const TOPIC: &str = "approval";

macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT id, client_id, sub, approver, connection_id, resource, request, expires_at,
                 CASE WHEN state IN ('pending', 'approved') AND expires_at <= $1
                     THEN 'expired' ELSE state END
             FROM approvals WHERE ",
            $condition
        )
    };
}

impl FromRow for Approval {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self {
            id: row.take()?,
            client_id: row.take()?,
            sub: row.take()?,
            approver: row.take()?,
            connection_id: row.take()?,
            resource: row.take()?,
            request: row.take::<Json<_>>()?.0,
            expires_at: row.take()?,
            state: row.take_variant::<State>()?,
        })
    }
}

pub async fn by_id(sql: &mut Sql, id: &str) -> Result<Option<Approval>> {
    Ok(sql.optional(select!("id = $2"), &[&sql.now(), &id]).await?)
}

/// The approval that `handle` redeems, if it was issued to this client.
pub async fn by_handle(sql: &mut Sql, handle: &str, client_id: &str) -> Result<Option<Approval>> {
    let query = select!("handle_hash = $2 AND client_id = $3");
    Ok(sql.optional(query, &[&sql.now(), &secret::hash(handle), &client_id]).await?)
}

/// What agents are waiting for this person to decide, the most urgent first.
pub async fn pending_for(sql: &mut Sql, approver: &str) -> Result<Vec<Approval>> {
    let query = select!(
        "approver = $2 AND state = 'pending' AND expires_at > $1 AND fingerprint IS NOT NULL
         ORDER BY expires_at"
    );
    Ok(sql.all(query, &[&sql.now(), &approver]).await?)
}

pub async fn insert(
    tx: &mut Tx,
    approval: &Approval,
    handle: Option<&str>,
    fingerprint: Option<&str>,
) -> Result<()> {
    let instance_id = match &approval.request.kind {
        Kind::Step(step) => step.instance_id.as_ref(),
        _ => None,
    };
    let now = tx.now();
    tx.execute(
        "INSERT INTO approvals (id, handle_hash, client_id, sub, approver, connection_id, resource,
             fingerprint, request, state, created_at, expires_at, instance_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'pending', $10, $11, $12)",
        &[
            &approval.id,
            &handle.map(secret::hash),
            &approval.client_id,
            &approval.sub,
            &approval.approver,
            &approval.connection_id,
            &approval.resource,
            &fingerprint,
            &Json(&approval.request),
            &now,
            &approval.expires_at,
            &instance_id,
        ],
    )
    .await?;
    Ok(())
}

/// False if it was no longer pending.
pub(super) async fn record_decision(tx: &mut Tx, id: &str, approved: bool) -> Result<bool> {
    let (state, now) = (if approved { "approved" } else { "denied" }, tx.now());
    let decide = "UPDATE approvals SET state = $2, decided_at = $3
                  WHERE id = $1 AND state = 'pending' AND expires_at > $3";
    transition(tx, id, decide, state, now).await
}

/// True for exactly one caller, and only while it is approved and has not expired.
pub async fn consume(tx: &mut Tx, id: &str) -> Result<bool> {
    let consume = "UPDATE approvals SET state = $2
                   WHERE id = $1 AND state = 'approved' AND expires_at > $3";
    transition(tx, id, consume, "consumed", tx.now()).await
}

async fn transition(tx: &mut Tx, id: &str, update: &str, to: &str, now: Timestamp) -> Result<bool> {
    let moved = tx.execute(update, &[&id, &to, &now]).await? == 1;
    if moved {
        tx.announce(Event::changed(TOPIC, id, now));
    }
    Ok(moved)
}

/// Makes `code` redeem a consent that has just been given.
pub async fn attach_code(
    tx: &mut Tx,
    id: &str,
    code: &str,
    connection_id: &str,
    expires_at: Timestamp,
) -> Result<()> {
    let attach =
        "UPDATE approvals SET handle_hash = $2, connection_id = $3, expires_at = $4 WHERE id = $1";
    tx.execute(attach, &[&id, &secret::hash(code), &connection_id, &expires_at]).await?;
    Ok(())
}

pub(super) async fn release_handle(tx: &mut Tx, id: &str) -> Result<()> {
    tx.execute("UPDATE approvals SET handle_hash = NULL WHERE id = $1", &[&id]).await?;
    Ok(())
}

/// The steps inside an instance, or inside any below it.
pub async fn close_for_instance(tx: &mut Tx, instance_id: &str) -> Result<()> {
    let close = "UPDATE approvals SET state = 'withdrawn'
                 WHERE state IN ('pending', 'approved') AND expires_at > $2 AND instance_id IN (
                     WITH RECURSIVE below (link) AS (
                         SELECT id FROM instances WHERE id = $1
                         UNION ALL
                         SELECT id FROM below JOIN instances ON parent_id = link
                     )
                     SELECT link FROM below
                 )
                 RETURNING id";
    close_all(tx, close, instance_id).await
}

pub async fn close_for_connection(tx: &mut Tx, connection_id: &str) -> Result<()> {
    let close = "UPDATE approvals SET state = 'withdrawn'
                 WHERE state IN ('pending', 'approved') AND expires_at > $2 AND connection_id = $1
                 RETURNING id";
    close_all(tx, close, connection_id).await
}

pub async fn close_for_client(tx: &mut Tx, client_id: &str) -> Result<()> {
    let close = "UPDATE approvals SET state = 'withdrawn'
                 WHERE state IN ('pending', 'approved') AND expires_at > $2 AND client_id = $1
                 RETURNING id";
    close_all(tx, close, client_id).await
}

async fn close_all(tx: &mut Tx, update: &str, owner: &str) -> Result<()> {
    let now = tx.now();
    for id in tx.all::<String>(update, &[&owner, &now]).await? {
        tx.announce(Event::changed(TOPIC, &id, now));
    }
    Ok(())
}
