//! What an operation costs, and which accounts pay for it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sayso_bounds::{Charge, Money};
use sayso_protocol::allowance::Allowance;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::refusal::Refusal;
use super::remaining::Remaining;

/// A rate by the minute or hour is kept in this many parts. No part is as long as a minute.
const SLICES: i64 = 120;

#[derive(Clone)]
pub enum Bill {
    Free,
    Threshold(Threshold),
    Work(Charges),
}

/// Accounts in the order of their instances, the work first.
#[derive(Clone)]
pub struct Charges {
    /// Which of the caller's lineages they are of.
    pub payer: usize,
    pub lines: Vec<(Account, Charge)>,
    pub ends_at: Option<Timestamp>,
    /// The reference of their work.
    pub work: Option<String>,
}

/// One row of totals.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
#[derive(Clone)]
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
    Work {
        payer: usize,
        charge: Box<Charge>,
        left: i64,
    },
    Paused {
        payer: usize,
        work: String,
    },
    /// A line of the plan with this reference.
    Line {
        reference: String,
        index: usize,
    },
    Allowance {
        allowance: Box<Allowance>,
        needed: i64,
        left: i64,
    },
}

impl Bill {
    /// Whether it takes more than a plan's calls.
    pub fn is_spending(&self) -> bool {
        match self {
            Self::Work(it) => it.spending().any(|it| it.amount != 0),
            other => !other.is_free(),
        }
    }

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
        let left = self.lines.iter().zip(spent).map(|(line, spent)| (line, line.1.limit - spent));
        let short = left.filter(|((_, charge), left)| charge.amount > *left);
        let ((account, charge), left) = short.min_by_key(|(_, left)| *left.max(&0))?;
        Some(self.short_of(account, charge, left.max(0)))
    }

    pub fn short_of(&self, account: &Account, charge: &Charge, left: i64) -> Shortfall {
        match charge.line() {
            Some(index) => Shortfall::Line { reference: account.reference.clone(), index },
            None => Shortfall::Work { payer: self.payer, charge: charge.clone().into(), left },
        }
    }

    /// All but the lines of a plan.
    pub fn spending(&self) -> impl Iterator<Item = &Charge> {
        self.lines.iter().map(|(_, charge)| charge).filter(|it| it.line().is_none())
    }

    /// An account that is already on the bill is charged once, against the lower limit.
    pub fn add(&mut self, reference: &str, charges: Vec<Charge>, now: Timestamp) {
        for charge in charges {
            let period = match charge.trailing() {
                // Each amount counts for up to one slice longer than the rate's period.
                Some(length) => {
                    let slice = length.as_millis() as i64 / SLICES;
                    let start = now.as_millisecond() / slice * slice;
                    Some((start, start + slice))
                }
                None => {
                    charge.period.map(|(start, end)| (start.as_millisecond(), end.as_millisecond()))
                }
            };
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
        let totals = self.lines.iter().filter(|(_, charge)| charge.trailing().is_none());
        totals.map(|(account, _)| account.reference.as_str())
    }

    pub fn summary(&self) -> String {
        let amounts: BTreeSet<_> = self.spending().map(|it| it.render(it.amount)).collect();
        Vec::from_iter(amounts).join(", ")
    }
}

const PAUSED: &str = "the work is paused, because the API billed more than was reserved; ask the person to \
                      resume it in Sayso";

impl Shortfall {
    /// It has no guidance, since no other work would help.
    pub(crate) fn of_allowance(&self) -> Option<Refusal> {
        let Self::Allowance { allowance, needed, left } = self else { return None };
        let Allowance { agent, limit, currency, period, window, .. } = &**allowance;
        let [limit, needed, rest] = [limit, needed, left].map(|it| {
            Money::from_millionths(*it, currency).map(|it| it.to_string()).unwrap_or_default()
        });
        let whose = if agent.is_some() { "this agent's" } else { "the person's" };
        let refusal = Refusal::out_of_bounds(format!(
            "this needs {needed}, and {rest} is left of {whose} allowance of {limit} a {period}, which \
             renews at {}; no approval or other budget gets round it",
            window.end
        ));
        let mut remaining = Remaining::default();
        remaining.note_allowance(allowance, *left);
        Some(refusal.member("sayso_remaining", remaining.to_json(0).into()))
    }

    pub(crate) fn refusal_for(&self, lineage: usize) -> Option<Refusal> {
        let (payer, charge, left) = match self {
            Self::Work { payer, charge, left } => (payer, charge, left),
            Self::Paused { payer, .. } if *payer == lineage => {
                return Some(Refusal::out_of_bounds(PAUSED));
            }
            _ => return None,
        };
        let until = match (charge.trailing(), charge.period) {
            (Some(length), _) => {
                format!(" of what any {} seconds allow; try again later", length.as_secs())
            }
            (None, Some((_, end))) => format!(" until {end}"),
            (None, None) => String::new(),
        };
        let (field, needed, rest) =
            (&charge.field, charge.render(charge.amount), charge.render(*left));
        let words = format!("`boundary.{field}`: this needs {needed}, and {rest} is left{until}");
        let remaining = json!({field: charge.to_json(*left)});
        (*payer == lineage)
            .then(|| Refusal::out_of_bounds(words).member("sayso_remaining", remaining))
    }
}
