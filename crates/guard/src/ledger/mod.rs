//! The ledger: amounts are reserved before a request is forwarded, and settled by its answer.

pub mod accounts;
pub mod charges;

use std::time::Duration;

use http::StatusCode;
use sayso_db::{Db, Expired, Pruner, Schema};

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
/// The statuses that an API gives before it acts. It can find that it must answer 406, say, only
/// after it has stored the order, and the agent chooses `Accept`.
pub const RELEASED_ON: &[u16] =
    &[400, 401, 402, 403, 404, 405, 409, 410, 412, 413, 415, 422, 428, 429];

/// For a guard with a database of its own.
pub async fn prune(db: Db) {
    let mut pruner = Pruner::new(db);
    loop {
        if let Err(error) = pruner.next_pass(&[&SCHEMA], KEEP_RECORDS).await {
            tracing::warn!(%error, "expired rows could not be pruned");
        }
    }
}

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
    /// What `status` means at an API that has done nothing when it gives one of `released_on`.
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
