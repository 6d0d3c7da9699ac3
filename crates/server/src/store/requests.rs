//! What waits beside an approval: a step's detail, a pushed request, and an assertion that is
//! being polled with.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Sql, Tx};
use sayso_protocol::detail::Field;
use sayso_protocol::detail::{Detail, MAX_DETAIL_BYTES};
use sayso_protocol::plan::CallValues;
use sayso_protocol::{ErrorCode, Identifier, secret};

use crate::model::approval::Approval;
use crate::model::error::{Error, Result, invalid_grant, invalid_request};
use crate::model::grant::GrantAssertion;
use crate::model::params::Params;

/// As long as a challenge is accepted.
const DETAIL_LIFETIME: Duration = Duration::from_mins(10);
/// Of one agent at one resource. A new one pushes the oldest out.
const MAX_WAITING: i64 = 100;
const MAX_WAITING_BYTES: i64 = 4 * MAX_DETAIL_BYTES as i64;
/// A larger one stays out of its approval's row, which is read at every poll and for every list.
const MAX_INLINE_BYTES: i64 = 8 * 1024;

pub fn detail_owner(resource: &Identifier, client_id: &str, subject: &str) -> String {
    secret::hash_parts([resource.canonical(), client_id, subject])
}

fn gone() -> Error {
    let problem =
        "the challenge names a detail that is not here; repeat the request to get a new one";
    Error::Refused(ErrorCode::InvalidScopeChallenge, problem.to_owned())
}

/// The caller has locked `owner`.
pub async fn keep_waiting(tx: &mut Tx, owner: &str, hash: &str, content: &str) -> Result<()> {
    let (now, size) = (tx.now(), content.len() as i64);
    let make_room = "DELETE FROM details WHERE owner = $1 AND hash IN (
        SELECT hash FROM (
            SELECT hash, ROW_NUMBER() OVER newest AS place, SUM(size) OVER newest AS bytes
            FROM details WHERE owner = $1 AND hash <> $2
            WINDOW newest AS (ORDER BY expires_at DESC, hash)
        ) AS waiting WHERE place >= $3 OR CAST(bytes AS BIGINT) > $4
    )";
    tx.execute(make_room, &[&owner, &hash, &MAX_WAITING, &(MAX_WAITING_BYTES - size)]).await?;
    let insert = "INSERT INTO details (owner, hash, size, expires_at, created_at, content)
                  VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT (owner, hash) DO UPDATE SET expires_at = $4";
    tx.execute(insert, &[&owner, &hash, &size, &(now + DETAIL_LIFETIME), &now, &content]).await?;
    Ok(())
}

/// `None` if the fields are too large for an approval's row.
pub async fn small_detail(sql: &mut Sql, owner: &str, hash: &str) -> Result<Option<Vec<Field>>> {
    let query = "SELECT CASE WHEN size <= $3 THEN content END FROM details
                 WHERE owner = $1 AND hash = $2";
    let found: Option<Option<Json<Detail>>> =
        sql.optional(query, &[&owner, &hash, &MAX_INLINE_BYTES]).await?;
    Ok(found.ok_or_else(gone)?.map(|Json(detail)| detail.fields))
}

pub async fn calls(sql: &mut Sql, owner: &str, hash: &str) -> Result<Vec<CallValues>> {
    let query = "SELECT content FROM details WHERE owner = $1 AND hash = $2";
    let found: Option<Json<Detail>> = sql.optional(query, &[&owner, &hash]).await?;
    Ok(found.ok_or_else(gone)?.0.calls)
}

/// Gives `to` a copy of its detail, which no later one can push out.
pub async fn copy_detail(
    tx: &mut Tx,
    owner: &str,
    hash: Option<&str>,
    to: &Approval,
) -> Result<()> {
    let copy = "INSERT INTO details (owner, hash, size, expires_at, created_at, content)
                SELECT $3, hash, size, $4, created_at, content FROM details
                WHERE owner = $1 AND hash = $2";
    let copied =
        tx.execute(copy, &[&owner, &hash, &to.id, &(to.expires_at + DETAIL_LIFETIME)]).await?;
    if copied == 1 { Ok(()) } else { Err(gone()) }
}

