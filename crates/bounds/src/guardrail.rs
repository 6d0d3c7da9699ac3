//! Upper bounds on the instances of one type.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::boundary::Boundary;
use crate::read::{self, Object};
use crate::{Behaviour, Charge, Invalid, SchemaType, Violation};

/// A valid guardrail. It bounds only the fields that it mentions, and only its own type.
#[derive(Clone)]
pub struct Guardrail {
    schema: SchemaType,
    pub(crate) json: Arc<Value>,
    pub(crate) boundary: Arc<Boundary>,
}

impl Guardrail {
    pub(crate) fn read(schema: &SchemaType, value: &Value) -> Result<Self, Invalid> {
        if schema.is_plain() {
            return Err(Invalid::new("type", "has no boundary, so it can have no guardrail"));
        }
        let object = Object::new(value, "", &["type", "boundary"])?;
        let boundary = object.required("boundary", |it, path| Boundary::read(schema, it, path))?;
        if boundary.is_empty() {
            return Err(Invalid::new("boundary", "of a guardrail must have at least one field"));
        }
        read::check_size(value)?;
        Ok(Self { schema: schema.clone(), json: value.clone().into(), boundary: boundary.into() })
    }

    /// The guardrail as it was written.
    pub fn to_json(&self) -> Value {
        Value::clone(&self.json)
    }

    /// The type that it bounds.
    pub fn schema_type(&self) -> &SchemaType {
        &self.schema
    }

    /// When its window on the clock closes, if it has one.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.boundary.ends_at()
    }

    /// Whether this is of the same type as `other` and at least as tight in every field that
    /// `other` mentions. To replace `other` by one that is not, is to relax it.
    pub fn within(&self, other: &Self) -> Result<(), Invalid> {
        other.schema.require(self.schema.id())?;
        self.boundary.within(&other.boundary)
    }

    /// Checks a proposed guardrail against an administrative one: as [`within`](Self::within),
    /// except that another type always passes.
    pub fn within_guardrail(&self, administrative: &Self) -> Result<(), Invalid> {
        if self.schema.id() == administrative.schema.id() {
            self.within(administrative)
        } else {
            Ok(())
        }
    }

    /// Holds a behaviour to a resource's own guardrail. One of another type passes, with no charge.
    pub fn evaluate(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
    ) -> Result<Vec<Charge>, Violation> {
        if behaviour.type_id != self.schema.id() {
            return Ok(Vec::new());
        }
        self.boundary.evaluate(behaviour, now)
    }
}

/// Shows only the type, which keeps a person's bounds out of logs.
impl fmt::Debug for Guardrail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Guardrail").field("type", &self.schema.id()).finish_non_exhaustive()
    }
}
