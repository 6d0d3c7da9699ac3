//! The ledger: amounts are reserved before a request is forwarded, and settled by its answer.

mod bill;
mod recover;
mod report;
mod reserve;
mod settle;
mod threshold;

use std::time::Duration;

pub use bill::{Bill, Shortfall};
pub use recover::{Recovered, recover};
pub use report::report;
pub use reserve::reserve;
use sayso_db::{Db, Expired, Pruner, Schema};
pub use settle::{
    Outcome, RELEASED_ON, Reservation, UnknownCharge, count_unknown, is_charged, settle_unknown,
    unknown_charges,
};
pub use threshold::Threshold;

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

const KEEP_RECORDS: Duration = Duration::from_hours(365 * 24);

/// For a guard with a database of its own.
pub async fn prune(db: Db) {
    let mut pruner = Pruner::new(db);
    loop {
        if let Err(error) = pruner.next_pass(&[&SCHEMA], KEEP_RECORDS).await {
            tracing::warn!(%error, "expired rows could not be pruned");
        }
    }
}
