//! Changing a charge once it is reserved: keeping, releasing and refunding it.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_db::{Batched, Db, Json, Result, Rows, Tx};
use sayso_protocol::Identifier;
use sayso_protocol::allowance::{Pause, Tags};
use sayso_protocol::usage::Refunded;

use super::allowances::Spenders;
use super::charges::{Charge, columns};
use super::{Billing, Outcome, Refund, accounts};

/// Further ones give nothing back, since each is kept to know it again.
const MAX_REFUNDS: usize = 200;
const MAX_PAUSES: usize = 1000;

const REFUND_IDS_KEPT: Duration = Duration::from_secs(40 * 24 * 3600);

/// A charge that is locked, with all the sums that it is in.
struct Change {
    tx: Tx,
    spenders: Spenders,
    charge: Charge,
}

impl Change {
    async fn begin(db: &Db, id: &str) -> Result<Option<Self>> {
        loop {
            let mut tx = db.write().await?;
            let Some(seen) = Charge::find(&mut tx, id).await? else { return Ok(None) };
            let spenders = Spenders::lock(&mut tx, seen.principal.as_ref(), &seen.tags).await?;
            let lock =
                concat!("UPDATE charges SET state = state WHERE id = $1 RETURNING ", columns!());
            match tx.optional::<Charge>(lock, &[&id]).await? {
                // It was adopted meanwhile.
                Some(charge) if charge.principal != seen.principal => {}
                found => return Ok(found.map(|charge| Self { tx, spenders, charge })),
            }
        }
    }

    /// Brings every sum into line with the charge's amount, refunds and state.
    async fn rebalance(&mut self, cancels: bool) -> Result<()> {
        let Self { tx, spenders, charge } = self;
        let refunded: i64 = charge.record.refunds.iter().map(|it| it.amount).sum();
        let spent = if charge.state == "released" { 0 } else { (charge.amount - refunded).max(0) };
        let (change, record) =
            (spent - std::mem::replace(&mut charge.spent, spent), &mut charge.record);
        let returns_counts = cancels && !std::mem::replace(&mut record.is_cancelled, true);
        for (at, (account, amount)) in record.lines.iter().enumerate() {
            let of_count = if returns_counts { -amount } else { 0 };
            let change = if record.paid.contains(&at) { change } else { of_count };
            if change != 0 {
                accounts::adjust(tx, account, change, &charge.resource).await?;
            }
        }
        spenders.add(
            change,
            charge.currency.as_deref().unwrap_or_default(),
            &charge.tags,
            charge.created_at,
        );
        Ok(())
    }

    fn bill(&mut self, billed: &Money) {
        let Charge { id, currency: Some(currency), amount, record, .. } = &mut self.charge else {
            return;
        };
        // There is no rate of exchange, so what was reserved stands for another currency.
        let is_same = billed.currency() == currency;
        *amount = if is_same { billed.millionths() } else { *amount };
        if is_same && *amount <= record.reserved {
            return;
        }
        record.overrun = Some(billed.to_string());
        if let Some((work, pauses)) = record.work.clone().zip(self.spenders.pauses()) {
            pauses.drain(..pauses.len().saturating_sub(MAX_PAUSES));
            pauses.push(Pause { charge: id.clone(), work, is_lifted: false });
        }
    }

    async fn commit(self) -> Result<()> {
        let Self { mut tx, spenders, charge } = self;
        spenders.store(&mut tx)?;
        let Charge {
            id,
            record,
            state,
            answer_by,
            principal,
            tags,
            currency,
            amount,
            spent,
            reference,
            ..
        } = &charge;
        tx.execute(
            "UPDATE charges SET detail = $2, state = $3, answer_by = $4, principal = $5, tags = $6,
                 currency = $7, amount = $8, spent = $9, reference = $10, version = version + 1,
                 is_reported = 0, check_at = CASE WHEN $3 = 'open' THEN check_at END
             WHERE id = $1",
            &[
                id,
                &Json(record),
                state,
                answer_by,
                principal,
                &Json(tags),
                currency,
                amount,
                spent,
                reference,
            ],
        )
        .await?;
        tx.commit().await
    }
}

