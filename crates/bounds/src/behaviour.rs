//! One thing that an agent tries to do, as the resource sees it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sayso_protocol::Identifier;

use crate::Call;
use crate::constraint::window::timestamp;
use crate::{InvalidValue, MAX_AMOUNT, Money, Violation};

/// An action, where it happens, and the facts that bounds are checked against.
#[derive(Clone, Debug)]
pub struct Behaviour {
    pub(crate) type_id: String,
    pub(crate) action: String,
    pub(crate) location: Option<Identifier>,
    facts: BTreeMap<String, Fact>,
    not_applicable: BTreeSet<String>,
}

/// Something that the resource knows about a behaviour.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fact {
    /// Names, paths or URIs, all of which must be allowed. None at all counts as missing.
    Text(Vec<String>),
    /// What the behaviour costs.
    Money(Money),
    /// How many things it uses up.
    Count(u64),
    /// Whether it makes use of a permission.
    Flag(bool),
    /// Moments, all of which must lie in a window. None at all counts as missing.
    Times(Vec<Timestamp>),
    /// The call that a plan is checked against.
    #[doc(hidden)]
    Call(Call),
}

/// Which variant of [`Fact`] a field is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FactKind {
    /// For allowlists and prefixes.
    Text,
    /// For ceilings, totals and rates of money.
    Money,
    /// For ceilings, totals and rates of things.
    Count,
    /// For permission flags.
    Flag,
    /// For windows that are not checked against the clock.
    Times,
    /// For the calls of a plan.
    #[doc(hidden)]
    Call,
}

impl Behaviour {
    /// Equal for equal behaviours. Digests of it are stored, so its form must not change.
    pub fn to_json(&self) -> serde_json::Value {
        let facts = Vec::from_iter(self.facts.iter().map(|(name, fact)| (name, fact.values())));
        serde_json::json!([self.type_id, self.action, self.location, facts, self.not_applicable])
    }

    /// A behaviour that instances of the type `type_id` may permit.
    pub fn new(type_id: impl Into<String>, action: impl Into<String>) -> Self {
        Self {
            type_id: type_id.into(),
            action: action.into(),
            location: None,
            facts: BTreeMap::new(),
            not_applicable: BTreeSet::new(),
        }
    }

    /// One call of an API, for `api_calls`. `name` is a tool's, or a route's `match`.
    pub fn call(name: impl Into<String>, arguments: serde_json::Value) -> Self {
        Call { name: name.into(), arguments: arguments.into(), is_http: false }.into()
    }

    /// Each fact, with its name.
    pub fn facts(&self) -> impl Iterator<Item = (&str, &Fact)> {
        self.facts.iter().map(|(name, fact)| (name.as_str(), fact))
    }

    /// Names the resource, which is checked against `locations`.
    #[must_use]
    pub fn location(mut self, location: Identifier) -> Self {
        self.location = Some(location);
        self
    }

    /// Adds a fact, in place of any earlier one of that name.
    #[must_use]
    pub fn fact(mut self, name: impl Into<String>, fact: Fact) -> Self {
        self.facts.insert(name.into(), fact);
        self
    }

    /// Adds a text fact with one value.
    #[must_use]
    pub fn text(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.fact(name, Fact::Text(vec![value.into()]))
    }

    /// Declares that the behaviour may lack this fact, as a search has no amount. If the fact is
    /// given all the same, it is checked.
    #[must_use]
    pub fn not_applicable(mut self, fact: impl Into<String>) -> Self {
        self.not_applicable.insert(fact.into());
        self
    }

    /// The type of the instances that may permit this.
    pub fn type_id(&self) -> &str {
        &self.type_id
    }

    /// What is checked against `actions`.
    pub fn action(&self) -> &str {
        &self.action
    }

