//! What a permitted behaviour uses up.

use jiff::Timestamp;
use serde_json::Value;

use crate::constraint::limit::Limit;

/// An amount that the ledger must reserve against a total or a rate before the behaviour goes ahead.
///
/// Numbers are whole millionths, of money and of counts alike. `amount` may be above `limit`: only
/// the ledger knows what is left, so it does the refusing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The boundary field's name, like `total_amount_limit`.
    pub field: String,
    /// For a rate, the current period, from its start up to but not including its end.
    pub period: Option<(Timestamp, Timestamp)>,
    /// What this behaviour uses.
    pub amount: i64,
    /// The most that all charges to this field, in this period, may add up to.
    pub limit: i64,
    pub(crate) source: Limit,
}

impl Charge {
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
