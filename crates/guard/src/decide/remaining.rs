//! What an agent is told is left, after a charge or in place of one.

use sayso_bounds::{Charge, Money};
use sayso_protocol::allowance::Allowance;
use serde_json::{Map, Value, json};

/// For each boundary field and for allowances, the one with least left.
#[derive(Default)]
pub struct Remaining {
    fields: Vec<(Charge, i64)>,
    allowance: Option<(Allowance, i64)>,
}

impl Remaining {
    pub fn note(&mut self, charge: &Charge, left: i64) {
        match self.fields.iter_mut().find(|(it, _)| it.field == charge.field) {
            Some(least) if left < least.1 => *least = (charge.clone(), left),
            Some(_) => {}
            None if charge.line().is_some() => {}
            None => self.fields.push((charge.clone(), left)),
        }
    }

    pub fn note_allowance(&mut self, allowance: &Allowance, left: i64) {
        if self.allowance.as_ref().is_none_or(|(_, least)| left < *least) {
            self.allowance = Some((allowance.clone(), left));
        }
    }

    /// `more` is money that has come back since. `None` if nothing is limited.
    pub fn to_json(&self, more: i64) -> Option<Value> {
        let mut all = Map::new();
        for (charge, left) in &self.fields {
            let more = charge.currency().map_or(0, |_| more);
            all.insert(charge.field.clone(), charge.to_json((left + more).max(0)));
        }
        if let Some((Allowance { currency, period, window, .. }, left)) = &self.allowance {
            let left =
                Money::from_millionths((left + more).max(0), currency).ok()?.value().to_string();
            let value = sayso_protocol::json::parse(left.as_bytes()).unwrap_or(left.into());
            let left = json!({"value": value, "currency": currency, "period": period, "renews_at": window.end});
            all.insert("allowance".to_owned(), left);
        }
        (!all.is_empty()).then(|| all.into())
    }
}
