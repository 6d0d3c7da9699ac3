//! What a resource tells the server about spending. The server displays it, and gives it back to a
//! ledger that has lost it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::allowance::Tags;

/// How much of one total has been used.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The instance, as the resource's ledger knows it.
    #[serde(rename = "ref")]
    pub reference: String,
    pub field: String,
    /// In millionths of the field's unit.
    pub spent: i64,
    /// Grows with each change, so that a late report does not replace a newer one.
    pub version: i64,
}

impl Usage {
    pub fn new(reference: String, field: String, spent: i64, version: i64) -> Self {
        Self { reference, field, spent, version }
    }
}

/// The name under which a total that recurs is reported for one period, given in milliseconds.
pub fn field_in(field: &str, (start, end): (i64, i64)) -> String {
    if end == 0 { field.to_owned() } else { format!("{field}@{start}-{end}") }
}

/// The reverse of [`field_in`].
pub fn field_and_period(reported: &str) -> (&str, (i64, i64)) {
    let split = || {
        let (field, period) = reported.rsplit_once('@')?;
        let (start, end) = period.split_once('-')?;
        Some((field, (start.parse().ok()?, end.parse().ok()?)))
    };
    split().unwrap_or((reported, (0, 0)))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub charges: Vec<Charge>,
    pub blocks: Vec<Block>,
}

/// A purchase or an approved step, and how it came out. Amounts are in millionths.
#[derive(Clone, Serialize, Deserialize)]
pub struct Charge {
    pub id: String,
    /// Grows with each change.
    pub version: i64,
    pub created_at: Timestamp,
    pub client_id: String,
    pub subject: String,
    pub tags: Tags,
    /// The reference of the work that paid.
    pub work: Option<String>,
    pub approval: Option<String>,
    /// Its values are quoted as in a reason.
    pub description: String,
    pub state: ChargeState,
    /// `None` if it cost no money.
    pub currency: Option<String>,
    pub reserved: i64,
    /// What was billed, or else what was reserved.
    pub amount: i64,
    /// That less the refunds, or 0 once it is released.
    pub spent: i64,
    /// In words, if the API billed more than was reserved, or another currency.
    pub overrun: Option<String>,
    pub refunds: Vec<Refunded>,
    /// The allowances that were nearly used up after it.
    pub levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChargeState {
    /// Its request is still under way.
    Reserved,
    /// The API may have acted, so it counts.
    Unknown,
    /// The API acted.
    Kept,
    /// The API did not act.
    Released,
}

impl std::fmt::Display for ChargeState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refunded {
    /// The API's own name for it, if it has one.
    pub id: Option<String>,
    pub amount: i64,
    pub time: Timestamp,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Level {
    pub allowance: String,
    pub is_full: bool,
}

/// A request that was refused for lack of money.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Block {
    pub client_id: String,
    pub subject: String,
    pub by: Blocker,
    /// What it was for.
    #[serde(default)]
    pub description: Option<String>,
    /// Its currency, and its millionths.
    #[serde(default)]
    pub amount: Option<(String, i64)>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    Allowance(String),
    /// By its reference.
    Work(String),
}

/// The header of a response that says what is left after its charge, as `sayso_remaining` does.
pub const REMAINING_HEADER: &str = "sayso-remaining";
