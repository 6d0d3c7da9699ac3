//! Settling a charge: by the API's answer, or by an operator when there was none.

use std::sync::Arc;

use axum::response::Response;
use http::StatusCode;
use jiff::Timestamp;
use sayso_db::{Db, Json, Result};
use sayso_protocol::Identifier;
use tracing::Instrument;

use super::reserve::Detail;
use crate::Core;

/// The statuses that an API gives before it acts. It can find that it must answer 406, say, only
/// after it has stored the order, and the agent chooses `Accept`.
pub const RELEASED_ON: &[u16] =
    &[400, 401, 402, 403, 404, 405, 409, 410, 412, 413, 415, 422, 428, 429];

/// What became of a forwarded request. Put one in a response's extensions to overrule its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The charge is kept. The default for 2xx, and for 3xx but 307 and 308.
    Done,
    /// Nothing happened, and the charge is released. The default for 400 to 405, 409, 410, 412, 413,
    /// 415, 422, 428 and 429.
    Refused,
    /// It stays charged until an operator settles it. The default for any other status.
    Unknown,
}

impl Outcome {
    pub(crate) fn of(response: &Response) -> Self {
        let by_status = || Self::of_status(response.status(), RELEASED_ON);
        response.extensions().get().copied().unwrap_or_else(by_status)
    }

    #[doc(hidden)]
    pub fn of_status(status: StatusCode, released_on: &[u16]) -> Self {
        match status.as_u16() {
            status if released_on.contains(&status) => Self::Refused,
            // These ask for the same request elsewhere, and so may or may not follow an act.
            307 | 308 => Self::Unknown,
            200..400 => Self::Done,
            _ => Self::Unknown,
        }
    }
}

/// The id of an open charge.
pub struct Reservation(pub(crate) String);

impl Reservation {
    /// If this fails the charge stays open, which errs on the side of the budget.
    pub(crate) async fn settle(self, core: &Arc<Core>, outcome: Outcome) {
        let db = core.db.clone();
        let settling = async move {
            if let Err(error) = record(&db, &self.0, outcome, Timestamp::MAX).await {
                tracing::error!(charge = self.0, %error, "a charge could not be settled");
            }
        };
        match outcome {
            // Keeping changes no total, so the answer need not wait for it.
            Outcome::Done => drop(core.shutdown.duties.spawn(settling.in_current_span())),
            _ => settling.await,
        }
    }
}

/// False unless the charge was open, and its answer was due by `due_by`.
async fn record(db: &Db, id: &str, outcome: Outcome, due_by: Timestamp) -> Result<bool> {
    let state = match outcome {
        Outcome::Done => "kept",
        Outcome::Refused => "released",
        Outcome::Unknown => "open",
    };
    let mut tx = db.write().await?;
    let settle = "UPDATE charges SET state = $2, answer_by = $3
                  WHERE id = $1 AND state = 'open' AND answer_by <= $4";
    let is_settled = tx.execute(settle, &[&id, &state, &db.clock().now(), &due_by]).await? == 1;
    if is_settled && outcome == Outcome::Refused {
        let (resource, Json(detail)): (Identifier, Json<Detail>) =
            tx.one("SELECT resource, detail FROM charges WHERE id = $1", &[&id]).await?;
        for (account, amount) in &detail.lines {
            account.refund(&mut tx, *amount, &resource).await?;
        }
        // Being refused costs an agent nothing, so it must not leave a row.
        tx.execute("DELETE FROM charges WHERE id = $1", &[&id]).await?;
    }
    tx.commit().await?;
    Ok(is_settled)
}

/// A charge whose answer, if it got one, does not say whether the API acted.
pub struct UnknownCharge {
    pub id: String,
    pub resource: Identifier,
    pub client_id: String,
    pub subject: String,
    pub request: String,
    pub amount: String,
    pub created_at: Timestamp,
}

pub async fn unknown_charges(db: &Db) -> Result<Vec<UnknownCharge>> {
    let query = "SELECT id, resource, detail, created_at FROM charges
                 WHERE state = 'open' AND answer_by <= $1 ORDER BY id";
    let rows: Vec<(_, _, Json<Detail>, _)> = db.read().all(query, &[&db.clock().now()]).await?;
    let charge = |(id, resource, Json(detail), created_at)| {
        let Detail { client_id, subject, request, amount, .. } = detail;
        UnknownCharge { id, resource, client_id, subject, request, amount, created_at }
    };
    Ok(rows.into_iter().map(charge).collect())
}

pub async fn count_unknown(db: &Db) -> Result<i64> {
    let query = "SELECT COUNT(*) FROM charges WHERE state = 'open' AND answer_by <= $1";
    db.read().one(query, &[&db.clock().now()]).await
}

/// False if `id` is not among the [`unknown_charges`].
pub async fn settle_unknown(db: &Db, id: &str, outcome: Outcome) -> Result<bool> {
    record(db, id, outcome, db.clock().now()).await
}

/// False once it has been released.
pub async fn is_charged(db: &Db, id: &str) -> Result<bool> {
    let query = "SELECT id FROM charges WHERE id = $1 AND state <> 'released'";
    Ok(db.read().optional::<String>(query, &[&id]).await?.is_some())
}
