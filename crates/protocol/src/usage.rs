//! What a resource tells the server about spending. The server displays it, and gives it back to a
//! ledger that has lost it.

use serde::{Deserialize, Serialize};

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
