//! The laws that hold for an instance of any type.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sayso_bounds::{Behaviour, Description, Instance, SchemaType, Types};

use crate::text::assert_quotable;

/// 2027-01-04T12:00:00Z.
pub const NOW: Timestamp = Timestamp::constant(1_799_064_000, 0);

/// Reads lines of `fact=value|value`. A line without `=` names a fact that does not apply.
pub fn behaviour(schema: &SchemaType, lines: &str) -> Behaviour {
    let mut behaviour = Behaviour::new(schema.id(), "purchase");
    for line in lines.lines() {
        let next = match line.split_once('=') {
            None => Some(behaviour.clone().not_applicable(line)),
            Some(("location", url)) => url.parse().ok().map(|it| behaviour.clone().location(it)),
            Some((name, values)) => schema
                .fact_kind(name)
                .and_then(|kind| kind.parse(&Vec::from_iter(values.split('|'))).ok())
                .map(|fact| behaviour.clone().fact(name, fact)),
        };
        behaviour = next.unwrap_or(behaviour);
    }
    behaviour
}

pub fn covering(schema: &SchemaType, behaviour: &Behaviour) -> Option<Instance> {
    schema.covering(behaviour, NOW, SignedDuration::from_hours(1))
}

/// Gives the description, which has been checked for leaving nothing out.
pub fn check_instance(types: &Types, instance: &Instance, behaviour: &Behaviour) -> Description {
    let again = types.instance(&instance.to_json()).expect("its own JSON is valid");
    again.within(instance).expect("subset is reflexive");

    match instance.evaluate(behaviour, NOW) {
        Err(violation) => assert_quotable(&violation.to_string()),
        Ok(charges) => {
            for charge in charges {
                assert!(instance.has(&charge.field) && charge.amount >= 0 && charge.limit >= 0);
                assert!(charge.period.is_none_or(|(start, end)| (start..end).contains(&NOW)));
            }
        }
    }

    let description = instance.describe(NOW, &TimeZone::fixed(jiff::tz::offset(14)));
    for field in instance.schema_type().boundary_fields() {
        let is_shown = description.rows.iter().any(|row| row.path == format!("boundary.{field}"));
        assert_eq!(is_shown, instance.has(field), "{field} is shown if and only if it is present");
    }
    description
}

/// A subset permits nothing that its parent denies.
pub fn check_subset(child: &Instance, parent: &Instance, behaviour: &Behaviour) {
    child.within(parent).expect("the child is within its parent");
    if child.evaluate(behaviour, NOW).is_ok() {
        parent.evaluate(behaviour, NOW).expect("the parent permits what its child does");
    }
}
