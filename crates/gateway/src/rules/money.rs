//! Where a rule finds amounts, in a request and in its answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::rules::route::Lookup;
use crate::rules::template::{Selector, Template};

/// The decimal places of the currencies that an API counts otherwise than ISO 4217.
pub type MinorUnits = BTreeMap<String, u32>;

#[derive(Clone)]
pub struct Amount {
    pub price: Template,
    /// Set if the price is in minor units.
    pub minor_units: Option<Arc<MinorUnits>>,
    pub quantity: Option<Template>,
    pub currency: Template,
}

/// What is read once the API has answered.
#[derive(Clone, Default)]
pub struct Settlement {
    pub billed: Option<Amount>,
    pub reference: Option<Template>,
    pub refund: Option<Refunding>,
    pub reconcile: Option<Reconciling>,
}

#[derive(Clone)]
pub struct Refunding {
    pub of: Template,
    /// `None` for a cancellation.
    pub amount: Option<Amount>,
    pub id: Template,
    pub confirmation: Vec<(Selector, Value)>,
}

/// How to ask the API what came of a request.
#[derive(Clone)]
pub struct Reconciling {
    pub lookup: Lookup,
    /// Finds the purchase in the lookup's answer.
    pub select: Option<Selector>,
    /// By then the API shows whatever it has done.
    pub after: Duration,
}

impl Settlement {
    pub fn reads_answer(&self) -> bool {
        self.billed.is_some() || self.reference.is_some() || self.refund.is_some()
    }
}
