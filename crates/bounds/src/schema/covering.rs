//! The narrowest instance that permits one behaviour.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::{DOMAIN, Field};
use crate::constraint::Operator;
use crate::constraint::limit::{DAY, Limit, Measure, Reach, Unit};
use crate::instance::common::COMMON;
use crate::{Behaviour, Fact, Instance, SchemaType, money};

impl SchemaType {
    /// The narrowest instance that permits `behaviour` from `now`, for as long as `valid_for` if
    /// the type has a window on the clock. A field for which there is no fact is left open.
    ///
    /// `None` if there is no such instance, or if an amount is missing: an unknown price is no
    /// reason to suggest an unlimited budget.
    pub fn covering(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
        valid_for: SignedDuration,
    ) -> Option<Instance> {
        let mut boundary = Map::new();
        let start = Timestamp::from_second(now.as_second()).ok()?;
        let clock = Fact::Times(vec![start, start.checked_add(valid_for).ok()?]);
        for field in &self.0.boundary {
            let fact = match (&field.fact, &field.operator) {
                (Some(name), Operator::Limit(..)) => behaviour.needed(name, &field.path).ok()?,
                (Some(name), Operator::Flag) => behaviour
                    .needed(name, &field.path)
                    .map(|it| it.or(Some(&Fact::Flag(false))))
                    .unwrap_or_default(),
                (Some(name), _) => behaviour.get(name),
                (None, _) => Some(&clock),
            };
            if let Some(value) = narrowest(field, fact) {
                boundary.insert(field.name.clone(), value);
            }
        }
        let mut object = Map::new();
        object.insert("type".into(), self.id().into());
        object.insert("boundary".into(), boundary.into());
        for common in &COMMON {
            if let Some(values) = common.values_in(behaviour) {
                let value = if common.is_array { distinct(&values) } else { json!(values.first()) };
                object.insert(common.name.into(), value);
            }
        }
        for field in &self.0.strings {
            if let Some(value) = self.string_in(behaviour, &field.name) {
                object.insert(field.name.clone(), value.into());
            }
        }
        // A fact that no field can hold has left its field open, which must not pass for narrow.
        let instance = Instance::read(self, object.into()).ok()?;
        let has_fact =
            |field: &Field| field.fact.as_ref().is_some_and(|it| behaviour.get(it).is_some());
        let complete = self.0.boundary.iter().all(|it| instance.has(&it.name) || !has_fact(it));
        (complete && instance.evaluate(behaviour, now).is_ok()).then_some(instance)
    }

    /// A fact without which [`covering`](Self::covering) never gives an instance that has the
    /// `required` boundary fields, for behaviours that have only `fixed` and the `varying` facts.
    pub fn missing_to_cover(
        &self,
        fixed: &Behaviour,
        varying: &[&str],
        required: &[String],
    ) -> Option<&str> {
        let lacks = |name: &&str| fixed.get(name).is_none() && !varying.contains(name);
        let of_boundary = self.0.boundary.iter().find_map(|field| {
            let name = field.fact.as_deref().filter(lacks)?;
            let applies = fixed.needed(name, &field.path).is_err();
            let is_needed = match field.operator {
                Operator::Limit(..) if applies => true,
                Operator::Limit(_, Measure::Count(_)) | Operator::Flag if !applies => false,
                _ => required.contains(&field.name),
            };
            is_needed.then_some(name)
        });
        let of_strings = self.0.strings.iter().filter(|field| field.required).find_map(|field| {
            let operations = self.operation_fields().filter(|_| field.name == DOMAIN);
            let sources = operations.filter_map(|it| it.fact.as_deref());
            let sources = Vec::from_iter(sources.chain([field.name.as_str()]));
            sources.first().copied().filter(|_| sources.iter().all(lacks))
        });
        of_boundary.or(of_strings)
    }

    /// What a behaviour says of a string field: a fact of that name, or its operation's domain.
    pub(crate) fn string_in<'a>(&self, behaviour: &'a Behaviour, name: &str) -> Option<&'a str> {
        let first = |fact: &str| behaviour.texts(fact)?.first().map(String::as_str);
        let domain =
            || self.operation_fields().find_map(|it| first(it.fact.as_ref()?)?.split('.').next());
        first(name).or_else(|| domain().filter(|_| name == DOMAIN))
    }
}

fn narrowest(field: &Field, fact: Option<&Fact>) -> Option<Value> {
    match (&field.operator, fact) {
        (Operator::List(_), Some(Fact::Text(values))) => Some(distinct(values)),
        (Operator::Flag, Some(Fact::Flag(flag))) => Some(json!(flag)),
        (Operator::Window, Some(Fact::Times(times))) => {
            let start = *times.iter().min()?;
            let end =
                start.checked_add(SignedDuration::from_secs(1)).ok()?.max(*times.iter().max()?);
            Some(json!({"start": start, "end": end}))
        }
        (Operator::Limit(reach, measure), fact) => {
            let (millionths, unit) = match (measure, fact) {
                (Measure::Money, Some(Fact::Money(money))) => {
                    (money.millionths(), Unit::Currency(money.currency().to_owned()))
                }
                (Measure::Count(noun), Some(Fact::Count(count))) => {
                    (money::millionths((*count).into()).ok()?, Unit::Things(noun.clone()))
                }
                (Measure::Count(noun), None) => (0, Unit::Things(noun.clone())),
                _ => return None,
            };
            let period = (*reach == Reach::Rate).then_some(DAY);
            Some(Limit { millionths, unit, reach: *reach, period }.to_json())
        }
        _ => None,
    }
}

fn distinct(values: &[String]) -> Value {
    json!(values.iter().collect::<BTreeSet<_>>())
}
