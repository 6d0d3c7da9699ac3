//! The ledger: amounts are reserved before a request is forwarded, and settled by its answer.

pub mod accounts;
pub mod allowances;
pub mod charges;
pub mod listing;
pub mod reserve;
pub mod settle;

use std::time::Duration;

use http::StatusCode;
use sayso_bounds::Money;
use sayso_db::{Db, Expired, Pruner, Schema};
use sayso_protocol::secret;

pub const SCHEMA: Schema = Schema {
    name: "guard",
    steps: &[include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")],
    // A day late, which covers any clock that differs.
    expired: &[Expired {
        table: "totals",
        key: "reference, field, period_start, period_end",
        condition: "expires_at < $1 - 86400000",
    }],
    records: &[Expired {
        table: "charges",
        key: "id",
        // An allowance may need the last month's, whatever else is kept.
        condition:
            "(state <> 'open' OR is_free = 1) AND answer_by < $1 AND created_at < $2 - 3456000000
            AND (is_reported = 1 OR answer_by < $1 - 3456000000)",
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
    /// It stays charged until it is settled. The default for any other status.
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

/// What an API's answer says of money. Put one in a response's extensions.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Billing {
    pub(crate) billed: Option<Money>,
    pub(crate) reference: Option<String>,
    pub(crate) refund: Option<Refund>,
    pub(crate) is_made: bool,
}

impl Billing {
    /// With [`Outcome::Unknown`]: it was bought, at an amount that is not known.
    pub fn made(self) -> Self {
        Self { is_made: true, ..self }
    }

    /// Settles the charge at this amount. One above what was reserved pauses the work.
    pub fn billed(self, amount: Money) -> Self {
        Self { billed: Some(amount), ..self }
    }

    /// The API's own name for the charge, by which a [`Refund`] finds it.
    pub fn reference(self, reference: impl Into<String>) -> Self {
        Self { reference: Some(stored(reference.into())), ..self }
    }

    /// Counts only if the outcome is [`Outcome::Done`].
    pub fn refund(self, refund: Refund) -> Self {
        Self { refund: Some(refund), ..self }
    }
}

/// Money that goes back to the work and the allowances that paid.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Refund {
    pub(crate) of: String,
    pub(crate) amount: Option<Money>,
    pub(crate) id: Option<String>,
}

impl Refund {
    /// Cancels the charge with this [reference](Billing::reference), and also gives back its counts.
    pub fn of(reference: impl Into<String>) -> Self {
        Self { of: stored(reference.into()), amount: None, id: None }
    }

    /// Gives back only this much, and never more than is left of the charge.
    pub fn amount(self, amount: Money) -> Self {
        Self { amount: Some(amount), ..self }
    }

    /// The API's own name for the refund, so that it counts once however often it is confirmed.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(stored(id.into())), ..self }
    }
}

/// An index takes neither a long text nor a NUL.
fn stored(name: String) -> String {
    if name.len() > 256 || name.contains(char::is_control) { secret::hash(name) } else { name }
}
