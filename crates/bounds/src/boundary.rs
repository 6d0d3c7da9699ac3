//! The `boundary` object, which instances and guardrails share.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::constraint::{Constraint, WRONG_KIND};
use crate::read::Object;
use crate::schema::Field;
use crate::{Behaviour, Charge, Fact, Invalid, SchemaType, Violation};

/// Says that a field cannot be left open, because the outer bounds limit it.
pub(crate) const OMITTED: &str = "is required, because the bounds that this must fit have it";

/// The fields that are present, in the order of the type's file.
#[derive(Clone, Default)]
pub(crate) struct Boundary(Vec<(Arc<Field>, Constraint)>);

impl Boundary {
    pub(crate) fn read(schema: &SchemaType, value: &Value, path: &str) -> Result<Self, Invalid> {
        let object = Object::new(value, path, &schema.boundary_fields().collect::<Vec<_>>())?;
        let mut present = Vec::new();
        for field in &schema.0.boundary {
            let constraint =
                object.optional(&field.name, |it, path| field.operator.read(it, path))?;
            present.extend(constraint.map(|constraint| (Arc::clone(field), constraint)));
        }
        Ok(Self(present))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Field, &Constraint)> {
        self.0.iter().map(|(field, constraint)| (&**field, constraint))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Constraint> {
        self.iter().find(|(field, _)| field.name == name).map(|(_, constraint)| constraint)
    }

    pub(crate) fn ends_at(&self) -> Option<Timestamp> {
        let ends = self.iter().filter_map(|(field, constraint)| match constraint {
            Constraint::Window(window) if field.fact.is_none() => Some(window.end),
            _ => None,
        });
        ends.min()
    }

    pub(crate) fn limits(&self, now: Timestamp) -> Vec<Charge> {
        let limits = self.iter().flat_map(|(field, constraint)| match constraint {
            Constraint::Limit(limit) => Vec::from_iter(limit.charge(&field.name, 0, now)),
            Constraint::Calls(calls) => calls.limits(),
            _ => Vec::new(),
        });
        limits.collect()
    }

    pub(crate) fn within(&self, outer: &Self) -> Result<(), Invalid> {
        if outer.is_empty() && !self.is_empty() {
            return Err(Invalid::new(
                "boundary",
                "must be empty, as the outer bounds permit nothing",
            ));
        }
        outer.iter().try_for_each(|(field, outer)| match self.get(&field.name) {
            Some(inner) => inner.within(outer, &field.path),
            None => Err(Invalid::new(&field.path, OMITTED)),
        })
    }

    pub(crate) fn evaluate(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
    ) -> Result<Vec<Charge>, Violation> {
        if self.is_empty() {
            return Err(Violation::new("boundary", "is empty or absent, and so permits nothing"));
        }
        let mut charges = Vec::new();
        for (field, constraint) in self.iter() {
            let path = &field.path;
            let fact = match &field.fact {
                Some(name) => behaviour.needed(name, path)?,
                None => None,
            };
            match (constraint, fact) {
                (Constraint::List(list), fact) => list.check(fact, path)?,
                (Constraint::Window(window), _) if field.fact.is_none() => {
                    window.check_clock(now, path)?
                }
                (Constraint::Calls(calls), _) => {
                    let misfit = |_| Violation::new(path, "has no line that allows this call");
                    charges.extend(calls.fit(behaviour, &[]).map_err(misfit)?);
                }
                (Constraint::Minutes(_), _) => {}
                // The resource has declared that the fact does not apply.
                (_, None) => {}
                (Constraint::Window(window), Some(fact)) => window.check(fact, path)?,
                (Constraint::Limit(limit), Some(fact)) => {
                    charges.extend(limit.charge(&field.name, limit.check(fact, path)?, now));
                }
                (Constraint::Flag(false), Some(Fact::Flag(true))) => {
                    return Err(Violation::new(path, "is `false`, and this request needs it"));
                }
                (Constraint::Flag(_), Some(Fact::Flag(_))) => {}
                (Constraint::Flag(_), Some(_)) => return Err(Violation::new(path, WRONG_KIND)),
            }
        }
        Ok(charges)
    }
}
