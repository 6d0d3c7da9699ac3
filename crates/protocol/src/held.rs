//! Held calls: a resource seeks approval in place of an agent that cannot.

use serde::{Deserialize, Serialize};

/// The `Prefer` token (RFC 7240) by which an agent asks for a challenge instead of a held call.
pub const PREFER_CHALLENGE: &str = "scope-challenge";

/// How the approval of a held call stands.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Held {
    Pending {
        id: String,
        /// Absent if the operator keeps it from agents.
        url: Option<String>,
        expires_in: u64,
    },
    Approved {
        access_token: String,
    },
    Denied {
        description: String,
    },
    /// An identical call took the approval.
    Used,
}
