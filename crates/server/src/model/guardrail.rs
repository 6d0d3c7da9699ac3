//! Guardrails: ceilings on the instances that can be approved. Fitting one approves nothing.

use jiff::Timestamp;
use sayso_bounds::{Guardrail, Invalid, Types};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Error, Result, invalid_request};
use super::party::Party;

/// Whose instances a guardrail bounds.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Everyone,
    /// Whatever this client holds.
    Client(String),
    /// Every work that uses this person's authority, for any agent.
    Person(String),
}

impl Reach {
    /// The person and the client that it names.
    pub fn parties(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Self::Everyone => (None, None),
            Self::Client(client_id) => (None, Some(client_id)),
            Self::Person(sub) => (Some(sub), None),
        }
    }
}

/// A guardrail in effect.
pub struct StoredGuardrail {
    pub id: String,
    pub applies_to: Reach,
    /// The client that proposed it; `None` for one that an operator or the person set.
    pub proposer: Option<String>,
    pub guardrail: Value,
    pub created_at: Timestamp,
}

impl StoredGuardrail {
    /// One that can no longer be read blocks its type, until an operator removes it.
    pub fn read(&self, types: &Types) -> Result<Guardrail> {
        types.guardrail(&self.guardrail).map_err(|why| {
            Error::internal(format!("the guardrail {} no longer fits its type: {why}", self.id))
        })
    }

    pub fn exceeded(&self, why: &Invalid) -> Error {
        let owner = match self.applies_to {
            Reach::Everyone => "the administrator's",
            Reach::Client(_) => "this client's own",
            Reach::Person(_) => "the person's",
        };
        invalid_request(format!("{why}, under {owner} guardrail"))
    }
}

/// A guardrail about to take effect.
pub struct NewGuardrail<'a> {
    pub id: String,
    pub guardrail: &'a Guardrail,
    pub reach: &'a Reach,
    pub proposer: Option<&'a str>,
    pub approver: &'a Party,
    pub replaces: Option<&'a str>,
}

/// A guardrail that waits for a person.
#[derive(Serialize, Deserialize)]
pub struct Proposed {
    pub guardrail: Value,
    pub reach: Reach,
    pub replaces: Option<Replaced>,
}

impl Proposed {
    /// Policy alone can only let a client tighten its own limits.
    pub fn needs_consent(&self) -> bool {
        matches!(self.reach, Reach::Person(_))
            || self.replaces.as_ref().is_some_and(|old| old.is_relaxed)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Replaced {
    pub id: String,
    pub guardrail: Value,
    /// The new one allows something that this does not.
    pub is_relaxed: bool,
}