/// Every field of a step. `None` if nobody decided, and its detail has been pruned since.
pub async fn fields(sql: &mut Sql, approval: &Approval) -> Result<Option<Vec<Field>>> {
    let mut fields = approval.step().map(|step| step.fields.clone()).unwrap_or_default();
    if approval.step().is_some_and(|step| step.is_detail_apart) {
        let query = "SELECT content FROM details WHERE owner = $1";
        let found: Option<Json<Detail>> = sql.optional(query, &[&approval.id]).await?;
        let Some(Json(detail)) = found else { return Ok(None) };
        fields.extend(detail.fields);
    }
    Ok(Some(fields))
}

/// For as long as the approval itself.
pub async fn keep_detail(tx: &mut Tx, approval: &Approval) -> Result<()> {
    if approval.step().is_some_and(|step| step.is_detail_apart) {
        tx.execute("UPDATE details SET expires_at = NULL WHERE owner = $1", &[&approval.id])
            .await?;
    }
    Ok(())
}

pub async fn push(
    tx: &mut Tx,
    request_uri: &str,
    client_id: &str,
    params: Params,
    expires_at: Timestamp,
) -> Result<()> {
    let insert = "INSERT INTO pushed_requests (handle_hash, client_id, params, expires_at)
                  VALUES ($1, $2, $3, $4)";
    let hash = secret::hash(request_uri);
    Ok(tx.execute(insert, &[&hash, &client_id, &Json(params), &expires_at]).await.map(drop)?)
}

/// The parameters that this client pushed. Any others in the browser's URL are ignored.
pub async fn pushed(sql: &mut Sql, request_uri: &str, client_id: &str) -> Result<Params> {
    let query = "SELECT params FROM pushed_requests
                 WHERE handle_hash = $1 AND client_id = $2 AND expires_at > $3";
    let hash = secret::hash(request_uri);
    let found = sql.optional(query, &[&hash, &client_id, &sql.now()]).await?;
    found.map(|sayso_db::Json(params)| params).ok_or_else(unusable)
}

pub async fn use_pushed(tx: &mut Tx, request_uri: &str) -> Result<()> {
    let delete = "DELETE FROM pushed_requests WHERE handle_hash = $1";
    if tx.execute(delete, &[&secret::hash(request_uri)]).await? == 0 {
        return Err(unusable());
    }
    Ok(())
}

fn unusable() -> Error {
    invalid_request("`request_uri` is unknown, expired or already used; start again from the agent")
}

pub async fn assertion(
    sql: &mut Sql,
    client_id: &str,
    jti: String,
    expires_at: Timestamp,
) -> Result<GrantAssertion> {
    let query = "SELECT approval_id, fingerprint FROM waiting_assertions WHERE assertion_hash = $1";
    let hash = secret::hash_parts([client_id, &jti]);
    Ok(GrantAssertion { waiting_on: sql.optional(query, &[&hash]).await?, jti, expires_at })
}

pub async fn use_assertion(tx: &mut Tx, assertion: &GrantAssertion, client_id: &str) -> Result<()> {
    let name = ["grant assertion", client_id, &assertion.jti];
    if assertion.waiting_on.is_some() || !tx.use_once(&name, assertion.expires_at).await? {
        return Err(invalid_grant("the assertion has been used before; sign a new one"));
    }
    Ok(())
}

/// From here on the assertion leads to this approval only, even once it has expired.
pub async fn tie_assertion(
    tx: &mut Tx,
    jti: &str,
    approval: &Approval,
    fingerprint: &str,
    keep_until: Timestamp,
) -> Result<()> {
    let insert =
        "INSERT INTO waiting_assertions (assertion_hash, approval_id, fingerprint, keep_until)
                  VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    let hash = secret::hash_parts([approval.client_id.as_str(), jti]);
    Ok(tx.execute(insert, &[&hash, &approval.id, &fingerprint, &keep_until]).await.map(drop)?)
}
