//! An input is an instance, changes that make a child of it, a guardrail, and a behaviour.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use sayso_bounds::{Behaviour, Description, Fact, Guardrail, Instance, SchemaType, Types};
use sayso_protocol::json;
use serde_json::Value;

use crate::laws::{NOW, behaviour, check_instance, check_subset, covering};
use crate::text::{assert_quotable, assert_visible, decoded, has_dot_segment, parts};

/// Between them, these use every operator.
static TYPES: LazyLock<Types> = LazyLock::new(|| {
    let mut types = Types::builtin();
    for file in [
        include_str!("../../examples/types/calendar.toml"),
        include_str!("../../examples/types/documents.toml"),
        include_str!("../../examples/types/service-usage.toml"),
        parts::<2>(include_str!("../seeds/types/payouts"))[0],
    ] {
        types.add(SchemaType::parse(file).expect("a valid type")).expect("a new type");
    }
    types
});

pub fn check(input: &str) {
    let [instance, changes, guardrail, facts] = parts(input);
    let Ok(mut json) = json::parse(instance.as_bytes()) else { return };
    let parent = match TYPES.instance(&json) {
        Ok(parent) => parent,
        Err(invalid) => return assert_quotable(&invalid.to_string()),
    };
    assert_eq!(parent.to_json(), json);
    let behaviour = behaviour(parent.schema_type(), facts);
    assert_all_visible(&check_instance(&TYPES, &parent, &behaviour));
    check_facts(&parent, &behaviour);

    if let Some(narrowest) = covering(parent.schema_type(), &behaviour) {
        assert_all_visible(&check_instance(&TYPES, &narrowest, &behaviour));
        narrowest.evaluate(&behaviour, NOW).expect("it covers the behaviour");
    }
    if let Ok(changes) = json::parse(changes.as_bytes()) {
        merge(&mut json, changes);
        match TYPES.derived(&json, &parent) {
            Ok(child) => check_subset(&child, &parent, &behaviour),
            Err(invalid) => assert_quotable(&invalid.to_string()),
        }
    }
    if let Ok(Ok(guardrail)) = json::parse(guardrail.as_bytes()).map(|it| TYPES.guardrail(&it)) {
        check_guardrail(&guardrail, &parent, &behaviour);
    }
}

/// RFC 7396.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(members), Value::Object(patch)) => {
            for (name, value) in patch {
                match value {
                    Value::Null => drop(members.remove(&name)),
                    value => merge(members.entry(name).or_insert(Value::Null), value),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn check_facts(instance: &Instance, behaviour: &Behaviour) {
    if let Some(Fact::Money(money)) = behaviour.get("amount") {
        assert_eq!(money.to_string().replace(',', "").parse().as_ref(), Ok(money));
    }
    for (field, fact) in [("folders", "path"), ("accounts", "account")] {
        if let Some(Fact::Text(paths)) = behaviour.get(fact)
            && instance.has(field)
            && instance.evaluate(behaviour, NOW).is_ok()
        {
            assert!(!paths.iter().any(|path| has_dot_segment(&decoded(path))));
        }
    }
}

fn check_guardrail(guardrail: &Guardrail, instance: &Instance, behaviour: &Behaviour) {
    guardrail.within(guardrail).expect("subset is reflexive");
    assert_all_visible(&guardrail.describe(NOW, &TimeZone::UTC));
    let mut filled = instance.clone();
    if filled.fill_from(std::slice::from_ref(guardrail)).is_ok() {
        check_subset(&filled, instance, behaviour);
    }
    if filled.within_guardrail(guardrail).is_ok() && filled.evaluate(behaviour, NOW).is_ok() {
        guardrail.evaluate(behaviour, NOW).expect("a guardrail permits what is within it");
    }
}

fn assert_all_visible(description: &Description) {
    assert_visible(&description.headline);
    description.rows.iter().for_each(|row| assert_visible(&row.words));
}
