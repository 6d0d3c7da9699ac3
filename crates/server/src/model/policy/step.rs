//! What policy sees of a step's call. Cedar has no maps but the tags of an entity.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use cedar_policy::{Entity, EntityUid, RestrictedExpression};
use sayso_bounds::{Decimal, Money, arguments_by_name};
use sayso_protocol::json;
use sayso_protocol::plan::CallValues;
use serde_json::{Value, json};

use super::question::{CedarError, string};
use super::schema;

#[derive(Clone, Default)]
pub struct StepContext {
    pub amount: Option<Money>,
    pub is_within_plan: bool,
    pub is_outside_plan: bool,
    pub call: Option<Arc<CallValues>>,
}

pub fn attributes() -> [(&'static str, Value); 4] {
    let (text, entity) =
        (json!({"type": "String"}), |name| json!({"type": "Entity", "name": name}));
    let amount = json!({"value": {"type": "Extension", "name": "decimal"}, "currency": text});
    let call = json!({
        "name": text, "rule": text, "facts": entity("Lists"),
        "arguments": entity("Lists"), "texts": entity("Texts"), "numbers": entity("Numbers"),
    });
    [
        ("amount", schema::optional(schema::record(amount))),
        ("call", schema::optional(schema::record(call))),
        ("within_plan", json!({"type": "Boolean"})),
        ("outside_plan", json!({"type": "Boolean"})),
    ]
}

pub fn entity_types() -> [(&'static str, Value); 3] {
    [
        ("Lists", json!({"tags": {"type": "Set", "element": {"type": "String"}}})),
        ("Texts", json!({"tags": {"type": "String"}})),
        ("Numbers", json!({"tags": {"type": "Extension", "name": "decimal"}})),
    ]
}

impl StepContext {
    pub fn to_cedar(
        &self,
        entities: &mut Vec<Entity>,
    ) -> Result<Vec<(&'static str, RestrictedExpression)>, CedarError> {
        let record = |fields: Vec<(&str, _)>| {
            RestrictedExpression::new_record(
                fields.into_iter().map(|(name, it)| (name.to_owned(), it)),
            )
        };
        let mut context = vec![
            ("within_plan", RestrictedExpression::new_bool(self.is_within_plan)),
            ("outside_plan", RestrictedExpression::new_bool(self.is_outside_plan)),
        ];
        if let Some(it) = &self.amount {
            context.push((
                "amount",
                record(vec![
                    ("value", schema::decimal(it.value())),
                    ("currency", string(it.currency())),
                ])?,
            ));
        }
        let Some(CallValues { name, rule, facts, arguments }) = self.call.as_deref() else {
            return Ok(context);
        };
        let texts = |(name, values): (String, Vec<&Value>)| {
            (name, Vec::from_iter(values.into_iter().filter_map(text)))
        };
        let arguments = BTreeMap::from_iter(
            arguments_by_name(arguments).into_iter().map(texts).filter(|(_, it)| !it.is_empty()),
        );
        let mut tagged =
            |uid: &str,
             all: &BTreeMap<String, Vec<String>>,
             tag: fn(&[String]) -> Option<RestrictedExpression>| {
                let (uid, tags) = (
                    uid.parse::<EntityUid>()?,
                    all.iter().filter_map(|(name, it)| Some((name.clone(), tag(it)?))),
                );
                entities.push(Entity::new_with_tags(uid.clone(), [], HashSet::new(), tags)?);
                Ok::<_, CedarError>(RestrictedExpression::new_entity_uid(uid))
            };
        let list = |values: &[String]| Some(schema::strings(values.iter().map(String::as_str)));
        let call = vec![
            ("name", string(name)),
            ("rule", string(rule)),
            ("facts", tagged(r#"Lists::"facts""#, facts, list)?),
            ("arguments", tagged(r#"Lists::"arguments""#, &arguments, list)?),
            ("texts", tagged(r#"Texts::"arguments""#, &arguments, |it| only(it).map(string))?),
            ("numbers", tagged(r#"Numbers::"arguments""#, &arguments, |it| number(only(it)?))?),
        ];
        context.push(("call", record(call)?));
        Ok(context)
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(
            json::decimal(number)
                .map_or_else(|| number.to_string(), |it| it.normalize().to_string()),
        ),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn only(values: &[String]) -> Option<&str> {
    if let [only] = values { Some(only) } else { None }
}

/// Only one that is written plainly, and that Cedar can hold.
fn number(text: &str) -> Option<RestrictedExpression> {
    let exact = Decimal::from_str_exact(text).ok().filter(|it| it.to_string() == text)?;
    (exact.abs() < Decimal::from(10_i64.pow(14))).then(|| schema::decimal(exact))
}
