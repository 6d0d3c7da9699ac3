//! The totals, and the conditional writes that keep each within its limit.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Result, Sql, Tx};
use sayso_protocol::usage::Usage;
use sayso_protocol::{Identifier, secret};

use crate::decide::bill::{Account, Charges, Shortfall, Threshold};

const FIELD: &str = "above_per_day";
const DAY: Duration = Duration::from_hours(24);
/// Amounts are kept by the minute, so each counts for up to a minute longer than a day.
const MINUTE_MS: i64 = 60_000;

/// What a bill has added to each account.
pub type Entries = Vec<(Account, i64)>;

/// After a shortfall, the transaction must be dropped.
pub async fn charge(
    tx: &mut Tx,
    charges: &Charges,
    resource: &Identifier,
) -> Result<Result<Entries, Shortfall>> {
    for (paid, (account, charge)) in charges.lines.iter().enumerate() {
        let expires_at = charge.period.map(|(_, end)| end).or(charges.ends_at);
        if !add(tx, account, charge.amount, charge.limit, resource, expires_at).await? {
            // A task may have less left than its work. A release may also have come in between.
            let raced =
                Shortfall::Work { payer: charges.payer, charge: charge.clone().into(), left: 0 };
            return Ok(Err(shortfall(tx, charges, paid).await?.unwrap_or(raced)));
        }
    }
    Ok(Ok(charges.lines.iter().map(|(account, charge)| (account.clone(), charge.amount)).collect()))
}

/// Leaves out the first `paid` lines.
pub async fn shortfall(sql: &mut Sql, charges: &Charges, paid: usize) -> Result<Option<Shortfall>> {
    let query = "SELECT spent FROM totals
                 WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
    let mut spent = vec![0; paid];
    for (Account { reference, field, period: (start, end) }, _) in charges.lines.iter().skip(paid) {
        spent.push(sql.optional(query, &[reference, field, start, end]).await?.unwrap_or(0));
    }
    Ok(charges.shortfall(spent))
}

/// Adds to the sum of `subject` over a trailing day.
pub async fn charge_threshold(
    tx: &mut Tx,
    Threshold { rule, amount, per_day }: &Threshold,
    resource: &Identifier,
    subject: &str,
) -> Result<Result<Entries, Shortfall>> {
    let reference = secret::hash_parts([resource.canonical(), rule, subject, per_day.currency()]);
    let (now, amount) = (tx.now(), amount.millionths());
    let start = now.as_millisecond() / MINUTE_MS * MINUTE_MS;
    tx.lock(&reference).await?;
    let others = "SELECT CAST(COALESCE(SUM(spent), 0) AS BIGINT) FROM totals
                  WHERE reference = $1 AND field = $2 AND period_start <> $3 AND period_end > $4";
    let others: i64 = tx.one(others, &[&reference, &FIELD, &start, &(now - DAY)]).await?;
    let account = Account::new(&reference, FIELD, (start, start + MINUTE_MS));
    let limit = per_day.millionths() - others;
    let fits = add(tx, &account, amount, limit, resource, Some(now + DAY)).await?;
    Ok(if fits { Ok(vec![(account, amount)]) } else { Err(Shortfall::Threshold) })
}

/// False if it would pass `limit`.
pub async fn add(
    tx: &mut Tx,
    account: &Account,
    amount: i64,
    limit: i64,
    resource: &Identifier,
    expires_at: Option<Timestamp>,
) -> Result<bool> {
    if amount > limit {
        return Ok(false);
    }
    let Account { reference, field, period: (start, end) } = account;
    let add = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                   reporter, expires_at)
               VALUES ($1, $2, $3, $4, $5, 1, $6, $8)
               ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                   SET spent = totals.spent + $5, version = totals.version + 1, reporter = $6
                   WHERE totals.spent + $5 <= $7";
    let reporter = account.reporter(resource);
    let changed = tx
        .execute(add, &[reference, field, start, end, &amount, &reporter, &limit, &expires_at])
        .await?;
    Ok(changed == 1)
}

pub async fn refund(
    tx: &mut Tx,
    account: &Account,
    amount: i64,
    resource: &Identifier,
) -> Result<()> {
    let Account { reference, field, period: (start, end) } = account;
    let refund = "UPDATE totals SET spent = spent - $5, version = version + 1, reporter = $6
                  WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
    tx.execute(refund, &[reference, field, start, end, &amount, &account.reporter(resource)])
        .await
        .map(drop)
}

impl Account {
    /// Only totals are reported; a rate's count is over too soon to show.
    pub(super) fn reporter<'a>(&self, resource: &'a Identifier) -> Option<&'a Identifier> {
        (self.period == (0, 0)).then_some(resource)
    }
}

/// The changed totals of a resource, from the reference `from` on.
pub async fn unreported(
    db: &Db,
    resource: &Identifier,
    from: &str,
    most: i64,
) -> Result<Vec<Usage>> {
    let query = "SELECT reference, field, spent, version FROM totals
                 WHERE reporter = $1 AND reference >= $2 ORDER BY reference LIMIT $3";
    let rows = db.read().all(query, &[resource, &from, &most]).await?.into_iter();
    Ok(rows.map(|(name, field, spent, version)| Usage::new(name, field, spent, version)).collect())
}

/// In a transaction of its own: holding several totals at once could deadlock with a reservation.
pub async fn mark_reported(db: &Db, usage: &Usage) -> Result<()> {
    let mut tx = db.write().await?;
    let mark = "UPDATE totals SET reporter = NULL
                WHERE reference = $1 AND field = $2 AND period_end = 0 AND version = $3";
    tx.execute(mark, &[&usage.reference, &usage.field, &usage.version]).await?;
    tx.commit().await
}

/// Raises a total to what was once reported. False if it was not behind.
pub async fn catch_up(db: &Db, usage: &Usage, expires_at: Option<Timestamp>) -> Result<bool> {
    let Usage { reference, field, spent, version, .. } = usage;
    let raise = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                     expires_at)
                 VALUES ($1, $2, 0, 0, $3, $4, $5)
                 ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                     SET spent = CASE WHEN totals.spent > $3 THEN totals.spent ELSE $3 END,
                         version = $4
                     WHERE totals.version < $4";
    let mut tx = db.write().await?;
    let changed = tx.execute(raise, &[reference, field, spent, version, &expires_at]).await?;
    tx.commit().await.map(|()| changed == 1)
}