    /// The fact of this name, unless it is missing.
    pub fn get(&self, name: &str) -> Option<&Fact> {
        self.facts.get(name).filter(|fact| match fact {
            Fact::Text(values) => !values.is_empty(),
            Fact::Times(times) => !times.is_empty(),
            Fact::Money(_) | Fact::Count(_) | Fact::Flag(_) | Fact::Call(_) => true,
        })
    }

    /// The largest of its facts that are money.
    pub fn money(&self) -> Option<&Money> {
        let amounts = self
            .facts
            .values()
            .filter_map(|it| if let Fact::Money(money) = it { Some(money) } else { None });
        amounts.max_by_key(|it| it.millionths())
    }

    pub(crate) fn texts(&self, name: &str) -> Option<&[String]> {
        match self.get(name)? {
            Fact::Text(values) => Some(values),
            _ => None,
        }
    }

    /// Whether the resource names this text fact, and could not say what it is.
    pub fn lacks_text(&self, name: &str) -> bool {
        self.facts.contains_key(name)
            && self.texts(name).is_none()
            && !self.not_applicable.contains(name)
    }

    /// The fact that the field at `path` needs, or `None` if it does not apply.
    pub(crate) fn needed(&self, name: &str, path: &str) -> Result<Option<&Fact>, Violation> {
        let fact = self.get(name);
        if fact.is_none() && !self.not_applicable.contains(name) {
            let problem = format!("cannot be checked, because this request has no `{name}`");
            return Err(Violation::new(path, problem));
        }
        Ok(fact)
    }
}

impl FactKind {
    /// Builds a fact from text. Amounts (`19.99 USD`) and counts (whole, above zero) are added up.
    /// A flag (`true` or `false`) is set if any value is. Times are RFC 3339.
    pub fn parse(self, values: &[impl AsRef<str>]) -> Result<Fact, InvalidValue> {
        let mut values = values.iter().map(AsRef::as_ref);
        match self {
            Self::Text => Ok(Fact::Text(values.map(str::to_owned).collect())),
            Self::Times => values.map(timestamp).collect::<Result<_, _>>().map(Fact::Times),
            Self::Call => Err(InvalidValue("cannot be written as text")),
            Self::Count | Self::Flag if values.len() == 0 => Err(NO_VALUE),
            Self::Count => values.try_fold(0, add_count).map(Fact::Count),
            Self::Flag => values
                .try_fold(false, |any, value| value.parse().map(|flag: bool| any || flag))
                .map(Fact::Flag)
                .map_err(|_| InvalidValue("must be `true` or `false`")),
            Self::Money => {
                let first: Money = values.next().ok_or(NO_VALUE)?.parse()?;
                let add = |sum: Money, value: &str| sum.checked_add(&value.parse()?).ok_or(NO_SUM);
                values.try_fold(first, add).map(Fact::Money)
            }
        }
    }
}

const NO_VALUE: InvalidValue = InvalidValue("must have a value");
const NO_SUM: InvalidValue =
    InvalidValue("must be in one currency, and add up to at most 1,000,000,000,000");

fn add_count(sum: u64, digits: &str) -> Result<u64, InvalidValue> {
    // Only plain digits, which also rules out zero: `010` is eight to some parsers.
    let count = digits.parse().ok().filter(|_| !digits.starts_with(['+', '0']));
    count
        .and_then(|count| sum.checked_add(count))
        .filter(|sum| *sum <= MAX_AMOUNT)
        .ok_or(InvalidValue("must be a whole number from 1 to 1,000,000,000,000"))
}

impl Fact {
    /// Each of its values as text.
    pub fn values(&self) -> Vec<String> {
        match self {
            Self::Text(values) => values.clone(),
            Self::Money(amount) => vec![amount.to_string()],
            Self::Count(count) => vec![count.to_string()],
            Self::Call(call) => vec![call.name.clone(), call.arguments.to_string()],
            Self::Flag(is_set) => vec![is_set.to_string()],
            Self::Times(times) => times.iter().map(ToString::to_string).collect(),
        }
    }
}
