//! A person's review of an MCP server's tools, as the gateway and the server exchange it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The page of the review, below the issuer.
pub const TOOLS_PATH: &str = "/tools";
/// Between a server's name and its tool's, in a group.
pub const SEPARATOR: &str = "__";
/// Of one server.
pub const MAX_TOOLS: usize = 1000;
pub const MAX_SURVEY_BYTES: usize = 8 * 1024 * 1024;

/// What one server of a group offers one person.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub sub: String,
    pub server: String,
    /// `None` only asks what the person has chosen.
    pub tools: Option<Vec<Tool>>,
}

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    /// JSON, in one spelling.
    pub definition: String,
    /// What the configuration does with it, if it has a rule there.
    pub rule: Option<Handling>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    Safe,
    Ask,
    Hidden,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    /// The hash of the definition that was reviewed, or else seen first.
    pub known: String,
    pub choice: Option<Handling>,
}

/// By each tool's name.
pub type Verdicts = BTreeMap<String, Verdict>;

impl Handling {
    /// A person can tighten a rule, and is free only where there is none.
    pub fn of(rule: Option<Self>, choice: Option<Self>) -> Self {
        match (rule, choice) {
            (Some(Self::Hidden), _) | (_, Some(Self::Hidden)) => Self::Hidden,
            (Some(Self::Safe), None) | (Some(Self::Safe) | None, Some(Self::Safe)) => Self::Safe,
            _ => Self::Ask,
        }
    }
}
