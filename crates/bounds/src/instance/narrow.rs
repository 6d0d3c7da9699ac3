//! The subset relation, and filling in an instance from the bounds above it.

use serde_json::Value;

use super::common::COMMON;
use super::{Instance, operations, put};
use crate::boundary::OMITTED;
use crate::error::excerpt;
use crate::{Guardrail, Invalid};

impl Instance {
    /// Whether this permits nothing that `parent` does not. It must have every field that `parent`
    /// has; framework fields and informative ones play no part.
    pub fn within(&self, parent: &Self) -> Result<(), Invalid> {
        let schema = parent.schema_type();
        schema.require(self.schema_type().id())?;
        let binding = schema.0.strings.iter().filter(|field| !field.informative);
        for name in binding.map(|field| field.name.as_str()).chain(["identifier"]) {
            if let Some(outer) = parent.string(name)
                && self.string(name) != Some(outer)
            {
                return Err(Invalid::new(name, format!("must be `{}`", excerpt(outer))));
            }
        }
        for (name, outer) in &parent.0.common {
            self.list(name).ok_or_else(|| Invalid::new(name, OMITTED))?.within(outer, name)?;
        }
        self.boundary().within(parent.boundary())
    }

    /// Whether this has, and keeps within, every field that `guardrail` mentions. A guardrail of
    /// another type always passes.
    pub fn within_guardrail(&self, guardrail: &Guardrail) -> Result<(), Invalid> {
        if self.schema_type().id() != guardrail.schema_type().id() {
            return Ok(());
        }
        self.boundary().within(&guardrail.boundary)
    }

    /// Fills in the common and string fields that this omits from `parent`. Fails, changing nothing,
    /// if the types differ or the result would be invalid.
    pub fn inherit(&mut self, parent: &Self) -> Result<(), Invalid> {
        parent.schema_type().require(self.schema_type().id())?;
        *self = Self::read(self.schema_type(), parent.bequeath(self.to_json()))?;
        Ok(())
    }

    /// Fills in each boundary field that this omits and a guardrail requires, from the tightest of
    /// them. That only ever narrows, and does not replace [`within_guardrail`](Self::within_guardrail).
    pub fn fill_from(&mut self, guardrails: &[Guardrail]) -> Result<(), Invalid> {
        // An empty boundary permits nothing, so any field would widen it.
        if self.boundary().is_empty() {
            return Ok(());
        }
        let schema = self.schema_type();
        let mut json = self.to_json();
        for field in schema.0.boundary.iter().filter(|field| !self.has(&field.name)) {
            let tightest = guardrails
                .iter()
                .filter(|guardrail| guardrail.schema_type().id() == schema.id())
                .filter_map(|it| {
                    Some((
                        it.boundary.get(&field.name)?,
                        it.json.get("boundary")?.get(&field.name)?,
                    ))
                })
                .reduce(
                    |best, next| {
                        if next.0.within(best.0, &field.path).is_ok() { next } else { best }
                    },
                );
            if let Some((_, value)) = tightest {
                put(&mut json, &field.path, value.clone());
            }
        }
        operations::drop_disagreeing(schema, &mut json);
        *self = Self::read(schema, json)?;
        Ok(())
    }

    /// Gives `child` this instance's common and string fields where it has none of its own.
    pub(crate) fn bequeath(&self, mut child: Value) -> Value {
        let strings = self.schema_type().0.strings.iter().map(|field| field.name.as_str());
        for name in strings.chain(COMMON.map(|common| common.name)) {
            if let (None, Some(value)) = (child.get(name), self.at(name)) {
                put(&mut child, name, value.clone());
            }
        }
        child
    }
}
