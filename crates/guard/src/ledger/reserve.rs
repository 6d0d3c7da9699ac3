//! Reserving a charge: against every allowance and account in one transaction, or against none.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Result, Sql, Tx};
use sayso_protocol::allowance::{Allowance, Pause, Standing, Tags};
use sayso_protocol::usage::Level;
use sayso_protocol::{Identifier, secret};

use super::accounts::{self, Entries};
use super::allowances::{self, Books, Spenders};
use super::charges::{Record, first_id_at};
use crate::decide::bill::{Bill, Shortfall};
use crate::decide::purchase::Purchase;
use crate::decide::remaining::Remaining;

/// The person is told when this many tenths of an allowance are gone.
const NEARLY_TENTHS: i128 = 8;

/// All that a charge is made of.
pub struct Order<'a> {
    pub resource: &'a Identifier,
    pub answer_timeout: Duration,
    pub standing: &'a Standing,
    /// It lies in the period of each allowance.
    pub time: Timestamp,
    pub client_id: &'a str,
    pub subject: &'a str,
    pub tags: Tags,
    pub request: String,
    pub approval: Option<&'a String>,
    pub purchase: &'a Purchase,
    pub bill: &'a Bill<'a>,
}

impl Order<'_> {
    fn amount(&self) -> i64 {
        self.purchase.amount.as_ref().map_or(0, |it| it.millionths())
    }

    fn allowances(&self) -> impl Iterator<Item = &Allowance> {
        let currency = self.purchase.amount.as_ref().map(|it| it.currency());
        let all = self.standing.allowances.iter();
        all.filter(move |it| currency.is_some_and(|currency| it.counts(currency, &self.tags)))
    }

    fn work(&self) -> Option<&String> {
        if let Bill::Work(charges) = self.bill { charges.work.as_ref() } else { None }
    }

    /// `spent` follows the allowances. Of several, the one that renews last says when to come back.
    fn shortfall(&self, spent: &[i64], own_pauses: &[Pause]) -> Option<Shortfall> {
        let left = self.allowances().zip(spent).map(|(it, spent)| (it, (it.limit - spent).max(0)));
        // What is estimated at nothing can still be billed.
        let least = self.amount().max(self.purchase.is_estimate.into());
        let short = left.filter(|(_, left)| least > *left);
        if let Some((allowance, left)) = short.max_by_key(|(it, left)| (it.window.end, -left)) {
            let (allowance, needed) = (Box::new(allowance.clone()), self.amount());
            return Some(Shortfall::Allowance { allowance, needed, left });
        }
        let Bill::Work(charges) = self.bill else { return None };
        let told = &self.standing.pauses;
        let holds = |pause: &Pause| {
            Some(&pause.work) == self.work()
                && !told.iter().any(|it| it.is_lifted && it.charge == pause.charge)
        };
        own_pauses
            .iter()
            .chain(told)
            .find(|it| holds(it))
            .map(|it| Shortfall::Paused { payer: charges.payer, work: it.work.clone() })
    }
}

/// Commits, and gives the charge's id with what is left. After a shortfall nothing is changed.
pub async fn reserve(
    mut tx: Tx,
    order: &Order<'_>,
) -> Result<Result<(String, Remaining), Shortfall>> {
    let Order { resource, standing, time, tags, purchase, bill, .. } = order;
    let (amount, currency) = (order.amount(), purchase.amount.as_ref().map(|it| it.currency()));
    let mut spenders = Spenders::lock_for(&mut tx, standing, tags).await?;
    let spent = Vec::from_iter(order.allowances().map(|it| spenders.spent(it)));
    if let Some(shortfall) = order.shortfall(&spent, spenders.pauses().map_or(&[], |it| it)) {
        return Ok(Err(shortfall));
    }
    let charged = match bill {
        Bill::Free => Ok(Entries::default()),
        Bill::Work(it) => accounts::charge(&mut tx, it, resource).await?,
        Bill::Threshold(it) => {
            accounts::charge_threshold(&mut tx, it, resource, order.subject).await?
        }
    };
    let Entries { lines, currencies, mut remaining } = match charged {
        Ok(entries) => entries,
        Err(shortfall) => return Ok(Err(shortfall)),
    };
    spenders.add(amount, currency.unwrap_or_default(), tags, *time);
    spenders.store(&mut tx).await?;

    let mut levels = Vec::new();
    for (allowance, spent) in order.allowances().zip(spent) {
        let left = allowance.limit - spent - amount;
        remaining.note_allowance(allowance, left);
        if i128::from(spent + amount) * 10 >= i128::from(allowance.limit) * NEARLY_TENTHS {
            levels.push(Level { allowance: allowance.id.clone(), is_full: left <= 0 });
        }
    }
    let is_paid = |at: &usize| {
        currency.is_some()
            && currencies.get(*at).is_some_and(|it| it.as_deref() == currency)
            && lines.get(*at).is_some_and(|it| it.1 == amount)
    };
    let record = Record {
        client_id: order.client_id.to_owned(),
        subject: order.subject.to_owned(),
        request: order.request.clone(),
        amount: match bill {
            Bill::Work(it) if it.spending().next().is_some() => it.summary(),
            _ => purchase.amount.as_ref().map(ToString::to_string).unwrap_or_default(),
        },
        paid: (0..lines.len()).filter(is_paid).collect(),
        reserved: amount,
        description: purchase.description.clone(),
        work: order.work().cloned(),
        approval: order.approval.cloned(),
        levels,
        check: purchase.check.clone(),
        lines,
        ..Record::default()
    };
    let (id, answer_by) =
        (format!("{}{:.16}", first_id_at(*time), secret::id()), tx.now() + order.answer_timeout);
    let (is_free, check_at) =
        (!bill.is_spending() && purchase.is_free(), record.check.as_ref().map(|_| answer_by));
    tx.execute(
        "INSERT INTO charges (id, resource, detail, state, created_at, answer_by, principal, tags,
                              currency, amount, spent, is_free, check_at)
         VALUES ($1, $2, $3, 'open', $4, $5, $6, $7, $8, $9, $9, $10, $11)",
        &[
            &id,
            resource,
            &Json(record),
            time,
            &answer_by,
            &standing.principal,
            &Json(tags),
            &currency,
            &amount,
            &is_free,
            &check_at,
        ],
    )
    .await?;
    tx.commit().await.map(|()| Ok((id, remaining)))
}

/// What [`reserve`] would lack, for a step that has yet to be approved.
pub async fn shortfall(sql: &mut Sql, order: &Order<'_>) -> Result<Option<Shortfall>> {
    let (principal, mut spent) = (&order.standing.principal, Vec::new());
    for allowance in Vec::from_iter(order.allowances()) {
        spent.push(allowances::peek(sql, allowance, principal).await?);
    }
    let books =
        if order.work().is_some() { Books::read(sql, principal).await? } else { Books::default() };
    match (order.shortfall(&spent, &books.pauses), order.bill) {
        (None, Bill::Work(charges)) => accounts::shortfall(sql, charges, 0).await,
        (shortfall, _) => Ok(shortfall),
    }
}
