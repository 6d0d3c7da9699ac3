//! The closed set of operators: how each reads its value, narrows, and judges a fact.

pub(crate) mod limit;
pub(crate) mod list;
mod uri;
pub(crate) mod window;

use serde_json::Value;

use self::limit::{Limit, Measure, Reach};
use self::list::{Holds, List};
use self::window::Window;
use crate::{FactKind, Invalid};

/// Says that a resource gave, say, text where a field needs money.
pub(crate) const WRONG_KIND: &str = "cannot be checked, because its fact is of the wrong kind";

/// What a type's file says that a field is.
#[derive(Debug)]
pub(crate) enum Operator {
    List(Holds),
    Limit(Reach, Measure),
    Window,
    Flag,
}

/// The value that an instance gives a field.
#[derive(Clone)]
pub(crate) enum Constraint {
    List(List),
    Limit(Limit),
    Window(Window),
    Flag(bool),
}

impl Operator {
    pub(crate) fn read(&self, value: &Value, path: &str) -> Result<Constraint, Invalid> {
        match self {
            Self::List(holds) => List::read(*holds, value, path).map(Constraint::List),
            Self::Limit(reach, measure) => {
                Limit::read(*reach, measure, value, path).map(Constraint::Limit)
            }
            Self::Window => Window::read(value, path).map(Constraint::Window),
            Self::Flag => value
                .as_bool()
                .map(Constraint::Flag)
                .ok_or_else(|| Invalid::new(path, "must be `true` or `false`")),
        }
    }

    pub(crate) fn fact_kind(&self) -> FactKind {
        match self {
            Self::List(_) => FactKind::Text,
            Self::Limit(_, Measure::Money) => FactKind::Money,
            Self::Limit(_, Measure::Count(_)) => FactKind::Count,
            Self::Window => FactKind::Times,
            Self::Flag => FactKind::Flag,
        }
    }

    /// Goes into stored fingerprints, so these names never change.
    pub(crate) fn meaning(&self) -> &'static str {
        match self {
            Self::List(Holds::Text) => "allowlist text",
            Self::List(Holds::Uri) => "allowlist uri",
            Self::List(Holds::Location) => "allowlist location",
            Self::List(Holds::Operation) => "allowlist operation",
            Self::List(Holds::PathPrefix) => "prefix path",
            Self::List(Holds::UriPrefix) => "prefix uri",
            Self::Limit(Reach::Each, Measure::Money) => "ceiling money",
            Self::Limit(Reach::Each, Measure::Count(_)) => "ceiling count",
            Self::Limit(Reach::Total, Measure::Money) => "total money",
            Self::Limit(Reach::Total, Measure::Count(_)) => "total count",
            Self::Limit(Reach::Rate, Measure::Money) => "rate money",
            Self::Limit(Reach::Rate, Measure::Count(_)) => "rate count",
            Self::Window => "window",
            Self::Flag => "flag",
        }
    }
}

impl Constraint {
    pub(crate) fn within(&self, outer: &Self, path: &str) -> Result<(), Invalid> {
        match (self, outer) {
            (Self::List(inner), Self::List(outer)) => inner.within(outer, path),
            (Self::Limit(inner), Self::Limit(outer)) => inner.within(outer, path),
            (Self::Window(inner), Self::Window(outer)) => inner.within(outer, path),
            (Self::Flag(true), Self::Flag(false)) => Err(Invalid::new(path, "must be `false`")),
            (Self::Flag(_), Self::Flag(_)) => Ok(()),
            _ => Err(Invalid::new(path, "belongs to another definition of this type")),
        }
    }
}
