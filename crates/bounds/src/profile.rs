//! Profile documents, by which a resource says what kind of instance it wants.

use std::collections::BTreeMap;

use sayso_protocol::Identifier;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::constraint::Operator;
use crate::error::excerpt;
use crate::instance::common::COMMON;
use crate::instance::{operations, put};
use crate::{Behaviour, Instance, Invalid, SchemaType};

/// The document at a `schema_profile_uri`. It is guidance from a resource, and authorizes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The type that the instance must have.
    pub schema_type: String,
    /// The server that can issue the token.
    pub auth_server: Identifier,
    /// Scopes that the token must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_scope: Vec<String>,
    /// Claims that the token must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_claims: Vec<String>,
    /// Descriptors by dotted path, as from [`SchemaType::profile_constraints`]; or null.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub constraints: Value,
    /// Whether a person must approve the instance at the server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirmation_required: bool,
}

#[derive(Deserialize, Serialize)]
struct Descriptor {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(rename = "enum", skip_serializing_if = "Option::is_none")]
    allowed: Option<Vec<Value>>,
    #[serde(default)]
    required: bool,
}

impl Profile {
    /// A profile that asks only for an instance of this type.
    pub fn new(schema_type: impl Into<String>, auth_server: Identifier) -> Self {
        Self {
            schema_type: schema_type.into(),
            auth_server,
            required_scope: Vec::new(),
            required_claims: Vec::new(),
            constraints: Value::Null,
            confirmation_required: false,
        }
    }

    /// Whether `instance` has the profile's type and meets its `constraints`.
    ///
    /// A list must allow at least one value of its `enum`. It may hold others too, since one work
    /// serves many routes, each with a profile of its own.
    pub fn check(&self, instance: &Instance) -> Result<(), Invalid> {
        for (path, descriptor) in self.descriptors(instance)? {
            let invalid = |problem: &str| Err(Invalid::new(&excerpt(&path), problem));
            let Some(value) = instance.at(&path) else {
                if descriptor.required {
                    return invalid("is required by the resource's profile");
                }
                continue;
            };
            if descriptor.kind.is_some_and(|kind| !is_of_type(value, &kind)) {
                return invalid("is not of the JSON type that the resource's profile names");
            }
            if descriptor
                .allowed
                .is_some_and(|all| !all.iter().any(|it| allows(instance, &path, it)))
            {
                return invalid("has none of the values that the resource's profile lists");
            }
        }
        Ok(())
    }

    /// The instance to ask for: `ceiling`, narrowed to the values that the profile lists. It is
    /// within `ceiling` whatever the profile says. Amounts and times come from `ceiling` alone.
    pub fn instance(&self, ceiling: &Instance) -> Result<Instance, Invalid> {
        let schema = ceiling.schema_type();
        let mut json = ceiling.to_json();
        for (path, descriptor) in self.descriptors(ceiling)? {
            let Some(mut values) = descriptor.allowed else { continue };
            values.retain(|value| ceiling.at(&path).is_none() || allows(ceiling, &path, value));
            let Some(first) = values.first().cloned() else {
                let problem = "must allow one of the values that the resource's profile lists";
                return Err(Invalid::new(&excerpt(&path), problem));
            };
            put(&mut json, &path, if is_list(schema, &path) { values.into() } else { first });
        }
        operations::drop_disagreeing(schema, &mut json);
        let mut instance = Instance::read(schema, json)?;
        // These are the server's to assign, not the resource's.
        instance.set_work_id(None);
        instance.set_work_ref(None);
        instance.set_evidence_ref(None);
        instance.within(ceiling)?;
        self.check(&instance).map(|()| instance)
    }

    fn descriptors(&self, instance: &Instance) -> Result<BTreeMap<String, Descriptor>, Invalid> {
        if instance.schema_type().id() != self.schema_type {
            return Err(Invalid::new("type", format!("must be `{}`", excerpt(&self.schema_type))));
        }
        Option::deserialize(&self.constraints).map(Option::unwrap_or_default).map_err(|_| {
            Invalid::new("constraints", "of the profile must map paths to descriptors")
        })
    }
}

impl SchemaType {
    /// The `constraints` of a route's profile. `required` names the boundary fields that an instance
    /// must have; `fixed` holds what is the same for every request, such as the operation.
    ///
    /// A required name that is not among [`boundary_fields`](Self::boundary_fields) can never be met.
    pub fn profile_constraints(&self, required: &[impl AsRef<str>], fixed: &Behaviour) -> Value {
        let mut all = BTreeMap::new();
        let mut add = |path: &str,
                       kind: Option<&str>,
                       label: &str,
                       values: Option<Vec<String>>,
                       required| {
            if required || values.is_some() {
                let allowed = values.map(|values| values.into_iter().map(Value::from).collect());
                let (kind, description) = (kind.map(str::to_owned), Some(label.to_owned()));
                all.insert(path.to_owned(), Descriptor { kind, description, allowed, required });
            }
        };
        for name in required.iter().map(AsRef::as_ref) {
            add(&format!("boundary.{name}"), None, name, None, true);
        }
        for field in &self.0.boundary {
            let schema = field.operator.json_schema();
            let values = field.fact.as_ref().and_then(|fact| fixed.texts(fact)).map(<[_]>::to_vec);
            let is_required = required.iter().any(|name| name.as_ref() == field.name);
            add(
                &field.path,
                schema.get("type").and_then(Value::as_str),
                &field.label,
                values,
                is_required,
            );
        }
        for common in &COMMON {
            let kind = if common.is_array { "array" } else { "string" };
            add(common.name, Some(kind), common.label, common.values_in(fixed), false);
        }
        for field in &self.0.strings {
            let value = self.string_in(fixed, &field.name).filter(|_| !field.informative);
            add(
                &field.name,
                Some("string"),
                &field.label,
                value.map(|it| vec![it.into()]),
                field.required,
            );
        }
        json!(all)
    }
}

fn allows(instance: &Instance, path: &str, value: &Value) -> bool {
    match instance.list(path) {
        Some(list) => value.as_str().is_some_and(|value| list.admits(value)),
        None => instance.at(path) == Some(value),
    }
}

fn is_list(schema: &SchemaType, path: &str) -> bool {
    COMMON.iter().any(|common| common.name == path && common.is_array)
        || schema
            .0
            .boundary
            .iter()
            .any(|it| it.path == path && matches!(it.operator, Operator::List(_)))
}

fn is_of_type(value: &Value, kind: &str) -> bool {
    match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => false,
    }
}
