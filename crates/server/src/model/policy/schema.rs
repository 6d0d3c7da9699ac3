//! The Cedar schema. Bounds take their shape, and their values, from each type's JSON Schema.

use cedar_policy::{RestrictedExpression, SchemaFragment};
use jiff::Timestamp;
use sayso_bounds::{Decimal, SchemaType, Types};
use sayso_protocol::{Identifier, json};
use serde_json::{Map, Value, json};

use super::step;
use crate::model::error::{AdminError, Result};

/// In Cedar's own syntax, for a policy's author and their editor.
pub fn policy_schema(types: &Types, resources: &[Identifier]) -> Result<String, AdminError> {
    let fragment = SchemaFragment::from_json_value(document(types, resources));
    let fragment = fragment.map_err(|error| AdminError::Refused(error.to_string()))?;
    fragment.to_cedarschema().map_err(|error| AdminError::Refused(error.to_string()))
}

pub fn document(types: &Types, resources: &[Identifier]) -> Value {
    let bounds = types.iter().map(|it| (it.id().to_owned(), optional(shape(&boundary(it)))));
    let (string, strings) = (json!({"type": "String"}), shape(&json!({"type": "array"})));
    let mut context = json!({
        "person": {"type": "Entity", "name": "Person"},
        "scopes": strings,
        "risk": string,
        "now": {"type": "Long"},
        "actions": optional(strings.clone()),
        "bounds": record(bounds.collect::<Map<_, _>>().into()),
    });
    let add = |object: Option<&mut Value>, more: &[(&str, Value)]| {
        if let Some(Value::Object(members)) = object {
            members.extend(more.iter().map(|(name, it)| ((*name).to_owned(), it.clone())));
        }
    };
    add(Some(&mut context), &step::attributes());
    let action = json!({"appliesTo": {
        "principalTypes": ["Client"], "resourceTypes": ["Resource"], "context": {"type": "Request"},
    }});
    let mut document = json!({"": {
        "commonTypes": {"Request": record(context)},
        "entityTypes": {
            "Group": {},
            "Person": {"memberOfTypes": ["Group"], "shape": record(json!({"name": string}))},
            "Client": {"shape": record(json!({"name": string, "self_registered": {"type": "Boolean"}}))},
            "Resource": {"enum": resources.iter().map(Identifier::as_str).collect::<Vec<_>>()},
        },
        "actions": {"connect": action, "step": action, "work": action, "guardrail": action},
    }});
    add(document.pointer_mut("//entityTypes"), &step::entity_types());
    document
}

/// The JSON Schema of a type's `boundary`.
pub fn boundary(schema_type: &SchemaType) -> Value {
    let boundary = schema_type.json_schema().pointer_mut("/properties/boundary").map(Value::take);
    boundary.unwrap_or_else(|| json!({"type": "object"}))
}

enum Sort {
    Record,
    Strings,
    Time,
    Count,
    Amount,
    Flag,
    Text,
}

fn sort(node: &Value) -> Sort {
    match node.get("type").and_then(Value::as_str) {
        Some("object") => Sort::Record,
        Some("array") => Sort::Strings,
        Some("integer") => Sort::Count,
        Some("number") => Sort::Amount,
        Some("boolean") => Sort::Flag,
        _ if node.get("format").is_some_and(|format| format == "date-time") => Sort::Time,
        _ => Sort::Text,
    }
}

fn members(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn shape(node: &Value) -> Value {
    match sort(node) {
        Sort::Record => {
            let required = node.get("required").and_then(Value::as_array);
            let attributes = members(node).map(|(name, member)| {
                let is_required = required.is_some_and(|names| names.iter().any(|it| it == name));
                (name.clone(), if is_required { shape(member) } else { optional(shape(member)) })
            });
            record(attributes.collect::<Map<_, _>>().into())
        }
        Sort::Strings => json!({"type": "Set", "element": {"type": "String"}}),
        Sort::Time | Sort::Count => json!({"type": "Long"}),
        Sort::Amount => json!({"type": "Extension", "name": "decimal"}),
        Sort::Flag => json!({"type": "Boolean"}),
        Sort::Text => json!({"type": "String"}),
    }
}

/// `value`, which is valid under `node`, as Cedar sees it.
pub fn convert(node: &Value, value: &Value) -> Option<RestrictedExpression> {
    let number = || json::decimal(value.as_number()?);
    Some(match sort(node) {
        Sort::Record => {
            let present = members(node).filter_map(|(name, it)| Some((name, it, value.get(name)?)));
            let fields = present.map(|(name, node, it)| Some((name.clone(), convert(node, it)?)));
            RestrictedExpression::new_record(fields.collect::<Option<Vec<_>>>()?).ok()?
        }
        Sort::Strings => {
            // The lines of a plan go by their calls.
            strings(value.as_array()?.iter().filter_map(|it| it.get("call").unwrap_or(it).as_str()))
        }
        Sort::Time => {
            RestrictedExpression::new_long(value.as_str()?.parse::<Timestamp>().ok()?.as_second())
        }
        Sort::Count => RestrictedExpression::new_long(number()?.try_into().ok()?),
        Sort::Amount => decimal(number()?),
        Sort::Flag => RestrictedExpression::new_bool(value.as_bool()?),
        Sort::Text => RestrictedExpression::new_string(value.as_str()?.to_owned()),
    })
}

/// Cedar has four decimal places. Rounded up, an amount cannot slip under a threshold.
pub fn decimal(number: Decimal) -> RestrictedExpression {
    let scale = Decimal::from(10_000);
    RestrictedExpression::new_decimal(format!("{:.4}", (number * scale).ceil() / scale))
}

pub fn strings<'a>(items: impl Iterator<Item = &'a str>) -> RestrictedExpression {
    RestrictedExpression::new_set(items.map(|it| RestrictedExpression::new_string(it.to_owned())))
}

pub fn record(attributes: Value) -> Value {
    json!({"type": "Record", "attributes": attributes})
}

pub fn optional(mut shape: Value) -> Value {
    if let Some(members) = shape.as_object_mut() {
        members.insert("required".to_owned(), false.into());
    }
    shape
}
