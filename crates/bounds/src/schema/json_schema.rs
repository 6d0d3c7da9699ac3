//! The JSON Schema of a type. It guides clients; validation is stricter and does not use it.

use serde_json::{Map, Value, json};

use super::Field;
use crate::constraint::Operator;
use crate::constraint::limit::{CALENDAR, Measure, PERIODS, Reach};
use crate::constraint::list::Holds;
use crate::instance::common::COMMON;
use crate::plan;
use crate::read::FRAMEWORK;
use crate::{MAX_AMOUNT, MAX_LIST_ITEMS, MAX_STRING_CHARS, SchemaType};

impl SchemaType {
    /// A JSON Schema (2020-12) that accepts every valid instance.
    pub fn json_schema(&self) -> Value {
        let mut properties = Map::new();
        let mut required = vec!["type"];
        properties.insert("type".into(), json!({"const": self.id()}));
        for common in &COMMON {
            let schema = if common.is_array { list(common.holds) } else { string() };
            properties.insert(common.name.into(), titled(schema, common.label));
        }
        for (name, label) in FRAMEWORK {
            properties.insert(name.into(), titled(string(), label));
        }
        for field in &self.0.strings {
            properties.insert(field.name.clone(), titled(string(), &field.label));
            required.extend(field.required.then_some(field.name.as_str()));
        }
        if !self.is_plain() {
            let fields = self.0.boundary.iter();
            let fields = fields.map(|field| {
                let schema = titled(field.operator.json_schema(), &field.label);
                (field.name.clone(), with(schema, "description", &explained(field)))
            });
            properties.insert("boundary".into(), object(fields.collect(), &[]));
            required.push("boundary");
        }
        let schema = titled(object(properties, &required), self.title());
        with(schema, "$schema", "https://json-schema.org/draft/2020-12/schema")
    }

    /// The type's entry at the authorization details types metadata endpoint.
    pub fn metadata(&self) -> Value {
        let description = self.0.description.as_deref().unwrap_or(self.title());
        json!({"description": description, "schema": self.json_schema()})
    }
}

impl Operator {
    pub(crate) fn json_schema(&self) -> Value {
        match self {
            Self::List(holds) => list(*holds),
            Self::Limit(reach, measure) => limit(*reach, measure),
            Self::Window => {
                let time = json!({"type": "string", "format": "date-time"});
                all_required(vec![("start", time.clone()), ("end", time)])
            }
            Self::Flag => json!({"type": "boolean"}),
            Self::Calls => plan::json_schema(),
            Self::Minutes => {
                json!({"type": "integer", "minimum": 1, "maximum": plan::MAX_PLAN_MINUTES})
            }
        }
    }
}

/// What a field means, which its shape does not show: a total and a ceiling look alike.
fn explained(field: &Field) -> String {
    let words = match &field.operator {
        Operator::Limit(reach, measure) => {
            let what = match measure {
                Measure::Money => "money",
                Measure::Count([_, many]) => many,
            };
            let when = match reach {
                Reach::Each => "at a time",
                Reach::Total if matches!(measure, Measure::Money) => "in total, or in each period",
                Reach::Total => "in total",
                Reach::Rate => "in each period",
            };
            return format!("The most {what} {when}.");
        }
        Operator::List(Holds::Text) => "Only these are allowed.",
        Operator::List(Holds::Uri | Holds::Location) => "Only these, like https://shop.example.",
        Operator::List(Holds::Operation) => "Only these, like ecommerce.purchase.",
        Operator::List(Holds::PathPrefix) => "Only what is under these paths, like /reports.",
        Operator::List(Holds::UriPrefix) => {
            "Only what is under these addresses, like https://files.example/reports."
        }
        Operator::Window if field.fact.is_none() => "Only in this time. These bounds end with it.",
        Operator::Window => "The earliest and the latest time that is allowed.",
        Operator::Flag => "Whether this is allowed.",
        Operator::Calls => "The calls that need no prompt. A call must fit one line.",
        Operator::Minutes => "How long a plan lasts once it begins.",
    };
    words.to_owned()
}

fn limit(reach: Reach, measure: &Measure) -> Value {
    let number = |kind| json!({"type": kind, "minimum": 0, "maximum": MAX_AMOUNT});
    let mut members = match measure {
        Measure::Count(_) if reach != Reach::Rate => return number("integer"),
        Measure::Count(_) => vec![("value", number("integer"))],
        Measure::Money => vec![
            ("value", number("number")),
            ("currency", json!({"type": "string", "pattern": "^[A-Z]{3}$"})),
        ],
    };
    if reach == Reach::Rate {
        members.push(("period", json!({"enum": PERIODS.map(|period| period.name)})));
    }
    let mut schema = all_required(members);
    if let (Reach::Total, Some(Value::Object(members))) = (reach, schema.get_mut("properties")) {
        members.insert("period".to_owned(), json!({"enum": CALENDAR.map(|period| period.name)}));
    }
    schema
}

fn list(holds: Holds) -> Value {
    let items = match holds {
        Holds::Text => string(),
        Holds::Operation => with(string(), "pattern", r"^[^.]+(\.[^.]+)+$"),
        Holds::PathPrefix => with(string(), "pattern", "^/"),
        Holds::Uri | Holds::Location | Holds::UriPrefix => {
            with(string(), "pattern", "^[A-Za-z][A-Za-z0-9+.-]*:")
        }
    };
    json!({"type": "array", "items": items, "maxItems": MAX_LIST_ITEMS})
}

fn string() -> Value {
    json!({"type": "string", "minLength": 1, "maxLength": MAX_STRING_CHARS})
}

fn all_required(members: Vec<(&str, Value)>) -> Value {
    let names: Vec<_> = members.iter().map(|(name, _)| *name).collect();
    object(members.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect(), &names)
}

fn object(properties: Map<String, Value>, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn titled(schema: Value, title: &str) -> Value {
    with(schema, "title", title)
}

fn with(mut schema: Value, keyword: &str, value: &str) -> Value {
    if let Some(members) = schema.as_object_mut() {
        members.insert(keyword.into(), value.into());
    }
    schema
}
