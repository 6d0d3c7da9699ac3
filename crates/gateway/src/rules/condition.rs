//! A rule's `when`. A test gives `None` where the API could read a value in another way than we do.

use std::fmt;

use sayso_bounds::Decimal;
use sayso_protocol::json;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::pattern::is_dot_segment;
use super::template::Selector;

#[derive(Clone)]
pub struct Condition {
    pub selector: Selector,
    /// All must hold.
    pub tests: Vec<Test>,
    /// Whether a request without the value fits. `None` if that cannot be told, since the API may
    /// fill in any default.
    pub if_absent: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    OneOf(Vec<Value>),
    NoneOf(Vec<Value>),
    Prefix(String),
    Suffix(String),
    /// Of a mail address.
    Domain(String),
    AtMost(Number),
    Above(Number),
    Present(bool),
}

impl Test {
    pub fn holds(&self, value: &Value) -> Option<bool> {
        match self {
            Self::OneOf(listed) => is_among(value, listed),
            Self::NoneOf(listed) => is_among(value, listed).map(|it| !it),
            Self::Prefix(start) => has_end(value.as_str()?, start, |it, end| it.starts_with(end)),
            Self::Suffix(end) => has_end(value.as_str()?, end, |it, end| it.ends_with(end)),
            Self::Domain(domain) => Some(domain_of(value.as_str()?)?.eq_ignore_ascii_case(domain)),
            Self::AtMost(limit) => Some(number(value)? <= json::decimal(limit)?),
            Self::Above(limit) => Some(number(value)? > json::decimal(limit)?),
            Self::Present(is_wanted) => (!value.is_null()).then_some(*is_wanted),
        }
    }

    pub fn is_of_flag(&self) -> bool {
        matches!(self, Self::OneOf(listed) | Self::NoneOf(listed) if listed.iter().any(Value::is_boolean))
    }

    /// Whether `other` holds for every value for which this does.
    fn implies(&self, other: &Self) -> bool {
        let is_at_most = |one, other| json::decimal(one) <= json::decimal(other);
        match (self, other) {
            (Self::OneOf(listed), _) => listed.iter().all(|it| other.holds(it) == Some(true)),
            (Self::NoneOf(more), Self::NoneOf(fewer)) => fewer.iter().all(|it| more.contains(it)),
            (Self::Prefix(long), Self::Prefix(short)) => long.starts_with(short),
            (Self::Suffix(long), Self::Suffix(short)) => long.ends_with(short),
            (Self::AtMost(own), Self::AtMost(limit)) => is_at_most(own, limit),
            (Self::Above(own), Self::Above(limit)) => is_at_most(limit, own),
            (_, Self::Present(true)) => *self != Self::Present(false),
            _ => self == other,
        }
    }

    fn excludes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::OneOf(listed), _) => listed.iter().all(|it| other.holds(it) != Some(true)),
            (Self::AtMost(top), Self::Above(bottom)) => json::decimal(top) <= json::decimal(bottom),
            _ => false,
        }
    }
}

impl Condition {
    pub fn implies(&self, other: &Self) -> bool {
        let follows = |test| self.tests.iter().any(|own| own.implies(test));
        self.selector.written == other.selector.written
            && (self.if_absent != Some(true) || other.if_absent == Some(true))
            && other.tests.iter().all(follows)
    }

    pub fn is_impossible(&self) -> bool {
        let is_excluded = |test| self.tests.iter().any(|other| other.excludes(test));
        self.if_absent != Some(true) && self.tests.iter().any(is_excluded)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`", self.selector.written)?;
        let tests = self.tests.iter().filter_map(|test| serde_json::to_value(test).ok());
        for (index, test) in tests.enumerate() {
            for (name, operand) in test.as_object().into_iter().flatten() {
                write!(formatter, "{} {name} {operand}", if index == 0 { "" } else { "," })?;
            }
        }
        Ok(())
    }
}

/// As a query or a form would spell it.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// As an API would see it that ignores case, padding and what follows a NUL.
fn loose(text: &str) -> String {
    let text = text.split('\0').next().unwrap_or_default();
    text.trim().trim_matches(['/', '.', ' ']).to_uppercase().to_lowercase()
}

fn is_among(value: &Value, listed: &[Value]) -> Option<bool> {
    let given = scalar(value)?;
    if listed
        .iter()
        .any(|it| scalar(it).as_ref() == Some(&given) && it.is_boolean() == value.is_boolean())
    {
        return Some(true);
    }
    let differs = |other: &Value| match other {
        // An API may take 1, "on" or even "false" for true, and 7.0 or "07" for 7.
        Value::Bool(_) => value.is_boolean(),
        Value::Number(other) => number(value).is_some_and(|it| Some(it) != json::decimal(other)),
        _ => {
            let other = other.as_str().unwrap_or_default();
            let same_number = given.trim().parse::<f64>().is_ok_and(|it| other.parse() == Ok(it));
            is_plain(&given) && loose(&given) != loose(other) && !same_number
        }
    };
    listed.iter().all(differs).then_some(false)
}

/// False for text that could lead somewhere else once it is decoded, or resolved as a path.
fn is_plain(text: &str) -> bool {
    let path = text.split_once("://").map_or(text, |(_, rest)| rest);
    !is_dot_segment(text)
        && !path.contains("//")
        && !text.contains(|it: char| it.is_control() || "%\\".contains(it))
}

fn has_end(text: &str, end: &str, has: fn(&str, &str) -> bool) -> Option<bool> {
    let is_near = || has(&loose(text), &loose(end));
    (is_plain(text) && (has(text, end) || !is_near())).then(|| has(text, end))
}

/// Only of one bare address. A name, a list or a route such as `a%b@c` can hide another recipient.
fn domain_of(address: &str) -> Option<&str> {
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
    };
    let (local, domain) = address.split_once('@')?;
    (is_made_of(local, ".-_+'") && is_made_of(domain, ".-") && !domain.ends_with('.'))
        .then_some(domain)
}

/// Only one that is written plainly. A negative amount is below every limit, and may move as much.
fn number(value: &Value) -> Option<Decimal> {
    let number = match value {
        Value::Number(number) => json::decimal(number),
        _ => Decimal::from_str_exact(value.as_str()?).ok().filter(|it| *value == it.to_string()),
    };
    number.filter(|it| !it.is_sign_negative())
}
