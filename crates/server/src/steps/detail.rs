//! The endpoint at which a resource leaves a step's detail, and finding that again by a challenge.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use http::{HeaderMap, Uri};
use sayso_db::Tx;
use sayso_net::read_body;
use sayso_protocol::detail::{ASSERTION_HEADER, Detail, Field, MAX_DETAIL_BYTES};
use sayso_protocol::jose::ASSERTION_TYPE;
use sayso_protocol::{ErrorCode, Identifier, secret};

use super::challenge::VerifiedChallenge;
use crate::approvals::Approval;
use crate::clients::Presented;
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;
use crate::{Server, Shared, routes};

/// As long as a challenge is accepted.
const LIFETIME: Duration = Duration::from_mins(10);
/// Of one agent at one resource. A new one pushes the oldest out.
const MAX_WAITING: i64 = 100;
const MAX_WAITING_BYTES: i64 = 4 * MAX_DETAIL_BYTES as i64;
/// A larger one stays out of its approval's row, which is read at every poll and for every list.
const MAX_INLINE_BYTES: i64 = 8 * 1024;

pub async fn leave(State(server): Shared, uri: Uri, headers: HeaderMap, body: Body) -> Result<()> {
    let mut params = Params::from_query(&uri)?;
    if let Some(assertion) = headers.get(ASSERTION_HEADER).and_then(|it| it.to_str().ok()) {
        params.set("client_assertion_type", ASSERTION_TYPE);
        params.set("client_assertion", assertion);
    }
    let resource = Presented::read(&headers, &params)?.resource(&server, routes::DETAILS).await?;
    let owner = owner(resource.id(), params.require("agent")?, params.require("subject")?);
    let body = read_body(body, MAX_DETAIL_BYTES).await?;
    let checked = tokio::task::spawn_blocking(move || {
        let unusable =
            |why: &dyn std::fmt::Display| invalid_request(format!("the body is no detail: {why}"));
        let content = String::from_utf8(body.into()).map_err(|why| unusable(&why))?;
        serde_json::from_str::<Detail>(&content).map_err(|why| unusable(&why))?;
        Ok::<_, Error>((secret::hash(&content), content))
    });
    let (hash, content) = checked.await.map_err(Error::internal)??;

    let mut tx = server.db.write().await?;
    tx.lock(&owner).await?;
    let (now, size) = (tx.now(), content.len() as i64);
    let make_room = "DELETE FROM details WHERE owner = $1 AND hash IN (
                         SELECT hash FROM (
                             SELECT hash, ROW_NUMBER() OVER newest AS place, SUM(size) OVER newest AS bytes
                             FROM details WHERE owner = $1 AND hash <> $2
                             WINDOW newest AS (ORDER BY expires_at DESC, hash)
                         ) AS waiting WHERE place >= $3 OR CAST(bytes AS BIGINT) > $4
                     )";
    tx.execute(make_room, &[&owner, &hash, &MAX_WAITING, &(MAX_WAITING_BYTES - size)]).await?;
    tx.execute(
        "INSERT INTO details (owner, hash, size, expires_at, created_at, content)
         VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (owner, hash) DO UPDATE SET expires_at = $4",
        &[&owner, &hash, &size, &(now + LIFETIME), &now, &content],
    )
    .await?;
    Ok(tx.commit().await?)
}

fn owner(resource: &Identifier, client_id: &str, subject: &str) -> String {
    secret::hash_parts([resource.canonical(), client_id, subject])
}

impl VerifiedChallenge {
    fn detail_owner(&self) -> String {
        owner(self.resource().id(), &self.client_id, self.person().unwrap_or(&self.client_id))
    }

    /// The fields of its detail. `None` if they are too large for an approval's row.
    pub async fn small_detail(&self, server: &Server) -> Result<Option<Vec<Field>>> {
        let Some(hash) = &self.detail else { return Ok(Some(Vec::new())) };
        let query = "SELECT CASE WHEN size <= $3 THEN content END FROM details WHERE owner = $1 AND hash = $2";
        let owner = self.detail_owner();
        let found: Option<Option<sayso_db::Json<Detail>>> =
            server.db.read().optional(query, &[&owner, hash, &MAX_INLINE_BYTES]).await?;
        Ok(found.ok_or_else(gone)?.map(|detail| detail.0.fields))
    }

    /// Gives `approval` a copy of the detail, which no later one can push out.
    pub async fn copy_detail(&self, tx: &mut Tx, approval: &Approval) -> Result<()> {
        let copy = "INSERT INTO details (owner, hash, size, expires_at, created_at, content)
                    SELECT $3, hash, size, $4, created_at, content FROM details
                    WHERE owner = $1 AND hash = $2";
        let (owner, until) = (self.detail_owner(), approval.expires_at + LIFETIME);
        let copied = tx.execute(copy, &[&owner, &self.detail, &approval.id, &until]).await?;
        if copied == 1 { Ok(()) } else { Err(gone()) }
    }
}

fn gone() -> Error {
    let problem =
        "the challenge names a detail that is not here; repeat the request to get a new one";
    Error::Refused(ErrorCode::InvalidScopeChallenge, problem.to_owned())
}
