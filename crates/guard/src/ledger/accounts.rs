//! The totals, and the conditional writes that keep each within its limit.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Result, Sql, Tx};
use sayso_protocol::usage;
use sayso_protocol::usage::Usage;
use sayso_protocol::{Identifier, secret};

use crate::decide::bill::{Account, Charges, Shortfall, Threshold};
use crate::decide::remaining::Remaining;

pub const THRESHOLD_FIELD: &str = "above_per_day";
const DAY: Duration = Duration::from_hours(24);
/// Amounts are kept by the minute, so each counts for up to a minute longer than a day.
const MINUTE_MS: i64 = 60_000;

/// What a bill has added to each account.
#[derive(Default)]
pub struct Entries {
    pub lines: Vec<(Account, i64)>,
    /// Of each line. `None` for a count.
    pub currencies: Vec<Option<String>>,
    pub remaining: Remaining,
}

/// After a shortfall, the transaction must be dropped. It must hold the spender's lock.
pub async fn charge(
    tx: &mut Tx,
    charges: &Charges,
    resource: &Identifier,
) -> Result<Result<Entries, Shortfall>> {
    let mut entries = Entries::default();
    for (paid, (account, charge)) in charges.lines.iter().enumerate() {
        let expires_at = charge.period.map(|(_, end)| end).or(charges.ends_at);
        let limit = match charge.trailing() {
            Some(length) => charge.limit - beside(tx, account, length).await?,
            None => charge.limit,
        };
        let Some(spent) = add(tx, account, charge.amount, limit, resource, expires_at).await?
        else {
            // A task may have less left than its work. A release may also have come in between.
            let raced = charges.short_of(account, charge, 0);
            return Ok(Err(shortfall(tx, charges, paid).await?.unwrap_or(raced)));
        };
        entries.lines.push((account.clone(), charge.amount));
        entries.currencies.push(charge.currency().map(str::to_owned));
        entries.remaining.note(charge, limit - spent);
    }
    Ok(Ok(entries))
}

/// Leaves out the first `paid` lines.
pub async fn shortfall(sql: &mut Sql, charges: &Charges, paid: usize) -> Result<Option<Shortfall>> {
    let query = "SELECT spent FROM totals
                 WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
    let mut spent = vec![0; paid];
    for (account, charge) in charges.lines.iter().skip(paid) {
        let Account { reference, field, period: (start, end) } = account;
        let own: i64 = sql.optional(query, &[reference, field, start, end]).await?.unwrap_or(0);
        spent.push(match charge.trailing() {
            Some(length) => own + beside(sql, account, length).await?,
            None => own,
        });
    }
    Ok(charges.shortfall(spent))
}

/// What the other slices of the last `length` hold. Release 0.1 kept a rate in one row of that length.
async fn beside(sql: &mut Sql, account: &Account, length: Duration) -> Result<i64> {
    let Account { reference, field, period: (start, end) } = account;
    let query = "SELECT CAST(COALESCE(SUM(spent), 0) AS BIGINT) FROM totals
                 WHERE reference = $1 AND field = $2 AND period_start > $3 - 2 * $6 AND period_end > $5
                   AND period_end - period_start IN ($4 - $3, $6)
                   AND NOT (period_start = $3 AND period_end = $4)";
    let (since, length) = (sql.now() - length, length.as_millis() as i64);
    sql.one(query, &[reference, field, start, end, &since, &length]).await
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
    let account = Account::new(&reference, THRESHOLD_FIELD, (start, start + MINUTE_MS));
    let limit = per_day.millionths() - beside(tx, &account, DAY).await?;
    let added = add(tx, &account, amount, limit, resource, Some(now + DAY)).await?;
    let (lines, currencies) = (vec![(account, amount)], vec![Some(per_day.currency().to_owned())]);
    Ok(added
        .map(|_| Entries { lines, currencies, ..Entries::default() })
        .ok_or(Shortfall::Threshold))
}

