//! Plans: what a resource and the server tell each other about calls that need no prompt.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Scope;

/// The built-in type whose terms are an API's own rules.
pub const PLAN_TYPE: &str = "api_calls";

/// What a resource says of a call that a plan names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallWords {
    /// Like `Send mail to …`.
    pub title: String,
    /// What its steps need.
    pub scope: Scope,
    /// It can cost money.
    pub is_costing: bool,
    /// Its arguments are below `path`, `query`, `body` and `header`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_http: bool,
    /// Those that it is known to take.
    pub arguments: Vec<String>,
}

/// By the name of the call.
pub type Glossary = BTreeMap<String, CallWords>;

/// Why no plan can have a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Unplannable {
    #[error("is not a call of this API; give a tool's name, or a route's `match`")]
    Unknown,
    #[error("needs no approval; leave it out")]
    Unasked,
    #[error("is approved one call at a time; leave it out, and make the call when you need it")]
    EveryTime,
}

/// The document at `sayso_call_uri`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Call(CallWords),
    Unplannable(Unplannable),
}

/// All that can stand in for a prompt of one token.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cover {
    /// The oldest first.
    pub plans: Vec<ActivePlan>,
    pub reusable: Vec<Reusable>,
    /// The digests of the held calls that have an open approval of their own.
    pub asked: Vec<String>,
    /// Those that the client may seek. `None` is every scope.
    pub scopes: Option<Scope>,
    /// Policy could refuse a covered call, or have somebody asked.
    pub is_reviewed: bool,
    /// Policy reads a call's facts and arguments.
    pub reads_calls: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ActivePlan {
    /// The `work_id`.
    pub id: String,
    /// Each with its reference, the work first.
    pub instances: Vec<(String, Value)>,
    pub expires_at: Timestamp,
    /// The person made it from a step.
    pub is_given: bool,
}

/// A step that was approved for all of its scope.
#[derive(Serialize, Deserialize)]
pub struct Reusable {
    pub approval: String,
    pub scope: Scope,
    pub until: Timestamp,
}

/// A call as policy sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallValues {
    pub name: String,
    /// The `match` of its rule.
    pub rule: String,
    pub facts: BTreeMap<String, Vec<String>>,
    /// With `{}` for each hidden value.
    pub arguments: Value,
}

/// A covered step, for policy to judge.
#[derive(Serialize, Deserialize)]
pub struct Review {
    pub token: String,
    pub scope: Scope,
    pub amount: Option<String>,
    pub calls: Vec<CallValues>,
    /// The reference of the work that pays.
    pub instance: Option<String>,
    /// Or else an earlier approval is reused.
    pub is_planned: bool,
}

/// How a step stands to the caller's plans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placing {
    /// A plan covers it, and policy asks all the same.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_within: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside: Option<Outside>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<More>,
    /// In a group of MCP servers, the one that gets the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outside {
    /// The ids of the plans that it departs from.
    pub plans: Vec<String>,
    /// What differs. Its values are quoted as in a reason.
    pub words: String,
}

/// What a person who wants to allow more calls like this one is offered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct More {
    /// A line of a plan, without `times`.
    pub line: Value,
    /// Other calls that the same bounds suit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
}

impl Placing {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
