//! What a server tells a resource of the allowances that a caller spends under.

use serde::{Deserialize, Serialize};

use crate::calendar::{Period, Window};

/// The id in the stream of endings that makes every [`Standing`] out of date.
pub const CHANGED: &str = "allowances";

/// All that a ledger needs to know of a caller, beside its token.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    /// In whose name it spends: a person, or a client that has no owner.
    pub principal: String,
    /// Those at this resource's ledger.
    pub allowances: Vec<Allowance>,
    /// Of all that apply to the caller, at any ledger.
    pub currencies: Vec<String>,
    pub pauses: Vec<Pause>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// A changed one has a new id.
    pub id: String,
    /// Set if it caps this agent, whomever that acts for.
    pub agent: Option<String>,
    /// In millionths.
    pub limit: i64,
    pub currency: String,
    pub period: Period,
    pub window: Window,
    pub cover: Cover,
    /// What was billed under it before the time that the resource named, by the server's records.
    pub reported: i64,
    /// How much of that the resource's own ledger lacks, as after a restore.
    #[serde(skip)]
    pub lost: i64,
}

/// Which charges count. An empty list leaves none out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// Resources, in their canonical form.
    pub apis: Vec<String>,
    /// In lower case.
    pub categories: Vec<String>,
}

/// What allowances tell charges apart by. It is stored.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tags {
    pub api: String,
    /// The agent, and those that delegated to it. Sorted.
    pub agents: Vec<String>,
    /// `None` if it has a category that could not be read, and so could be any.
    pub categories: Option<Vec<String>>,
}

impl Cover {
    /// `agent` is the one that the allowance is for, if any.
    pub fn counts(&self, agent: Option<&String>, tags: &Tags) -> bool {
        let is_listed = |own: &Vec<String>| own.iter().any(|it| self.categories.contains(it));
        agent.is_none_or(|it| tags.agents.contains(it))
            && (self.apis.is_empty() || self.apis.contains(&tags.api))
            && (self.categories.is_empty() || tags.categories.as_ref().is_none_or(is_listed))
    }
}

impl Allowance {
    pub fn counts(&self, currency: &str, tags: &Tags) -> bool {
        self.currency == currency && self.cover.counts(self.agent.as_ref(), tags)
    }
}

/// A charge that was billed above what was reserved, and the work that it has paused.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub charge: String,
    /// The work's reference.
    pub work: String,
    #[serde(default)]
    pub is_lifted: bool,
}
