//! What can be wrong with a type file, an instance or a behaviour.

/// A mistake in a schema type's file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct TypeError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

impl TypeError {
    /// The line of the mistake, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// What to fix, without the line.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Why a type cannot join those already known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// Another type has this id.
    #[error("the type `{0}` is already defined; remove one, or give it another id")]
    RepeatedId(String),
    /// The new type (first) means the same as a known one (second).
    #[error("`{0}` is the same schema as `{1}`, and a schema has one id only; use `{1}`")]
    SameSchema(String, String),
}

/// Why a text or number is not an amount or a fact. It reads on from the value's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub(crate) &'static str);

/// Why an instance or guardrail is malformed, or is not a subset. It prints as text that is fit for
/// an OAuth `error_description`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{path}` {problem}")]
pub struct Invalid {
    path: String,
    problem: String,
}

impl Invalid {
    pub(crate) fn new(path: &str, problem: impl ToString) -> Self {
        Self { path: printable(path), problem: printable(&problem.to_string()) }
    }

    /// The field at fault, like `boundary.time_window.end` or `actions[2]`. A fault of the whole
    /// object has the path `authorization_details`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong with it, in words that follow its name, like `must not be negative`.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

/// Why a behaviour is out of bounds. It prints as text that is fit for an OAuth `error_description`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Violation(Invalid);

impl Violation {
    pub(crate) fn new(path: &str, problem: impl ToString) -> Self {
        Self(Invalid::new(path, problem))
    }

    /// The field that does not allow the behaviour, like `boundary.category`.
    pub fn path(&self) -> &str {
        self.0.path()
    }
}

/// The start of a string that someone else chose, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 48;
    let start: String = text.chars().take(SHOWN).collect();
    if start.len() < text.len() { format!("{start}...") } else { start }
}

/// Keeps to the characters that RFC 6749 allows in `error_description`.
fn printable(text: &str) -> String {
    let allowed = |character| matches!(character, ' '..='~') && !matches!(character, '"' | '\\');
    text.chars().map(|character| if allowed(character) { character } else { '?' }).collect()
}
