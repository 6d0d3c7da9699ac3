//! The rows of approvals: their way from pending to consumed, and their withdrawal when what they
//! rest on ends.
//!
//! `state || ''` keeps PostgreSQL from finding one row through an index of all that are in its state.

use jiff::Timestamp;
use sayso_db::{Event, FromRow, Json, Row, Sql, Tx};
use sayso_protocol::{Identifier, secret};

use crate::model::approval::{Approval, ApprovalState, Handle, Kind};
use crate::model::error::{Error, Result};
use crate::model::party::Party;
use crate::store;

/// The topic on which what becomes of a pending approval is announced, under its id.
pub const TOPIC: &str = "approval";

macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT id, client_id, sub, principal, assignee, next_assignee, rule, approver,
                 connection_id, resource, request, expires_at,
                 CASE WHEN state IN ('pending', 'approved') AND expires_at <= $1
                     THEN 'expired' ELSE state END, note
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
            principal: row.take()?,
            assignee: row.take()?,
            next_assignee: row.take()?,
            rule: row.take()?,
            approver: row.take()?,
            connection_id: row.take()?,
            resource: row.take()?,
            request: row.take::<Json<_>>()?.0,
            expires_at: row.take()?,
            state: row.take_variant::<ApprovalState>()?,
            note: row.take()?,
        })
    }
}

pub async fn by_id(sql: &mut Sql, id: &str) -> Result<Option<Approval>> {
    Ok(sql.optional(select!("id = $2"), &[&sql.now(), &id]).await?)
}

/// The approval that `handle` redeems, if it was issued to this client.
pub async fn by_handle(sql: &mut Sql, handle: &str, client_id: &str) -> Result<Option<Approval>> {
    let query = select!("handle_hash = $2 AND client_id = $3");
    Ok(sql.look_up(query, &[&sql.now(), &secret::hash(handle), &client_id]).await?)
}

/// What waits for this person or in their name, the most urgent first. A consent that they are
/// looking at in their own browser is left out.
pub async fn pending_for(sql: &mut Sql, sub: &str) -> Result<Vec<Approval>> {
    // With OR, SQLite reads every approval that has not expired, whatever its state.
    let query = select!(
        "fingerprint IS NOT NULL AND id IN (
             SELECT id FROM approvals WHERE state = 'pending' AND principal = $2 AND expires_at > $1
             UNION ALL
             SELECT id FROM approvals WHERE state = 'pending' AND expires_at > $1 AND assignee IN (
                 SELECT 'person:' || $2
                 UNION ALL
                 SELECT 'group:' || group_name FROM memberships WHERE sub = $2
             )
         )
         ORDER BY expires_at"
    );
    Ok(sql.all(query, &[&sql.now(), &sub]).await?)
}

/// What has been asked in this person's name, and could still be collected.
pub async fn open_for(sql: &mut Sql, principal: &str) -> Result<Vec<Approval>> {
    let query = select!(
        "state IN ('pending', 'approved') AND expires_at > $1 AND principal = $2 ORDER BY id"
    );
    Ok(sql.all(query, &[&sql.now(), &principal]).await?)
}

/// The same from one client, as it acts for them.
pub async fn open_between(sql: &mut Sql, client_id: &str, sub: &str) -> Result<Vec<Approval>> {
    let query = select!(
        "state IN ('pending', 'approved') AND expires_at > $1 AND client_id = $2 AND sub = $3
         ORDER BY id"
    );
    Ok(sql.all(query, &[&sql.now(), &client_id, &sub]).await?)
}

/// The steps that still let like ones pass, each with the end of that.
pub async fn reusable(sql: &mut Sql, principal: &str) -> Result<Vec<(Approval, Timestamp)>> {
    let query =
        "SELECT id, reusable_until FROM approvals WHERE principal = $1 AND reusable_until > $2";
    let mut all = Vec::new();
    for (id, until) in sql.all::<(String, _)>(query, &[&principal, &sql.now()]).await? {
        all.extend(by_id(sql, &id).await?.map(|it| (it, until)));
    }
    Ok(all)
}

