//! The stream on which a server tells resources what has ended.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::jose::numeric_date;

/// Carries one [`Ending`].
pub const ENDED_EVENT: &str = "ended";

/// The heartbeat: every ending up to now has been sent.
pub const CURRENT_EVENT: &str = "current";

/// Something that tokens descend from has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ending {
    pub id: String,
    pub reason: EndReason,
    /// By then every token that it affects has expired.
    #[serde(with = "numeric_date")]
    pub until: Timestamp,
}

impl Ending {
    pub fn new(id: String, reason: EndReason, until: Timestamp) -> Self {
        Self { id, reason, until }
    }
}

/// The four ways in which a bounded work ends, and the revocation of anything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndReason {
    /// The agent reported it done.
    Completed,
    /// The person ended it.
    Withdrawn,
    /// The operator ended it, or a new guardrail did.
    Terminated,
    /// Its time ran out.
    Expired,
    /// Also stands for any reason that a later server may add.
    #[serde(other)]
    Revoked,
}

impl fmt::Display for EndReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
