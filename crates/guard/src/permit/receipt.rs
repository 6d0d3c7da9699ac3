//! What a permit rested on, for an operation that a later request continues or repeats.

use sayso_protocol::secret;
use serde::{Deserialize, Serialize};

use super::Enforcer;
use crate::decide::caller::{Caller, Lineage};
use crate::decide::refusal::Refusal;
use crate::decide::rule::Rule;
use crate::decide::step::Operation;
use crate::ledger::charges::Charge;

/// It is stored, so its members are part of the data format. The default is that of a safe call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub charge: Option<String>,
    pub terms: Terms,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    /// A digest of all that was judged, looked up or not. `None` if only the instances can be compared.
    facts: Option<String>,
    /// The references of the instances that the caller held.
    instances: Vec<String>,
}

impl Default for Terms {
    fn default() -> Self {
        Self { facts: Some(String::new()), instances: Vec::new() }
    }
}

impl Enforcer {
    pub async fn terms(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
    ) -> Result<Terms, Refusal> {
        let steps = Vec::from_iter(rule.steps().iter().map(|step| step.digest(operation)));
        let behaviours = rule.behaviours();
        if behaviours.is_empty() {
            return Ok(Terms { facts: Some(steps.concat()), instances: Vec::new() });
        }
        let behaviours = behaviours.iter().map(|it| it.to_json().to_string());
        let facts = secret::hash_parts(steps.into_iter().chain(behaviours));
        let named = |refusal: Refusal| refusal.by(&self.settings.resource);
        let (caller, _) = self.with_default_work(caller).await.map_err(named)?;
        let lineages = self.lineages(&caller).await.map_err(named)?;
        let instances = lineages.iter().filter_map(Lineage::reference).map(str::to_owned).collect();
        Ok(Terms { facts: Some(facts), instances })
    }

    /// Whether the receipt's charge still stands, and its terms are still the `present` ones.
    pub async fn still_holds(&self, receipt: &Receipt, present: &Terms) -> Result<bool, Refusal> {
        let Terms { facts, instances } = &receipt.terms;
        let is_paid = match &receipt.charge {
            Some(id) => {
                let found =
                    Charge::find(&mut self.db.read(), id).await.map_err(Refusal::unavailable)?;
                found.is_some_and(|it| it.state != "released")
            }
            None => true,
        };
        Ok(is_paid
            && (facts.is_none() || *facts == present.facts)
            && instances.iter().all(|it| present.instances.contains(it)))
    }
}
