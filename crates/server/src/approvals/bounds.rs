//! The instances and guardrails in an approval, in plain words.

use jiff::tz::TimeZone;
use sayso_bounds::{Description, Row, Sum};
use serde::Serialize;
use serde_json::Value;

use super::{Approval, Kind};
use crate::error::Result;
use crate::{Server, pages, works};

/// What an approval's page says about bounds.
#[derive(Default, Serialize)]
pub struct Bounds {
    pub instances: Vec<Description>,
    /// What the totals and rates of several works add up to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<Row>,
    pub guardrail: Option<Description>,
    pub replaced: Option<Description>,
    /// The other resources that an approval connects the agent to.
    pub also_connects: Vec<String>,
}

impl Bounds {
    /// Fails for a type that is no longer configured: what cannot be shown cannot be approved.
    pub fn of(server: &Server, approval: &Approval, zone: &TimeZone) -> Result<Self> {
        let (mut bounds, now) = (Self::default(), server.now());
        let instances = approval.request.instances.iter().map(|json| server.types.instance(json));
        let instances = instances.collect::<Result<Vec<_>, _>>()?;
        bounds.together = Sum::of(&instances).describe();
        for instance in &instances {
            bounds.instances.push(works::describe_new(server, instance, zone));
            let others = instance.locations().unwrap_or_default().iter();
            let others = others.filter(|it| **it != approval.resource && approval.sub.is_some());
            bounds.also_connects.extend(others.map(pages::address));
        }
        bounds.also_connects.sort();
        bounds.also_connects.dedup();
        if let Kind::Guardrail(proposed) = &approval.request.kind {
            let describe =
                |json: &Value| server.types.guardrail(json).map(|it| it.describe(now, zone));
            bounds.guardrail = Some(describe(&proposed.guardrail)?);
            let old = proposed.replaces.as_ref();
            bounds.replaced = old.map(|old| describe(&old.guardrail)).transpose()?;
        }
        Ok(bounds)
    }
}
