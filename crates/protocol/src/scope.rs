//! Sets of OAuth scopes.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The scope that an agent starts with. It covers only what needs nobody's approval.
pub const MINIMAL_SCOPE: &str = "ai-agent-minimal";

/// A set of scopes, written as a space-delimited list (RFC 6749, section 3.3).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scope(BTreeSet<String>);

/// A text has characters that no scope may have.
#[derive(Debug, thiserror::Error)]
#[error("a scope is printable ASCII without quotes or backslashes, such as orders.write")]
#[non_exhaustive]
pub struct InvalidScope;

impl Scope {
    pub fn minimal() -> Self {
        Self([MINIMAL_SCOPE.to_owned()].into())
    }

    /// Whether this one scope is in the set.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.is_subset(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The scopes, in sorted order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }
}

impl FromStr for Scope {
    type Err = InvalidScope;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        if !list.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte)) {
            return Err(InvalidScope);
        }
        Ok(Self(list.split_ascii_whitespace().map(str::to_owned).collect()))
    }
}

impl TryFrom<String> for Scope {
    type Error = InvalidScope;

    fn try_from(list: String) -> Result<Self, Self::Error> {
        list.parse()
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.iter().collect::<Vec<_>>().join(" "))
    }
}
