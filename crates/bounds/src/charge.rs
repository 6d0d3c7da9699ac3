//! What a permitted behaviour uses up.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::constraint::limit::Limit;
use crate::constraint::limit::{DAY, Unit};

/// An amount that the ledger must reserve against a total or a rate before the behaviour goes ahead.
///
/// Numbers are whole millionths, of money and of counts alike. `amount` may be above `limit`: only
/// the ledger knows what is left, so it does the refusing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The boundary field's name, like `total_amount_limit`.
    pub field: String,
    /// For a rate or a total that recurs, the current period, from its start up to but not including
    /// its end. See also [`Charge::trailing`].
    pub period: Option<(Timestamp, Timestamp)>,
    /// What this behaviour uses.
    pub amount: i64,
    /// The most that all charges to this field, in this period, may add up to.
    pub limit: i64,
    pub(crate) source: Limit,
}

impl Charge {
    /// For a rate by the minute or hour, that length. The limit holds over any such stretch of time.
    pub fn trailing(&self) -> Option<Duration> {
        let seconds = self.source.period?.seconds;
        (seconds < DAY.seconds).then(|| Duration::from_secs(seconds.unsigned_abs()))
    }

    /// For a plan, the index of the line whose calls or total it counts.
    pub fn line(&self) -> Option<usize> {
        self.field.strip_prefix("calls[")?.split_once(']')?.0.parse().ok()
    }

    /// `None` for a count.
    pub fn currency(&self) -> Option<&str> {
        if let Unit::Currency(code) = &self.source.unit { Some(code) } else { None }
    }

    /// A number of millionths in the field's unit: `101.00 USD`, `3 calls`.
    pub fn render(&self, millionths: i64) -> String {
        self.source.unit.render(millionths)
    }

    /// A number of millionths in the shape that the field has in an instance. A value with more
    /// digits than a JSON number can carry exactly is written as a string.
    pub fn to_json(&self, millionths: i64) -> Value {
        Limit { millionths, ..self.source.clone() }.to_json()
    }
}
