//! Bounded work: approved instances, and the tree of tasks and narrowed copies below each.

mod complete;
mod create;
mod end;
mod line;
mod manage;
mod outline;
mod overview;
mod page;
mod registration;
mod review;
mod store;
mod usage;

pub use complete::complete;
pub use create::{Decision, create, create_approved};
pub use end::{end, end_exceeding, end_for_client, end_for_connection};
use jiff::Timestamp;
pub use line::Line;
pub use manage::{find_works, list_works, terminate};
pub use outline::{Outline, open_works_from, open_works_of, topmost_for};
pub use overview::{Overview, Spending, describe_new, open_works};
pub use page::{show, withdraw};
pub use registration::{require_type, target};
pub use review::{Applicant, Proposal, Subject, require_unexpired};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{Identifier, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use store::ending_of_all_from;
pub use usage::usage;

use crate::party::Party;

/// One approved instance. A work's `id` is its `work_id`.
#[derive(Clone)]
pub struct Record {
    pub id: String,
    pub work_id: String,
    pub parent_id: Option<String>,
    /// The agent that holds it.
    pub client_id: String,
    /// The person that it acts for; `None` when the work's client acts as itself.
    pub sub: Option<String>,
    /// The person whose authority it uses: `sub`, or else the owner of the work's client.
    pub principal: String,
    pub approver: Party,
    /// The id of the approval that its work came from.
    pub evidence_ref: String,
    /// As approved, with `work_id` and `evidence_ref`.
    pub content: Value,
    pub places: Vec<Place>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub end_reason: Option<EndReason>,
}

/// An instance at one of its `locations`. Fixed when it is approved, so that a later change of
/// configuration cannot hand it a fresh budget.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub resource: Identifier,
    pub ledger: String,
    /// The name of its totals in that ledger.
    pub reference: String,
    /// The person's connection there, without which it gives no token.
    pub connection_id: Option<String>,
    pub scope: Scope,
}

impl Record {
    pub fn place(&self, resource: &Identifier) -> Option<&Place> {
        self.places.iter().find(|place| place.resource == *resource)
    }

    /// Its own ending, leaving aside those above it.
    fn ending(&self, now: Timestamp) -> Option<EndReason> {
        self.end_reason.or((self.expires_at <= now).then_some(EndReason::Expired))
    }
}
