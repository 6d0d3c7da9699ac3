//! The totals, and the writes that keep each within its limit.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Result, Rows, Sql, Tx};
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

/// Sums that a transaction has added to, and must be dropped with if one has passed its limit.
pub struct Added(BTreeMap<Account, i64>);

/// An account, the resource that adds to it, the amount, and when the account is of no more use.
pub type Addition<'a> = (&'a Account, &'a Identifier, i64, Option<Timestamp>);

impl Charges {
    pub fn additions<'a>(&'a self, resource: &'a Identifier) -> impl Iterator<Item = Addition<'a>> {
        self.lines.iter().map(move |(account, charge)| {
            (account, resource, charge.amount, charge.period.map(|(_, end)| end).or(self.ends_at))
        })
    }

    /// Such amounts are never added, as they could overflow a sum.
    pub fn is_beyond_limit(&self) -> bool {
        self.lines.iter().any(|(_, charge)| charge.amount > charge.limit)
    }
}

impl Added {
    /// The transaction must hold the locks of those who spend.
    pub async fn write(tx: &mut Tx, additions: Vec<Addition<'_>>) -> Result<Self> {
        let mut sums = BTreeMap::new();
        for (account, resource, amount, expires_at) in additions {
            let (sum, ..) =
                sums.entry(account).or_insert((0_i64, account.reporter(resource), expires_at));
            *sum = sum.saturating_add(amount);
        }
        let mut rows = Rows::default();
        for (Account { reference, field, period: (start, end) }, (amount, reporter, expires_at)) in
            &sums
        {
            rows.push(&[reference, field, start, end, amount, reporter, expires_at])?;
        }
        let add = "INSERT INTO totals (reference, field, period_start, period_end, spent, version, reporter, expires_at)
                   VALUES ($1, $2, $3, $4, $5, 1, $6, $7)
                   ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                       SET spent = totals.spent + excluded.spent, version = totals.version + 1,
                           reporter = excluded.reporter
                   RETURNING reference, field, period_start, period_end, spent";
        let before = |(reference, field, period, spent): (_, _, _, i64)| {
            let account = Account { reference, field, period };
            let added = sums.get(&account).map_or(0, |it| it.0);
            (account, spent - added)
        };
        Ok(Self(tx.for_each(add, &rows).await?.into_iter().map(before).collect()))
    }

    /// Gives the sum as it was before this amount.
    fn take(&mut self, account: &Account, amount: i64) -> Result<i64> {
        let sum = self.0.get_mut(account).ok_or(sayso_db::Error::Aborted)?;
        Ok(std::mem::replace(sum, sum.saturating_add(amount)))
    }

    /// Checks one of the bills that were added, after those before it.
    pub async fn check(
        &mut self,
        sql: &mut Sql,
        charges: &Charges,
    ) -> Result<Result<Entries, Shortfall>> {
        let (mut entries, mut before) = (Entries::default(), Vec::new());
        for (account, charge) in &charges.lines {
            let spent = self.take(account, charge.amount)?
                + match charge.trailing() {
                    Some(length) => beside(sql, account, length).await?,
                    None => 0,
                };
            before.push(spent);
            entries.lines.push((account.clone(), charge.amount));
            entries.currencies.push(charge.currency().map(str::to_owned));
            entries.remaining.note(charge, charge.limit - spent - charge.amount);
        }
        Ok(charges.shortfall(before).map_or(Ok(entries), Err))
    }
}

pub async fn shortfall(sql: &mut Sql, charges: &Charges) -> Result<Option<Shortfall>> {
    let query = "SELECT spent FROM totals
                 WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
    let mut spent = Vec::new();
    for (account, charge) in &charges.lines {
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
    if amount > limit {
        return Ok(Err(Shortfall::Threshold));
    }
    let mut added = Added::write(tx, vec![(&account, resource, amount, Some(now + DAY))]).await?;
    let fits = added.take(&account, amount)? <= limit - amount;
    let (lines, currencies) = (vec![(account, amount)], vec![Some(per_day.currency().to_owned())]);
    Ok(fits
        .then(|| Entries { lines, currencies, ..Entries::default() })
        .ok_or(Shortfall::Threshold))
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

/// One that is locked is about to change, and waiting for it could deadlock with a reservation.
pub async fn mark_reported(db: &Db, reported: &[Usage]) -> Result<()> {
    let mut rows = Rows::default();
    for usage in reported {
        let (field, (start, end)) = usage::field_and_period(&usage.field);
        rows.push(&[&usage.reference, &field, &start, &end, &usage.version])?;
    }
    let mark =
        "UPDATE totals SET reporter = NULL WHERE (reference, field, period_start, period_end) IN (
                    SELECT reference, field, period_start, period_end FROM totals {and rows}
                    WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4
                      AND version = $5 {unless locked})";
    let mut tx = db.write().await?;
    tx.defer_each(mark, &rows)?;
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
