//! Keeping `<domain>.<action>` operations in step with `domain` and `actions`.

use serde_json::Value;

use super::common::ACTIONS;
use crate::schema::DOMAIN;
use crate::{Invalid, SchemaType};

/// The part of an operation after its domain.
pub(super) fn name_in<'a>(domain: &str, operation: &'a str) -> Option<&'a str> {
    operation.strip_prefix(domain)?.strip_prefix('.')
}

pub(super) fn check(schema: &SchemaType, instance: &Value) -> Result<(), Invalid> {
    for field in schema.operation_fields() {
        let operations = instance.pointer(&format!("/boundary/{}", field.name));
        for (index, operation) in
            operations.and_then(Value::as_array).into_iter().flatten().enumerate()
        {
            if let Some(problem) = disagreement(instance, operation) {
                return Err(Invalid::new(&format!("{}[{index}]", field.path), problem));
            }
        }
    }
    Ok(())
}

/// Drops the operations that `domain` and `actions` rule out.
pub(crate) fn drop_disagreeing(schema: &SchemaType, instance: &mut Value) {
    let unchanged = instance.clone();
    for field in schema.operation_fields() {
        if let Some(Value::Array(operations)) =
            instance.pointer_mut(&format!("/boundary/{}", field.name))
        {
            operations.retain(|operation| disagreement(&unchanged, operation).is_none());
        }
    }
}

fn disagreement(instance: &Value, operation: &Value) -> Option<&'static str> {
    let domain = instance.get(DOMAIN)?.as_str()?;
    let Some(name) = name_in(domain, operation.as_str()?) else {
        return Some("must start with the value of `domain` and a dot");
    };
    // `cart.add` may be declared as the action `cart.add`, `cart` or `add`.
    let declares = |action: &str| {
        name == action
            || name.starts_with(&format!("{action}."))
            || name.ends_with(&format!(".{action}"))
    };
    let mut actions = instance.get(ACTIONS)?.as_array()?.iter().filter_map(Value::as_str);
    (!actions.any(declares)).then_some("must name one of `actions` after its domain")
}