pub async fn set_reusable(tx: &mut Tx, id: &str, until: Timestamp) -> Result<()> {
    Ok(tx
        .execute("UPDATE approvals SET reusable_until = $2 WHERE id = $1", &[&id, &until])
        .await
        .map(drop)?)
}

/// As pending, or as approved if it has an approver already.
pub fn insert(tx: &mut Tx, approval: &Approval, handle: Option<Handle<'_>>) -> Result<()> {
    let instance_id = match &approval.request.kind {
        Kind::Step(step) => step.instance_id.as_ref(),
        _ => None,
    };
    let (now, approver) = (tx.now(), approval.approver.as_ref().map(Party::to_string));
    let state = if approver.is_some() { "approved" } else { "pending" };
    let policy_works = match approval.approver {
        Some(Party::Policy(_)) => approval.new_works(),
        _ => 0,
    };
    let insert = "INSERT INTO approvals (id, handle_hash, client_id, sub, principal, assignee,
                      next_assignee, rule, approver, connection_id, resource, fingerprint, request,
                      state, created_at, decided_at, expires_at, instance_id, policy_works)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
                      $17, $18, $19)";
    tx.defer(
        insert,
        &[
            &approval.id,
            &handle.map(|it| secret::hash(it.secret)),
            &approval.client_id,
            &approval.sub,
            &approval.principal,
            &approval.assignee.to_string(),
            &approval.next_assignee.as_ref().map(Party::to_string),
            &approval.rule,
            &approver,
            &approval.connection_id,
            &approval.resource,
            &handle.map(|it| it.fingerprint),
            &Json(&approval.request),
            &state,
            &now,
            &approver.as_ref().map(|_| now),
            &approval.expires_at,
            &instance_id,
            &policy_works,
        ],
    )?;
    wake_pages(tx, &approval.principal, &approval.assignee);
    Ok(())
}

pub fn wake_pages(tx: &mut Tx, principal: &str, assignee: &Party) {
    store::wake(tx, assignee);
    if !assignee.is_person(principal) {
        store::wake(tx, &Party::Person(principal.to_owned()));
    }
}

/// False if it was no longer pending with the same assignee. The agent can collect it until `kept_until` at least.
pub async fn record_decision(
    tx: &mut Tx,
    approval: &Approval,
    approver: &Party,
    (approved, note): (bool, Option<&str>),
    kept_until: Timestamp,
) -> Result<bool> {
    let (state, now) = (if approved { "approved" } else { "denied" }, tx.now());
    let decide = "UPDATE approvals SET state = $2, approver = $3, decided_at = $4, note = $6,
            expires_at = CASE WHEN expires_at < $7 THEN $7 ELSE expires_at END
        WHERE id = $1 AND state || '' = 'pending' AND assignee = $5 AND expires_at > $4";
    let (approver, assignee) = (approver.to_string(), approval.assignee.to_string());
    let changed = tx
        .execute(decide, &[&approval.id, &state, &approver, &now, &assignee, &note, &kept_until])
        .await?;
    store::wake(tx, &approval.assignee);
    Ok(announce(tx, &approval.id, changed))
}

/// False if it was no longer pending with the same assignee.
pub async fn reassign(tx: &mut Tx, approval: &Approval, to: &Party) -> Result<bool> {
    let reassign = "UPDATE approvals
                    SET assignee = $2, next_assignee = NULL, fingerprint = COALESCE(fingerprint, id)
                    WHERE id = $1 AND state || '' = 'pending' AND assignee = $3 AND expires_at > $4";
    store::wake(tx, &approval.assignee);
    store::wake(tx, to);
    let (to, from, now) = (to.to_string(), approval.assignee.to_string(), tx.now());
    let changed = tx.execute(reassign, &[&approval.id, &to, &from, &now]).await?;
    Ok(announce(tx, &approval.id, changed))
}

/// False if it was no longer pending with the same assignee.
pub async fn set_request(tx: &mut Tx, approval: &Approval) -> Result<bool> {
    let update = "UPDATE approvals SET request = $2 WHERE id = $1 AND state || '' = 'pending' AND assignee = $3 AND expires_at > $4";
    let (assignee, now) = (approval.assignee.to_string(), tx.now());
    wake_pages(tx, &approval.principal, &approval.assignee);
    Ok(tx.execute(update, &[&approval.id, &Json(&approval.request), &assignee, &now]).await? == 1)
}

