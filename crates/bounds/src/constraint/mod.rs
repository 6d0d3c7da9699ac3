//! The closed set of operators: how each reads its value, narrows, and judges a fact.

pub(crate) mod limit;
pub(crate) mod list;
pub(crate) mod uri;
pub(crate) mod window;

use serde_json::Value;

use self::limit::{Limit, Measure, Reach};
use self::list::{Holds, List};
use self::window::Window;
use crate::plan::{Calls, MAX_PLAN_MINUTES};
use crate::{FactKind, Invalid, read};

/// Says that a resource gave, say, text where a field needs money.
pub(crate) const WRONG_KIND: &str = "cannot be checked, because its fact is of the wrong kind";

/// What a type's file says that a field is.
#[derive(Debug)]
pub(crate) enum Operator {
    List(Holds),
    Limit(Reach, Measure),
    Window,
    Flag,
    Calls,
    /// How long a work lasts once it begins. The server enforces it.
    Minutes,
}

/// The value that an instance gives a field.
#[derive(Clone)]
pub(crate) enum Constraint {
    List(List),
    Limit(Limit),
    Window(Window),
    Flag(bool),
    Calls(Calls),
    Minutes(u64),
}

impl Operator {
    pub(crate) fn read(&self, value: &Value, path: &str) -> Result<Constraint, Invalid> {
        match self {
            Self::List(holds) => List::read(*holds, value, path).map(Constraint::List),
            Self::Limit(reach, measure) => {
                Limit::read(*reach, measure, value, path).map(Constraint::Limit)
            }
            Self::Window => Window::read(value, path).map(Constraint::Window),
            Self::Calls => Calls::read(value, path).map(Constraint::Calls),
            Self::Minutes => read::whole(value, path, MAX_PLAN_MINUTES).map(Constraint::Minutes),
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
            Self::Window | Self::Minutes => FactKind::Times,
            Self::Calls => FactKind::Call,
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
            Self::Calls => "calls",
            Self::Minutes => "minutes",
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
            (Self::Calls(inner), Self::Calls(outer)) => inner.within(outer, path),
            (Self::Minutes(inner), Self::Minutes(outer)) if inner <= outer => Ok(()),
            (Self::Minutes(_), Self::Minutes(outer)) => {
                Err(Invalid::new(path, format!("must be at most {outer}")))
            }
            _ => Err(Invalid::new(path, "belongs to another definition of this type")),
        }
    }
}
