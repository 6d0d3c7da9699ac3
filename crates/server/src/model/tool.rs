//! A tool of an MCP server, as a person reviews it.

use sayso_protocol::tools::{Handling, SEPARATOR};
use sayso_protocol::{Identifier, secret};
use serde_json::Value;

pub struct StoredTool {
    pub resource: Identifier,
    pub server: String,
    /// With its server's.
    pub name: String,
    pub known: String,
    pub latest: String,
    pub rule: Option<Handling>,
    pub choice: Option<Handling>,
}

impl StoredTool {
    /// Its name in a form. A choice therefore holds only for the definition that was shown.
    pub fn field(&self) -> String {
        format!("{:.22}", secret::hash_parts([self.resource.canonical(), &self.name, &self.latest]))
    }

    pub fn own_name(&self) -> &str {
        self.name.split_once(SEPARATOR).map_or(&self.name, |(_, own)| own)
    }

    pub fn has_changed(&self) -> bool {
        self.known != self.latest
    }

    pub fn needs_review(&self) -> bool {
        self.handling() != Handling::Hidden
            && (self.has_changed() || self.rule.or(self.choice).is_none())
    }

    /// What happens to a call now.
    pub fn handling(&self) -> Handling {
        match Handling::of(self.rule, self.choice) {
            Handling::Safe if self.has_changed() => Handling::Ask,
            usual => usual,
        }
    }

    pub fn can_be(&self, choice: Handling) -> bool {
        Handling::of(self.rule, Some(choice)) == choice
    }

    pub fn definition(&self) -> Value {
        serde_json::from_str(&self.latest).unwrap_or_default()
    }
}
