//! What an operation costs, and which accounts pay for it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sayso_bounds::{Charge, Money};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::refusal::Refusal;

pub enum Bill<'a> {
    Free,
    Threshold(&'a Threshold),
    Work(Charges),
}

/// Accounts in the order of their instances, the work first. Every transaction locks in that order.
pub struct Charges {
    /// Which of the caller's lineages they are of.
    pub payer: usize,
    pub lines: Vec<(Account, Charge)>,
    pub ends_at: Option<Timestamp>,
}

/// One row of totals.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub reference: String,
    pub field: String,
    pub period: (i64, i64),
}

impl Account {
    pub fn new(reference: &str, field: &str, period: (i64, i64)) -> Self {
        Self { reference: reference.to_owned(), field: field.to_owned(), period }
    }
}

/// An amount that passes with no work and no prompt, until such amounts add up.
pub struct Threshold {
    /// Unique at its resource.
    pub rule: String,
    /// In the currency of `per_day`.
    pub amount: Money,
    pub per_day: Money,
}

/// Why the ledger could not pay a bill.
pub enum Shortfall {
    Threshold,
    Work { payer: usize, charge: Box<Charge>, left: i64 },
}

impl Bill<'_> {
    /// Also if every amount is zero, which would leave a row for an operation that costs nothing.
    pub fn is_free(&self) -> bool {
        match self {
            Self::Free => true,
            Self::Threshold(threshold) => threshold.amount.millionths() == 0,
            Self::Work(charges) => charges.lines.iter().all(|(_, charge)| charge.amount == 0),
        }
    }
}

impl Charges {
    /// Of the accounts that cannot pay, the one with least left. `spent` follows the lines.
    pub fn shortfall(&self, spent: impl IntoIterator<Item = i64>) -> Option<Shortfall> {
        let left = self.lines.iter().zip(spent).map(|((_, it), spent)| (it, it.limit - spent));
        let short = left.filter(|(charge, left)| charge.amount > *left);
        let (charge, left) = short.min_by_key(|(_, left)| *left.max(&0))?;
        Some(Shortfall::Work {
            payer: self.payer,
            charge: charge.clone().into(),
            left: left.max(0),
        })
    }

    /// An account that is already on the bill is charged once, against the lower limit.
    pub fn add(&mut self, reference: &str, charges: Vec<Charge>) {
        for charge in charges {
            let period =
                charge.period.map(|(start, end)| (start.as_millisecond(), end.as_millisecond()));
            let account = Account::new(reference, &charge.field, period.unwrap_or_default());
            self.insert(account, charge, |amount, _| amount);
        }
    }

    /// Adds what another act of the same request costs.
    pub fn absorb(&mut self, other: Self) {
        for (account, charge) in other.lines {
            self.insert(account, charge, i64::saturating_add);
        }
    }

    fn insert(&mut self, account: Account, charge: Charge, merge: fn(i64, i64) -> i64) {
        if let Some((_, listed)) = self.lines.iter_mut().find(|(listed, _)| *listed == account) {
            listed.limit = listed.limit.min(charge.limit);
            listed.amount = merge(listed.amount, charge.amount);
            return;
        }
        let last = self.lines.iter().rposition(|(it, _)| it.reference == account.reference);
        self.lines.insert(last.map_or(self.lines.len(), |last| last + 1), (account, charge));
    }

    /// The instances that have a total.
    pub fn references(&self) -> impl Iterator<Item = &str> {
        let totals = self.lines.iter().filter(|(_, charge)| charge.period.is_none());
        totals.map(|(account, _)| account.reference.as_str())
    }

    pub fn summary(&self) -> String {
        let amounts: BTreeSet<_> = self.lines.iter().map(|(_, it)| it.render(it.amount)).collect();
        Vec::from_iter(amounts).join(", ")
    }
}

impl Shortfall {
    pub(crate) fn refusal_for(&self, lineage: usize) -> Option<Refusal> {
        let Self::Work { payer, charge, left } = self else { return None };
        let until = charge.period.map(|(_, end)| format!(" until {end}")).unwrap_or_default();
        let (field, needed, rest) =
            (&charge.field, charge.render(charge.amount), charge.render(*left));
        let words = format!("`boundary.{field}`: this needs {needed}, and {rest} is left{until}");
        let remaining = json!({field: charge.to_json(*left)});
        (*payer == lineage)
            .then(|| Refusal::out_of_bounds(words).member("sayso_remaining", remaining))
    }
}
