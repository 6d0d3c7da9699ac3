//! A request, as the policy sees it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, Request, RestrictedExpression,
    Schema,
};
use jiff::Timestamp;
use sayso_bounds::{Invalid, SchemaType, Sum, Types};
use sayso_protocol::descriptions::Risk;
use sayso_protocol::{Identifier, Scope};
use serde::Deserialize;
use serde_json::Value;

use super::schema;
use super::step::StepContext;
use crate::model::error::Result;

pub type CedarError = Box<dyn std::error::Error>;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Connect,
    Step,
    Work,
    Guardrail,
}

/// The agent that asks, and the person whose authority it asks for.
#[derive(Default)]
pub struct Requester {
    pub client_id: String,
    pub client_name: String,
    pub is_self_registered: bool,
    pub sub: String,
    pub username: String,
    pub groups: Vec<String>,
}

impl Requester {
    /// A name that a client gave itself is withheld, or it could claim another's rules.
    fn client_attributes(&self) -> HashMap<String, RestrictedExpression> {
        let name = if self.is_self_registered { "" } else { &self.client_name };
        let is_self_registered = RestrictedExpression::new_bool(self.is_self_registered);
        [("name".to_owned(), string(name)), ("self_registered".to_owned(), is_self_registered)]
            .into()
    }
}

/// One part of a request: at most one set of bounds, at one resource.
#[derive(Clone)]
pub struct Question {
    pub action: Action,
    resource: Identifier,
    scope: Scope,
    risk: Option<Risk>,
    now: Timestamp,
    bounds: Option<(SchemaType, Value)>,
    step: StepContext,
}

impl Question {
    pub fn new(action: Action, resource: &Identifier, now: Timestamp) -> Self {
        let (resource, scope) = (resource.clone(), Scope::default());
        Self {
            action,
            resource,
            scope,
            risk: None,
            now,
            bounds: None,
            step: StepContext::default(),
        }
    }

    /// Whether an agent may be there at all. The minimal scope opens only what is safe.
    pub fn connection(resource: &Identifier, now: Timestamp) -> Self {
        Self::new(Action::Connect, resource, now).for_scope(&Scope::minimal(), Some(Risk::Low))
    }

    pub fn for_scope(self, scope: &Scope, risk: Option<Risk>) -> Self {
        Self { scope: scope.clone(), risk, ..self }
    }

    pub fn of_step(self, step: StepContext) -> Self {
        Self { step, ..self }
    }

    /// A question for each of `bounds`, and for a work at each of its `locations`, so that no part
    /// passes under cover of another. A work's totals and rates are those of the whole request.
    pub fn about(
        self,
        types: &Types,
        resources: &[Identifier],
        bounds: &[Value],
    ) -> Result<Vec<Self>, Invalid> {
        let mut parts = Vec::new();
        if self.action == Action::Guardrail {
            for json in bounds {
                parts.push((types.guardrail(json)?.schema_type().clone(), json.clone(), None));
            }
        } else {
            let instances = bounds.iter().map(|json| types.instance(json));
            let instances = instances.collect::<Result<Vec<_>, _>>()?;
            let sum = Sum::of(&instances);
            for instance in &instances {
                let places = instance.locations().filter(|_| self.action == Action::Work);
                let places = places.filter(|it| !it.is_empty()).map(<[_]>::to_vec);
                let part = |json| (instance.schema_type().clone(), json, places.clone());
                parts.extend(sum.in_place_of(instance).into_iter().map(part));
            }
        }
        let mut questions = Vec::new();
        for (schema_type, json, places) in parts {
            let places = places.unwrap_or_else(|| vec![self.resource.clone()]);
            questions.extend(places.into_iter().map(|place| Self {
                // As the configuration spells it, which is how rules name it.
                resource: resources.iter().find(|it| **it == place).cloned().unwrap_or(place),
                bounds: Some((schema_type.clone(), json.clone())),
                ..self.clone()
            }));
        }
        Ok(if bounds.is_empty() { vec![self] } else { questions })
    }

    pub fn to_cedar(
        &self,
        requester: &Requester,
        schema: &Schema,
    ) -> Result<(Request, Entities), CedarError> {
        static NAMES: LazyLock<[Option<EntityTypeName>; 5]> = LazyLock::new(|| {
            ["Action", "Client", "Group", "Person", "Resource"].map(|name| name.parse().ok())
        });
        let [Some(actions), Some(clients), Some(groups), Some(people), Some(resources)] = &*NAMES
        else {
            return Err("Cedar refuses the name of an entity type".into());
        };
        let uid = |kind: &EntityTypeName, id: &str| {
            EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id))
        };
        let named = |name: &str| [("name".to_owned(), string(name))].into();
        let (client, person) = (uid(clients, &requester.client_id), uid(people, &requester.sub));
        let groups = requester.groups.iter().map(|name| uid(groups, name)).collect();
        let mut entities = vec![
            Entity::new(client.clone(), requester.client_attributes(), HashSet::new())?,
            Entity::new(person.clone(), named(&requester.username), groups)?,
        ];
        let action = match self.action {
            Action::Connect => uid(actions, "connect"),
            Action::Step => uid(actions, "step"),
            Action::Work => uid(actions, "work"),
            Action::Guardrail => uid(actions, "guardrail"),
        };
        let (resource, context) =
            (uid(resources, self.resource.as_str()), self.context(person, &mut entities)?);
        let request = Request::new(client, action, resource, context, Some(schema))?;
        Ok((request, Entities::from_entities(entities, None)?))
    }

    fn context(
        &self,
        person: EntityUid,
        entities: &mut Vec<Entity>,
    ) -> Result<Context, CedarError> {
        let risk = match self.risk {
            Some(Risk::Low) => "low",
            Some(Risk::Medium) => "medium",
            Some(Risk::High) => "high",
            None => "unknown",
        };
        let mut context = vec![
            ("person", RestrictedExpression::new_entity_uid(person)),
            ("scopes", schema::strings(self.scope.iter())),
            ("risk", string(risk)),
            ("now", RestrictedExpression::new_long(self.now.as_second())),
        ];
        context.extend(self.step.to_cedar(entities)?);
        let mut bounds = None;
        if let Some((schema_type, json)) = &self.bounds {
            let boundary = json.get("boundary").unwrap_or(&Value::Null);
            let boundary = schema::convert(&schema::boundary(schema_type), boundary);
            bounds = Some((schema_type.id().to_owned(), boundary.ok_or("unreadable bounds")?));
            if let Some(actions) = json.get("actions").and_then(Value::as_array) {
                context
                    .push(("actions", schema::strings(actions.iter().filter_map(Value::as_str))));
            }
        }
        context.push(("bounds", RestrictedExpression::new_record(bounds)?));
        Ok(Context::from_pairs(context.into_iter().map(|(name, it)| (name.to_owned(), it)))?)
    }
}

pub fn string(text: &str) -> RestrictedExpression {
    RestrictedExpression::new_string(text.to_owned())
}
