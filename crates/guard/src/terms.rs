//! What a permit rested on, for a call that is continued by a later request.

use bytes::Bytes;
use http::Request;
use sayso_protocol::secret;
use serde::{Deserialize, Serialize};

use crate::rule::Need;
use crate::tokens::Lineage;
use crate::{Caller, Guard, Refusal, Rule};

/// The default is that of a safe call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    /// A digest of all that was judged, looked up or not.
    facts: String,
    /// The references of the instances that the caller held.
    instances: Vec<String>,
}

impl Terms {
    pub fn hold_under(&self, present: &Self) -> bool {
        self.facts == present.facts
            && self.instances.iter().all(|it| present.instances.contains(it))
    }
}

impl Guard {
    #[doc(hidden)]
    pub async fn terms(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        rule: &Rule,
    ) -> Result<Terms, Refusal> {
        let bounded = match &rule.0 {
            Need::Nothing => return Ok(Terms::default()),
            Need::Approval(step) | Need::Threshold(step, _) => {
                return Ok(Terms { facts: step.digest(request), instances: Vec::new() });
            }
            Need::Bounds(bounded) => bounded,
        };
        let steps = bounded.step.iter().chain(&bounded.beyond).map(|step| step.digest(request));
        let facts = secret::hash_parts(steps.chain([format!("{:?}", bounded.behaviour)]));
        let named = |refusal: Refusal| refusal.by(&self.core.settings.resource);
        let (caller, _) = self.core.with_default_work(caller).await.map_err(named)?;
        let lineages = self.core.lineages(&caller).await.map_err(named)?;
        let instances = lineages.iter().filter_map(Lineage::reference).map(str::to_owned).collect();
        Ok(Terms { facts, instances })
    }
}