/// True for exactly one caller, and only while it is approved and has not expired.
/// Nothing is announced: every waiter is woken by the decision, and then tries this itself.
pub async fn consume(tx: &mut Tx, id: &str) -> Result<bool> {
    let consume = "UPDATE approvals SET state = 'consumed'
                   WHERE id = $1 AND state || '' = 'approved' AND expires_at > $2 RETURNING expires_at";
    let now = tx.now();
    match tx.optional::<Timestamp>(consume, &[&id, &now]).await? {
        // It ran out while this waited for its locks, so whoever held those has not withdrawn it.
        Some(expires_at) if expires_at <= tx.now() => Err(Error::Expired),
        consumed => Ok(consumed.is_some()),
    }
}

fn announce(tx: &mut Tx, id: &str, rows_changed: u64) -> bool {
    if rows_changed == 1 {
        let event = Event::changed(TOPIC, id, tx.now());
        tx.announce(event);
    }
    rows_changed == 1
}

/// From now on, the end of that connection withdraws it.
pub async fn attach_connection(tx: &mut Tx, id: &str, connection_id: &str) -> Result<()> {
    let attach = "UPDATE approvals SET connection_id = $2 WHERE id = $1";
    Ok(tx.execute(attach, &[&id, &connection_id]).await.map(drop)?)
}

/// Makes `code` redeem a consent that has been given. False if it has another code or has lapsed.
pub async fn attach_code(
    tx: &mut Tx,
    id: &str,
    code: &str,
    connection_id: &str,
    expires_at: Timestamp,
) -> Result<bool> {
    let attach = "UPDATE approvals SET handle_hash = $2, connection_id = $3, expires_at = $4
                  WHERE id = $1 AND state || '' = 'approved' AND COALESCE(handle_hash, $2) = $2
            AND expires_at > $5";
    let (hash, now) = (secret::hash(code), tx.now());
    Ok(tx.execute(attach, &[&id, &hash, &connection_id, &expires_at, &now]).await? == 1)
}

/// The approval that a held call shares: one that is open, or the one that it has `joined`. Any other
/// gives up the handle.
pub async fn shared(
    tx: &mut Tx,
    handle: &str,
    client_id: &str,
    joined: Option<&str>,
) -> Result<Option<Approval>> {
    match by_handle(tx, handle, client_id).await? {
        Some(over) if over.require_open().is_err() && joined != Some(&over.id) => {
            release_handle(tx, &over.id).await.map(|()| None)
        }
        found => Ok(found),
    }
}

pub async fn release_handle(tx: &mut Tx, id: &str) -> Result<()> {
    tx.execute("UPDATE approvals SET handle_hash = NULL WHERE id = $1", &[&id]).await?;
    Ok(())
}

macro_rules! withdraw {
    ($condition:literal) => {
        concat!(
            "UPDATE approvals SET state = 'withdrawn'
             WHERE state IN ('pending', 'approved') AND expires_at > $2 AND ",
            $condition,
            " RETURNING id, principal, assignee"
        )
    };
}

/// The steps inside a work or any of its tasks, found without going through the tasks.
pub async fn close_for_work(tx: &mut Tx, work_id: &str) -> Result<()> {
    let update = withdraw!(
        "(SELECT work_id FROM instances WHERE instances.id = approvals.instance_id) = $1"
    );
    close(tx, update, work_id).await.map(drop)
}

/// The steps inside an instance, or inside any below it.
pub async fn close_for_instance(tx: &mut Tx, instance_id: &str) -> Result<()> {
    let update = withdraw!(
        "instance_id IN (
             WITH RECURSIVE below (link) AS (
                 SELECT id FROM instances WHERE id = $1
                 UNION ALL
                 SELECT id FROM below JOIN instances ON parent_id = link
             )
             SELECT link FROM below
         )"
    );
    close(tx, update, instance_id).await.map(drop)
}

