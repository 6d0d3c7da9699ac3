//! Judging one behaviour.

use jiff::Timestamp;

use super::common::COMMON;
use super::{Instance, operations};
use crate::error::excerpt;
use crate::schema::DOMAIN;
use crate::{Behaviour, Charge, Fact, Violation};

impl Instance {
    /// Checks `behaviour` against the type, the common fields and every present constraint.
    ///
    /// The behaviour is permitted only once the ledger has reserved all the charges returned.
    pub fn evaluate(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
    ) -> Result<Vec<Charge>, Violation> {
        if behaviour.type_id != self.schema_type().id() {
            return Err(Violation::new("type", format!("must be `{}`", behaviour.type_id)));
        }
        self.check_common(behaviour)?;
        let charges = self.boundary().evaluate(behaviour, now)?;
        self.check_strings(behaviour)?;
        Ok(charges)
    }

    pub(crate) fn check_common(&self, behaviour: &Behaviour) -> Result<(), Violation> {
        for common in &COMMON {
            let Some(list) = self.list(common.name) else { continue };
            if let Some(fact) = common.fact {
                list.check(behaviour.needed(fact, common.name)?, common.name)?;
            } else {
                let unknown = || Violation::new(common.name, "cannot be checked for this request");
                let values = common.values_in(behaviour).ok_or_else(unknown)?;
                list.check(Some(&Fact::Text(values)), common.name)?;
            }
        }
        Ok(())
    }

    /// A string field is no constraint that needs a fact, but the behaviour must not contradict it.
    /// A fact that is named and cannot be read might.
    fn check_strings(&self, behaviour: &Behaviour) -> Result<(), Violation> {
        let schema = self.schema_type();
        for field in schema.0.strings.iter().filter(|field| !field.informative) {
            let Some(own) = self.string(&field.name) else { continue };
            let differs = behaviour.lacks_text(&field.name)
                || behaviour.texts(&field.name).into_iter().flatten().any(|it| it != own);
            let mut named = schema
                .operation_fields()
                .filter_map(|it| behaviour.texts(it.fact.as_ref()?))
                .flatten();
            if differs
                || (field.name == DOMAIN && named.any(|it| operations::name_in(own, it).is_none()))
            {
                return Err(Violation::new(&field.name, format!("allows only `{}`", excerpt(own))));
            }
        }
        Ok(())
    }
}