/// Settling a charge so that no sum changes, for which nothing else is locked.
pub struct Mark {
    id: String,
    is_kept: bool,
    reference: Option<String>,
}

impl Mark {
    /// `None` if it takes more.
    pub fn of(id: &str, outcome: Outcome, billing: &Billing) -> Option<Self> {
        (outcome != Outcome::Refused && billing.billed.is_none() && !billing.is_made).then(|| {
            Self {
                id: id.to_owned(),
                is_kept: outcome == Outcome::Done,
                reference: billing.reference.clone(),
            }
        })
    }
}

impl Batched for Mark {
    type Outcome = ();

    async fn write(tx: &mut Tx, batch: &[Self]) -> Result<Result<Vec<()>, ()>> {
        if HashSet::<_>::from_iter(batch.iter().map(|it| &it.id)).len() < batch.len() {
            return Ok(Err(()));
        }
        let mut rows = Rows::default();
        for Self { id, is_kept, reference } in batch {
            rows.push(&[id, &if *is_kept { "kept" } else { "open" }, &tx.now(), reference])?;
        }
        // As `state = 'open'`, it could be found through the index of all open charges.
        let mark =
            "UPDATE charges SET state = $2, answer_by = $3, reference = COALESCE($4, reference),
                        version = version + 1, is_reported = 0,
                        check_at = CASE WHEN $2 = 'open' AND check_at IS NOT NULL THEN $3 END
                    {from rows} WHERE id = $1 AND state || '' = 'open'";
        tx.defer_each(mark, &rows).map(|()| Ok(vec![(); batch.len()]))
    }
}

/// `None` unless the charge was open, and its answer was due by `due_by`. Else how much less it is
/// now than was reserved.
pub async fn settle(
    db: &Db,
    id: &str,
    (outcome, billing): (Outcome, &Billing),
    due_by: Timestamp,
) -> Result<Option<i64>> {
    let (now, state) = (db.clock().now(), if outcome == Outcome::Done { "kept" } else { "open" });
    let Some(mut change) = Change::begin(db, id).await? else { return Ok(None) };
    if change.charge.state != "open" || change.charge.answer_by > due_by {
        return change.tx.commit().await.map(|()| None);
    }
    let is_refused = outcome == Outcome::Refused;
    // Being refused costs an agent nothing, so it must leave no row, unless a person has heard of it.
    let Charge { version, answer_by, record, .. } = &change.charge;
    let is_forgotten = is_refused
        && *version == 1
        && now + Duration::from_secs(1) < *answer_by
        && record.approval.is_none();
    if let Some(billed) = billing.billed.as_ref().filter(|_| !is_refused) {
        change.bill(billed);
    }
    let charge = &mut change.charge;
    (charge.state, charge.answer_by) =
        (if is_refused { "released" } else { state }.to_owned(), now);
    charge.record.is_made |= billing.is_made;
    charge.reference = billing.reference.clone().or(charge.reference.take());
    change.rebalance(is_refused).await?;
    let less = change.charge.record.reserved - change.charge.spent;
    if is_forgotten {
        let Change { mut tx, spenders, .. } = change;
        spenders.store(&mut tx)?;
        tx.execute("DELETE FROM charges WHERE id = $1", &[&id]).await?;
        return tx.commit().await.map(|()| Some(less));
    }
    change.commit().await.map(|()| Some(less))
}

/// The charge with this reference in the name of `principal`, or without one anyone's.
pub async fn referenced(
    db: &Db,
    resource: &Identifier,
    reference: &str,
    principal: Option<&str>,
) -> Result<Option<String>> {
    let reference = super::stored(reference.to_owned());
    let query = "SELECT id FROM charges
                 WHERE resource = $1 AND reference = $2 AND state <> 'released'
                   AND (CAST($3 AS TEXT) IS NULL OR principal = $3)
                 ORDER BY id DESC LIMIT 1";
    db.read().optional(query, &[resource, &reference, &principal.map(str::to_owned)]).await
}

