//! The bounds of one work, task or narrowed copy.

pub(crate) mod common;
mod evaluate;
mod narrow;
pub(crate) mod operations;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::Identifier;
use serde_json::{Value, json};

use self::common::{ACTIONS, COMMON, LOCATIONS};
use crate::boundary::Boundary;
use crate::constraint::Constraint;
use crate::constraint::list::List;
use crate::plan;
use crate::read::{self, FRAMEWORK, Object};
use crate::{Charge, Invalid, SchemaType};

/// A valid element of `authorization_details`. [`Types`](crate::Types) makes them.
#[derive(Clone)]
pub struct Instance(Arc<Content>);

#[derive(Clone)]
struct Content {
    schema: SchemaType,
    json: Value,
    common: BTreeMap<&'static str, List>,
    locations: Option<Vec<Identifier>>,
    boundary: Boundary,
}

impl Instance {
    /// `json` must name `schema` as its type.
    pub(crate) fn read(schema: &SchemaType, json: Value) -> Result<Self, Invalid> {
        let mut known = vec!["type"];
        known.extend(schema.0.strings.iter().map(|field| field.name.as_str()));
        known.extend((!schema.is_plain()).then_some("boundary"));
        known.extend(COMMON.map(|common| common.name));
        known.extend(FRAMEWORK.map(|(name, _)| name));
        let object = Object::new(&json, "", &known)?;

        for field in &schema.0.strings {
            if field.required {
                object.required(&field.name, read::string)?;
            } else {
                object.optional(&field.name, read::string)?;
            }
        }
        for (name, _) in FRAMEWORK {
            object.optional(name, read::string)?;
        }
        let mut common = BTreeMap::new();
        for field in &COMMON {
            let list = object.optional(field.name, |value, path| {
                if field.is_array {
                    List::read(field.holds, value, path)
                } else {
                    List::read_one(value, path)
                }
            })?;
            common.extend(list.map(|list| (field.name, list)));
        }
        let boundary = if schema.is_plain() {
            Boundary::default()
        } else {
            object.required("boundary", |value, path| Boundary::read(schema, value, path))?
        };
        read::check_size(&json)?;
        if schema.is_plan() {
            plan::check(&boundary, &common)?;
        }
        operations::check(schema, &json)?;

        let locations =
            common.get(LOCATIONS).map(|list| list.items.iter().flat_map(|it| it.parse()).collect());
        Ok(Self(Arc::new(Content { schema: schema.clone(), json, common, locations, boundary })))
    }

    /// The instance as it was written, with whatever has been set since.
    pub fn to_json(&self) -> Value {
        self.0.json.clone()
    }

    /// Its type.
    pub fn schema_type(&self) -> &SchemaType {
        &self.0.schema
    }

    /// The actions that it allows, or `None` if it leaves them open.
    pub fn actions(&self) -> Option<&[String]> {
        self.list(ACTIONS).map(|list| list.items.as_slice())
    }

    /// The resources that it is for, or `None` if it leaves them open.
    pub fn locations(&self) -> Option<&[Identifier]> {
        self.0.locations.as_deref()
    }

    /// The work that this is, or is a task of.
    pub fn work_id(&self) -> Option<&str> {
        self.string("work_id")
    }

    /// The reference by which a resource finds a task's work.
    pub fn work_ref(&self) -> Option<&str> {
        self.string("work_ref")
    }

    /// The reference to the record of its approval.
    pub fn evidence_ref(&self) -> Option<&str> {
        self.string("evidence_ref")
    }

    /// Sets or removes `work_id`.
    pub fn set_work_id(&mut self, work_id: Option<&str>) {
        self.assign("work_id", work_id);
    }

    /// Sets or removes `work_ref`.
    pub fn set_work_ref(&mut self, work_ref: Option<&str>) {
        self.assign("work_ref", work_ref);
    }

    /// Sets or removes `evidence_ref`.
    pub fn set_evidence_ref(&mut self, evidence_ref: Option<&str>) {
        self.assign("evidence_ref", evidence_ref);
    }

    /// Replaces `actions`, unless the result would be invalid, as when an operation disagrees.
    pub fn set_actions(&mut self, actions: &[String]) -> Result<(), Invalid> {
        self.replace(ACTIONS, json!(actions))
    }

    /// Replaces `locations`, unless the result would be past a limit on size.
    pub fn set_locations(&mut self, locations: &[Identifier]) -> Result<(), Invalid> {
        self.replace(LOCATIONS, json!(locations))
    }

    /// When its window on the clock closes, if it has one.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.0.boundary.ends_at()
    }

    /// How long it lasts once it begins, if it says so.
    pub fn lifetime(&self) -> Option<Duration> {
        let Constraint::Minutes(minutes) = self.0.boundary.get("minutes")? else { return None };
        Some(Duration::from_mins(*minutes))
    }

    /// Whether `boundary` has a field of this name.
    pub fn has(&self, field: &str) -> bool {
        self.0.boundary.get(field).is_some()
    }

    /// Whether it has a total or a rate, and so needs a ledger.
    pub fn is_cumulative(&self) -> bool {
        !self.limits(Timestamp::UNIX_EPOCH).is_empty()
    }

    /// Its totals and rates as charges of nothing, for showing what has been used.
    pub fn limits(&self, now: Timestamp) -> Vec<Charge> {
        self.0.boundary.limits(now)
    }

    pub(crate) fn boundary(&self) -> &Boundary {
        &self.0.boundary
    }

    pub(crate) fn string(&self, name: &str) -> Option<&str> {
        self.0.json.get(name)?.as_str()
    }

    /// The value at a dotted path.
    pub(crate) fn at(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.0.json, |value, name| value.get(name))
    }

    /// The common field or boundary list at a dotted path.
    pub(crate) fn list(&self, path: &str) -> Option<&List> {
        match path.strip_prefix("boundary.").and_then(|name| self.0.boundary.get(name)) {
            Some(Constraint::List(list)) => Some(list),
            _ => self.0.common.get(path),
        }
    }

    fn assign(&mut self, name: &str, value: Option<&str>) {
        if let Some(members) = Arc::make_mut(&mut self.0).json.as_object_mut() {
            match value {
                Some(value) => members.insert(name.into(), value.into()),
                None => members.remove(name),
            };
        }
    }

    fn replace(&mut self, path: &str, value: Value) -> Result<(), Invalid> {
        let mut json = self.to_json();
        put(&mut json, path, value);
        *self = Self::read(&self.0.schema, json)?;
        Ok(())
    }
}

/// Sets the member at a dotted path, if the object that would hold it exists.
pub(crate) fn put(json: &mut Value, path: &str, value: Value) {
    let mut names = path.split('.');
    let last = names.next_back().unwrap_or(path);
    if let Some(Value::Object(members)) = names.try_fold(json, |json, name| json.get_mut(name)) {
        members.insert(last.into(), value);
    }
}

/// Shows only the type, which keeps a person's bounds out of logs.
impl fmt::Debug for Instance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Instance")
            .field("type", &self.0.schema.id())
            .finish_non_exhaustive()
    }
}
