//! Reserving charges: against every allowance and account in one transaction, or against none.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Batched, Json, Result, Rows, Sql, Tx};
use sayso_protocol::allowance::{Allowance, Pause, Standing, Tags};
use sayso_protocol::usage::Level;
use sayso_protocol::{Identifier, secret};

use super::accounts::{self, Added, Entries};
use super::allowances::{self, Books, Locked};
use super::charges::{Record, first_id_at};
use crate::decide::bill::{Bill, Charges, Shortfall};
use crate::decide::purchase::Purchase;
use crate::decide::remaining::Remaining;

/// The person is told when this many tenths of an allowance are gone.
const NEARLY_TENTHS: i128 = 8;

/// All that a charge is made of.
#[derive(Clone)]
pub struct Order {
    pub resource: Identifier,
    pub answer_timeout: Duration,
    pub standing: Arc<Standing>,
    /// It lies in the period of each allowance.
    pub time: Timestamp,
    pub client_id: String,
    pub subject: String,
    pub tags: Tags,
    pub request: String,
    pub approval: Option<String>,
    pub purchase: Purchase,
    pub bill: Bill,
}

/// A charge's id, and what is left after it.
type Reserved = (String, Remaining);

impl Order {
    pub(super) fn limited_agents(&self) -> impl Iterator<Item = &String> {
        self.tags.agents.iter().filter(|agent| {
            self.standing.allowances.iter().any(|it| it.agent.as_ref() == Some(agent))
        })
    }

    pub(super) fn amount_under(&self, allowance: &Allowance) -> i64 {
        let money = self.purchase.amount.as_ref().filter(|it| {
            allowance.window.contains(self.time) && allowance.counts(it.currency(), &self.tags)
        });
        money.map_or(0, |it| it.millionths())
    }

    fn charges(&self) -> Option<&Charges> {
        if let Bill::Work(charges) = &self.bill { Some(charges) } else { None }
    }

    fn amount(&self) -> i64 {
        self.purchase.amount.as_ref().map_or(0, |it| it.millionths())
    }

    fn allowances(&self) -> impl Iterator<Item = &Allowance> {
        let currency = self.purchase.amount.as_ref().map(|it| it.currency());
        let all = self.standing.allowances.iter();
        all.filter(move |it| currency.is_some_and(|currency| it.counts(currency, &self.tags)))
    }

    fn work(&self) -> Option<&String> {
        self.charges()?.work.as_ref()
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
        let charges = self.charges()?;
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

impl Batched for Order {
    type Outcome = Result<Reserved, Shortfall>;

    async fn write(
        tx: &mut Tx,
        batch: &[Self],
    ) -> Result<Result<Vec<Self::Outcome>, Self::Outcome>> {
        Ok(reserve(tx, batch).await?.map(|all| all.into_iter().map(Ok).collect()).map_err(Err))
    }
}

/// Reserves all of them, as if one after another. After a shortfall, the transaction must be dropped.
pub async fn reserve(tx: &mut Tx, orders: &[Order]) -> Result<Result<Vec<Reserved>, Shortfall>> {
    let (mut locked, mut spent_before, mut additions) =
        (Locked::of(tx, orders).await?, Vec::new(), Vec::new());
    for (at, order) in orders.iter().enumerate() {
        let mut spenders = locked.take(tx, order, orders.split_at(at).0).await?;
        let spent = Vec::from_iter(order.allowances().map(|it| spenders.spent(it)));
        if let Some(shortfall) = order.shortfall(&spent, spenders.pauses().map_or(&[], |it| it)) {
            return Ok(Err(shortfall));
        }
        if let Some(charges) = order.charges() {
            if charges.is_beyond_limit()
                && let Some(shortfall) = accounts::shortfall(tx, charges).await?
            {
                return Ok(Err(shortfall));
            }
            additions.extend(charges.additions(&order.resource));
        }
        let currency = order.purchase.amount.as_ref().map(|it| it.currency());
        spenders.add(order.amount(), currency.unwrap_or_default(), &order.tags, order.time);
        locked.put_back(spenders);
        spent_before.push(spent);
    }
    let (mut added, mut rows, mut reserved) =
        (Added::write(tx, additions).await?, Rows::default(), Vec::new());
    for (order, spent) in orders.iter().zip(spent_before) {
        let charged = match &order.bill {
            Bill::Free => Ok(Entries::default()),
            Bill::Work(it) => added.check(tx, it).await?,
            Bill::Threshold(it) => {
                accounts::charge_threshold(tx, it, &order.resource, &order.subject).await?
            }
        };
        match charged {
            Ok(entries) => reserved.push(add_row(&mut rows, order, entries, spent, tx.now())?),
            Err(shortfall) => return Ok(Err(shortfall)),
        }
    }
    locked.store(tx)?;
    let insert =
        "INSERT INTO charges (id, resource, detail, state, created_at, answer_by, principal, tags,
                                       currency, amount, spent, is_free, check_at)
                  VALUES ($1, $2, $3, 'open', $4, $5, $6, $7, $8, $9, $9, $10, $11)";
    tx.defer_each(insert, &rows)?;
    Ok(Ok(reserved))
}

/// `spent` is what each of its allowances held before it.
fn add_row(
    rows: &mut Rows,
    order: &Order,
    Entries { lines, currencies, mut remaining }: Entries,
    spent: Vec<i64>,
    now: Timestamp,
) -> Result<Reserved> {
    let Order { resource, standing, time, tags, purchase, bill, .. } = order;
    let (amount, currency) = (order.amount(), purchase.amount.as_ref().map(|it| it.currency()));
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
        client_id: order.client_id.clone(),
        subject: order.subject.clone(),
        request: order.request.clone(),
        amount: match bill {
            Bill::Work(it) if it.spending().next().is_some() => it.summary(),
            _ => purchase.amount.as_ref().map(ToString::to_string).unwrap_or_default(),
        },
        paid: (0..lines.len()).filter(is_paid).collect(),
        reserved: amount,
        description: purchase.description.clone(),
        work: order.work().cloned(),
        approval: order.approval.clone(),
        levels,
        check: purchase.check.clone(),
        lines,
        ..Record::default()
    };
    let (id, answer_by) =
        (format!("{}{:.16}", first_id_at(*time), secret::id()), now + order.answer_timeout);
    let (is_free, check_at) =
        (!bill.is_spending() && purchase.is_free(), record.check.as_ref().map(|_| answer_by));
    rows.push(&[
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
    ])?;
    Ok((id, remaining))
}

/// What [`reserve`] would lack, for a step that has yet to be approved.
pub async fn shortfall(sql: &mut Sql, order: &Order) -> Result<Option<Shortfall>> {
    let (principal, mut spent) = (&order.standing.principal, Vec::new());
    for allowance in Vec::from_iter(order.allowances()) {
        spent.push(allowances::peek(sql, allowance, principal).await?);
    }
    let books =
        if order.work().is_some() { Books::read(sql, principal).await? } else { Books::default() };
    match (order.shortfall(&spent, &books.pauses), &order.bill) {
        (None, Bill::Work(charges)) => accounts::shortfall(sql, charges).await,
        (shortfall, _) => Ok(shortfall),
    }
}