/// False if it gave nothing back.
pub async fn refund(db: &Db, id: &str, refund: &Refund) -> Result<bool> {
    let Some(mut change) = Change::begin(db, id).await? else { return Ok(false) };
    let Charge { state, currency, spent, record, resource, principal, .. } = &mut change.charge;
    let is_repeat = refund.id.is_some() && record.refunds.iter().any(|it| it.id == refund.id);
    let amount = match &refund.amount {
        _ if is_repeat || state == "released" || record.refunds.len() >= MAX_REFUNDS => {
            return change.tx.commit().await.map(|()| false);
        }
        None if *spent > 0 || !record.is_cancelled => *spent,
        Some(it)
            if Some(it.currency()) == currency.as_deref() && it.millionths().min(*spent) > 0 =>
        {
            it.millionths().min(*spent)
        }
        _ => return Ok(false),
    };
    // An API that takes this for a repeat answers with the refund of another charge.
    if let Some(id) = &refund.id {
        let name = ["refund", resource.canonical(), principal.as_deref().unwrap_or_default(), id];
        if !change.tx.use_once(&name, db.clock().now() + REFUND_IDS_KEPT).await? {
            return Ok(false);
        }
    }
    record.refunds.push(Refunded { id: refund.id.clone(), amount, time: db.clock().now() });
    change.rebalance(refund.amount.is_none()).await?;
    change.commit().await.map(|()| true)
}

/// For an operation that goes on under an earlier charge, which nobody else may settle meanwhile.
/// False once it has been released.
pub async fn reopen(db: &Db, id: &str, answer_by: Timestamp) -> Result<bool> {
    let reopen = "UPDATE charges SET answer_by = $2, version = version + 1
                  WHERE id = $1 AND state <> 'released'";
    let mut tx = db.write().await?;
    let is_charged = tx.execute(reopen, &[&id, &answer_by]).await? == 1;
    tx.commit().await.map(|()| is_charged)
}

/// For a charge that its rule's lookup could not find.
pub async fn forget_check(db: &Db, id: &str) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute("UPDATE charges SET check_at = NULL WHERE id = $1", &[&id]).await?;
    tx.commit().await
}

/// Fills in what release 0.1 did not store, so that the charge counts in allowances.
pub async fn adopt(db: &Db, old: &Charge, principal: &String) -> Result<()> {
    let (agents, api) = (vec![old.record.client_id.clone()], old.resource.canonical().to_owned());
    let (mut tx, tags) = (db.write().await?, Tags { api, agents, categories: Some(Vec::new()) });
    let spenders = Spenders::lock(&mut tx, Some(principal), &tags).await?;
    let lock = concat!(
        "UPDATE charges SET state = state WHERE id = $1 AND principal IS NULL RETURNING ",
        columns!()
    );
    let Some(mut charge) = tx.optional::<Charge>(lock, &[&old.id]).await? else { return Ok(()) };
    let record = &mut charge.record;
    let money = record.amount.split(", ").find_map(|it| it.replace(',', "").parse::<Money>().ok());
    record.reserved = money.as_ref().map_or(0, Money::millionths);
    let of_work =
        record.lines.first().filter(|(account, _)| account.field != accounts::THRESHOLD_FIELD);
    record.work = of_work.map(|(account, _)| account.reference.clone());
    let is_money = |at: &usize| {
        money.is_some() && record.lines.get(*at).is_some_and(|it| it.1 == record.reserved)
    };
    record.paid = (0..record.lines.len()).filter(is_money).collect();
    charge.amount = record.reserved;
    charge.spent = if charge.state == "released" { 0 } else { charge.amount };
    (charge.principal, charge.tags) = (Some(principal.clone()), tags);
    charge.currency = money.map(|it| it.currency().to_owned());
    let mut change = Change { tx, spenders, charge };
    let Charge { spent, currency, tags, created_at, .. } = &change.charge;
    change.spenders.add(*spent, currency.as_deref().unwrap_or_default(), tags, *created_at);
    change.commit().await
}
