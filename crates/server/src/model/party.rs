//! Whoever can be asked to decide, or be named in the audit log.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::Result;

/// Stored and exported as `kind:name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Party {
    /// By their `sub`.
    Person(String),
    Group(String),
    /// An approver that is not a person.
    Program(String),
    /// By the id of the rule.
    Policy(String),
    Client(String),
    Operator,
    /// Sayso itself, as when it sees a stolen token.
    Server,
}

impl Party {
    pub fn is_person(&self, sub: &str) -> bool {
        matches!(self, Self::Person(own) if own == sub)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(sub) => write!(formatter, "person:{sub}"),
            Self::Group(name) => write!(formatter, "group:{name}"),
            Self::Program(name) => write!(formatter, "program:{name}"),
            Self::Policy(rule) => write!(formatter, "policy:{rule}"),
            Self::Client(id) => write!(formatter, "client:{id}"),
            Self::Operator => formatter.write_str("operator"),
            Self::Server => formatter.write_str("server"),
        }
    }
}

impl FromStr for Party {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        let name = name.to_owned();
        Ok(match kind {
            "person" => Self::Person(name),
            "group" => Self::Group(name),
            "program" => Self::Program(name),
            "policy" => Self::Policy(name),
            "client" => Self::Client(name),
            "operator" => Self::Operator,
            "server" => Self::Server,
            _ => return Err(format!("`{text}` names no party")),
        })
    }
}

impl From<Party> for String {
    fn from(party: Party) -> Self {
        party.to_string()
    }
}

impl TryFrom<String> for Party {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