pub async fn close_for_connection(tx: &mut Tx, connection_id: &str) -> Result<()> {
    close(tx, withdraw!("connection_id = $1"), connection_id).await.map(drop)
}

/// The works that were asked for elsewhere and also name `resource`. Each would connect the agent
/// there again, perhaps on somebody else's word.
pub async fn close_works_at(
    tx: &mut Tx,
    client_id: &str,
    sub: &str,
    resource: &Identifier,
) -> Result<()> {
    for approval in open_between(tx, client_id, sub).await? {
        let is_work = matches!(approval.request.kind, Kind::Work { .. });
        if is_work && approval.places().contains(resource) {
            close_one(tx, &approval.id).await?;
        }
    }
    Ok(())
}

pub async fn close_one(tx: &mut Tx, id: &str) -> Result<()> {
    close(tx, withdraw!("id = $1"), id).await.map(drop)
}

pub async fn close_for_client(tx: &mut Tx, client_id: &str) -> Result<()> {
    close(tx, withdraw!("client_id = $1"), client_id).await.map(drop)
}

/// Leaves what the client has asked on behalf of a person.
pub async fn close_for_client_itself(tx: &mut Tx, client_id: &str) -> Result<()> {
    let end_reuse = "UPDATE approvals SET reusable_until = NULL
                     WHERE reusable_until IS NOT NULL AND client_id = $1 AND sub IS NULL";
    tx.execute(end_reuse, &[&client_id]).await?;
    close(tx, withdraw!("client_id = $1 AND sub IS NULL"), client_id).await.map(drop)
}

pub async fn close_for_principal(tx: &mut Tx, sub: &str) -> Result<()> {
    close(tx, withdraw!("principal = $1"), sub).await.map(drop)
}

/// Takes back an approval that the agent has not collected. False if that is too late.
pub async fn take_back(tx: &mut Tx, id: &str) -> Result<bool> {
    close(tx, withdraw!("id = $1 AND state || '' = 'approved'"), id).await
}

/// Whether there was any to withdraw.
async fn close(tx: &mut Tx, update: &str, key: &str) -> Result<bool> {
    let now = tx.now();
    let closed: Vec<(String, String, Party)> = tx.all(update, &[&key, &now]).await?;
    for (id, principal, assignee) in &closed {
        store::activity::cancel(tx, id).await?;
        wake_pages(tx, principal, assignee);
        tx.announce(Event::changed(TOPIC, id, now));
    }
    Ok(!closed.is_empty())
}

/// Whether a request with this fingerprint has been denied since then.
pub async fn was_denied(sql: &mut Sql, fingerprint: &str, since: Timestamp) -> Result<bool> {
    let query = "SELECT id FROM approvals
                 WHERE state = 'denied' AND fingerprint = $1 AND decided_at > $2 LIMIT 1";
    Ok(sql.optional::<String>(query, &[&fingerprint, &since]).await?.is_some())
}

/// How many prompts wait for the approval's principal, how many of them are from its client, and
/// how many of that client's have expired unanswered since then.
pub async fn count_prompts(
    sql: &mut Sql,
    of: &Approval,
    since: Timestamp,
) -> Result<(i64, i64, i64)> {
    let query = "SELECT COUNT(CASE WHEN expires_at > $4 THEN 1 END),
                     COUNT(CASE WHEN expires_at > $4 AND client_id = $2 THEN 1 END),
                     COUNT(CASE WHEN expires_at <= $4 AND client_id = $2 THEN 1 END)
                 FROM approvals WHERE state = 'pending' AND principal = $1 AND expires_at > $3
                     AND fingerprint IS NOT NULL";
    Ok(sql.one(query, &[&of.principal, &of.client_id, &since, &sql.now()]).await?)
}

pub async fn count_policy_works(sql: &mut Sql, principal: &str, since: Timestamp) -> Result<i64> {
    let query = "SELECT CAST(COALESCE(SUM(policy_works), 0) AS BIGINT) FROM approvals
                 WHERE principal = $1 AND created_at > $2 AND policy_works > 0";
    Ok(sql.one(query, &[&principal, &since]).await?)
}
