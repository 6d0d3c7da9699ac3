//! The ledger: amounts are reserved before a request is forwarded, and settled by its answer.

mod bill;
mod report;
mod settle;

use std::time::Duration;

pub use bill::{Bill, Shortfall};
use bytes::Bytes;
use http::Request;
pub use report::report;
use sayso_db::{Db, Expired, Json, Schema, Tx};
use sayso_protocol::{secret, text};
use serde::{Deserialize, Serialize};
pub use settle::{
    Outcome, Reservation, UnknownCharge, count_unknown, is_charged, settle_unknown, unknown_charges,
};

use crate::{Caller, Core};

pub const SCHEMA: Schema = Schema {
    name: "guard",
    steps: &[include_str!("../../migrations/1.sql")],
    // A day late, which covers any clock that differs.
    expired: &[Expired {
        table: "totals",
        key: "reference, field, period_start, period_end",
        condition: "expires_at < $1 - 86400000",
    }],
    records: &[Expired {
        table: "charges",
        key: "id",
        condition: "state <> 'open' AND answer_by < $1",
    }],
};

const PRUNING_INTERVAL: Duration = Duration::from_secs(60);
const KEEP_RECORDS: Duration = Duration::from_hours(365 * 24);

/// For a guard with a database of its own.
pub async fn prune(db: Db) {
    loop {
        tokio::time::sleep(PRUNING_INTERVAL).await;
        if let Err(error) = db.prune(&SCHEMA, KEEP_RECORDS).await {
            tracing::warn!(%error, "expired rows could not be pruned");
        }
    }
}

/// What an operator needs to find a charge in the API's own records, and to undo it.
#[derive(Serialize, Deserialize)]
struct Detail {
    client_id: String,
    subject: String,
    request: String,
    amount: String,
    lines: Vec<(bill::Account, i64)>,
}

/// Charges every account on the bill and commits, or charges none.
pub async fn reserve(
    core: &Core,
    mut tx: Tx,
    bill: &Bill,
    caller: &Caller,
    request: &Request<Bytes>,
) -> sayso_db::Result<Result<Option<Reservation>, Shortfall>> {
    let resource = &core.settings.resource;
    if let Some(shortfall) = bill.charge(&mut tx, resource).await? {
        return Ok(Err(shortfall));
    }
    if bill.is_empty() {
        tx.commit().await?;
        return Ok(Ok(None));
    }
    let detail = Detail {
        client_id: caller.client_id().to_owned(),
        subject: caller.subject().to_owned(),
        request: format!("{} {}", request.method(), text::plain(request.uri().path(), 200)),
        amount: bill.summary(),
        lines: bill.amounts(),
    };
    // Time first, so that new rows land together in the index.
    let now = core.now();
    let id = format!("{:011x}{:.16}", now.as_millisecond(), secret::id());
    tx.execute(
        "INSERT INTO charges (id, resource, detail, state, created_at, answer_by)
         VALUES ($1, $2, $3, 'open', $4, $5)",
        &[&id, resource, &Json(detail), &now, &(now + core.settings.answer_timeout)],
    )
    .await?;
    tx.commit().await?;
    Ok(Ok(Some(Reservation(id))))
}