/// Gives the new sum, or `None` if that would pass `limit`.
async fn add(
    tx: &mut Tx,
    account: &Account,
    amount: i64,
    limit: i64,
    resource: &Identifier,
    expires_at: Option<Timestamp>,
) -> Result<Option<i64>> {
    if amount > limit {
        return Ok(None);
    }
    let Account { reference, field, period: (start, end) } = account;
    let add = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                   reporter, expires_at)
               VALUES ($1, $2, $3, $4, $5, 1, $6, $8)
               ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                   SET spent = totals.spent + $5, version = totals.version + 1, reporter = $6
                   WHERE totals.spent + $5 <= $7 RETURNING spent";
    let reporter = account.reporter(resource);
    tx.optional(add, &[reference, field, start, end, &amount, &reporter, &limit, &expires_at]).await
}

/// Changes a sum whatever its limit, since the API has acted.
pub async fn adjust(
    tx: &mut Tx,
    account: &Account,
    amount: i64,
    resource: &Identifier,
) -> Result<()> {
    let Account { reference, field, period: (start, end) } = account;
    let adjust = "UPDATE totals SET spent = CASE WHEN spent + $5 > 0 THEN spent + $5 ELSE 0 END,
                      version = version + 1, reporter = $6
                  WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
    tx.execute(adjust, &[reference, field, start, end, &amount, &account.reporter(resource)])
        .await
        .map(drop)
}

impl Account {
    /// What is counted for less than a day is over too soon to show.
    pub(super) fn reporter<'a>(&self, resource: &'a Identifier) -> Option<&'a Identifier> {
        let (start, end) = self.period;
        (end == 0 || end - start >= DAY.as_millis() as i64).then_some(resource)
    }
}

/// The changed totals of a resource, from the reference `from` on.
pub async fn unreported(
    db: &Db,
    resource: &Identifier,
    from: &str,
    most: i64,
) -> Result<Vec<Usage>> {
    let query = "SELECT reference, field, period_start, period_end, spent, version FROM totals
                 WHERE reporter = $1 AND reference >= $2 ORDER BY reference LIMIT $3";
    let rows: Vec<(_, String, _, _, _)> = db.read().all(query, &[resource, &from, &most]).await?;
    let usage = |(name, field, period, spent, version): (_, String, _, _, _)| {
        Usage::new(name, usage::field_in(&field, period), spent, version)
    };
    Ok(rows.into_iter().map(usage).collect())
}

/// In a transaction of its own: holding several totals at once could deadlock with a reservation.
pub async fn mark_reported(db: &Db, usage: &Usage) -> Result<()> {
    let mut tx = db.write().await?;
    let mark = "UPDATE totals SET reporter = NULL
                WHERE reference = $1 AND field = $2 AND period_start = $4 AND period_end = $5
                  AND version = $3";
    let (field, (start, end)) = usage::field_and_period(&usage.field);
    tx.execute(mark, &[&usage.reference, &field, &usage.version, &start, &end]).await?;
    tx.commit().await
}

/// Raises a total to what was once reported. False if it was not behind.
pub async fn catch_up(db: &Db, usage: &Usage, expires_at: Option<Timestamp>) -> Result<bool> {
    let Usage { reference, field, spent, version, .. } = usage;
    let (field, (start, end)) = usage::field_and_period(field);
    let expires_at = Timestamp::from_millisecond(end).ok().filter(|_| end > 0).or(expires_at);
    let raise = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                     expires_at)
                 VALUES ($1, $2, $6, $7, $3, $4, $5)
                 ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                     SET spent = CASE WHEN totals.spent > $3 THEN totals.spent ELSE $3 END,
                         version = $4
                     WHERE totals.version < $4";
    let mut tx = db.write().await?;
    let changed =
        tx.execute(raise, &[reference, &field, spent, version, &expires_at, &start, &end]).await?;
    tx.commit().await.map(|()| changed == 1)
}
