//! What `sayso explain` finds. In JSON, this is the output of `--json`.

use std::collections::BTreeMap;

use sayso_bounds::{Behaviour, Fact};
use serde::Serialize;
use serde_json::Value;

use crate::route::Bounds;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub api: String,
    pub route: Option<String>,
    pub lookups: Vec<LookedUp>,
    /// Only on a bounded route.
    pub bounded: Option<Judged>,
    pub scope: Option<String>,
    pub reason: Option<String>,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Serialize)]
pub struct Field {
    pub name: String,
    /// As the request has it.
    pub value: String,
    /// The amount leaves it out, which is why the person is asked.
    pub uncounted: bool,
    /// On one line, with its escapes.
    #[serde(skip)]
    pub shown: String,
}

#[derive(Serialize)]
pub struct LookedUp {
    pub target: String,
    pub answer: Option<Value>,
    pub problem: Option<String>,
    /// The problem is that the upstream could not be asked, and not what it answered.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(rename = "type")]
    pub type_id: String,
    pub action: String,
    /// Each fact of the boundary, and any other that the route gives. One that the request lacks
    /// has no values.
    pub facts: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Serialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    #[default]
    Forward,
    Ask,
    Refuse {
        status: u16,
        description: String,
    },
}

impl Judged {
    pub(super) fn of(bounds: &Bounds, behaviour: &Behaviour) -> Self {
        let values = |name| match behaviour.get(name) {
            Some(Fact::Text(values)) => values.clone(),
            Some(Fact::Money(amount)) => vec![amount.to_string()],
            Some(Fact::Count(count)) => vec![count.to_string()],
            Some(Fact::Flag(is_set)) => vec![is_set.to_string()],
            Some(Fact::Times(times)) => times.iter().map(ToString::to_string).collect(),
            _ => Vec::new(),
        };
        let of_boundary = bounds.schema_type.facts().into_iter().map(|(name, _)| name);
        let names = of_boundary.chain(bounds.given.iter().map(String::as_str));
        Self {
            type_id: behaviour.type_id().to_owned(),
            action: behaviour.action().to_owned(),
            facts: names.map(|name| (name.to_owned(), values(name))).collect(),
        }
    }
}
