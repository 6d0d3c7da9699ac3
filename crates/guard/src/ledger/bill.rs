//! What one request costs each total, and the conditional write that keeps a total in its limit.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sayso_bounds::Charge;
use sayso_db::{Result, Sql, Tx};
use sayso_protocol::Identifier;
use serde::{Deserialize, Serialize};

/// One row of totals.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Account {
    reference: String,
    field: String,
    period: (i64, i64),
}

/// Accounts in the order of their instances, the work first. Every transaction locks in that order.
pub struct Bill {
    lines: Vec<(Account, Charge)>,
    pub(super) work_ends_at: Option<Timestamp>,
}

pub struct Shortfall {
    pub charge: Charge,
    pub left: i64,
}

impl Bill {
    pub fn new(work_ends_at: Option<Timestamp>) -> Self {
        Self { lines: Vec::new(), work_ends_at }
    }

    /// An account that is already on the bill is charged once, against the lower limit.
    pub fn add(&mut self, reference: &str, charges: Vec<Charge>) {
        for charge in charges {
            let period =
                charge.period.map(|(start, end)| (start.as_millisecond(), end.as_millisecond()));
            let account = Account::new(reference, &charge.field, period.unwrap_or_default());
            match self.lines.iter_mut().find(|(listed, _)| *listed == account) {
                Some((_, listed)) => listed.limit = listed.limit.min(charge.limit),
                None => {
                    let last_of_instance =
                        self.lines.iter().rposition(|(it, _)| it.reference == reference);
                    let place = last_of_instance.map_or(self.lines.len(), |last| last + 1);
                    self.lines.insert(place, (account, charge));
                }
            }
        }
    }

    /// Also if every amount is zero, which would leave a row for a request that costs nothing.
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|(_, charge)| charge.amount == 0)
    }

    /// The instances that have a total.
    pub(super) fn references(&self) -> impl Iterator<Item = &str> {
        let totals = self.lines.iter().filter(|(_, charge)| charge.period.is_none());
        totals.map(|(account, _)| account.reference.as_str())
    }

    /// Of the accounts that cannot pay, the one with least left.
    pub async fn shortfall(&self, sql: &mut Sql) -> Result<Option<Shortfall>> {
        worst(&self.lines, sql).await
    }

    /// After a shortfall the transaction must be dropped.
    pub(super) async fn charge(
        &self,
        tx: &mut Tx,
        resource: &Identifier,
    ) -> Result<Option<Shortfall>> {
        let mut unpaid = self.lines.as_slice();
        while let [(account, charge), later @ ..] = unpaid {
            let expires_at = charge.period.map(|(_, end)| end).or(self.work_ends_at);
            if !account.add(tx, charge.amount, charge.limit, resource, expires_at).await? {
                let left = account.left(tx, charge.limit).await?;
                // A task may have less left than its work.
                let tighter = worst(later, tx).await?.filter(|it| it.left < left);
                return Ok(tighter.or(Some(Shortfall { charge: charge.clone(), left })));
            }
            unpaid = later;
        }
        Ok(None)
    }

    pub(super) fn amounts(&self) -> Vec<(Account, i64)> {
        self.lines.iter().map(|(account, charge)| (account.clone(), charge.amount)).collect()
    }

    pub(super) fn summary(&self) -> String {
        let amounts: BTreeSet<_> = self.lines.iter().map(|(_, it)| it.render(it.amount)).collect();
        Vec::from_iter(amounts).join(", ")
    }
}

async fn worst(lines: &[(Account, Charge)], sql: &mut Sql) -> Result<Option<Shortfall>> {
    let mut short = Vec::new();
    for (account, charge) in lines {
        let left = account.left(sql, charge.limit).await?;
        short.extend((charge.amount > left).then(|| Shortfall { charge: charge.clone(), left }));
    }
    Ok(short.into_iter().min_by_key(|shortfall| shortfall.left))
}

impl Account {
    pub fn new(reference: &str, field: &str, period: (i64, i64)) -> Self {
        Self { reference: reference.to_owned(), field: field.to_owned(), period }
    }

    /// Only totals are reported; a rate's count is over too soon to show.
    fn reporter<'a>(&self, resource: &'a Identifier) -> Option<&'a Identifier> {
        (self.period == (0, 0)).then_some(resource)
    }

    /// False if it would pass `limit`.
    pub async fn add(
        &self,
        tx: &mut Tx,
        amount: i64,
        limit: i64,
        resource: &Identifier,
        expires_at: Option<Timestamp>,
    ) -> Result<bool> {
        if amount > limit {
            return Ok(false);
        }
        let Self { reference, field, period: (start, end) } = self;
        let add = "INSERT INTO totals (reference, field, period_start, period_end, spent, version,
                       reporter, expires_at)
                   VALUES ($1, $2, $3, $4, $5, 1, $6, $8)
                   ON CONFLICT (reference, field, period_start, period_end) DO UPDATE
                       SET spent = totals.spent + $5, version = totals.version + 1, reporter = $6
                       WHERE totals.spent + $5 <= $7";
        let reporter = self.reporter(resource);
        let changed = tx
            .execute(add, &[reference, field, start, end, &amount, &reporter, &limit, &expires_at])
            .await?;
        Ok(changed == 1)
    }

    pub async fn refund(&self, tx: &mut Tx, amount: i64, resource: &Identifier) -> Result<()> {
        let Self { reference, field, period: (start, end) } = self;
        let refund = "UPDATE totals SET spent = spent - $5, version = version + 1, reporter = $6
                      WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
        tx.execute(refund, &[reference, field, start, end, &amount, &self.reporter(resource)])
            .await
            .map(drop)
    }

    async fn left(&self, sql: &mut Sql, limit: i64) -> Result<i64> {
        let Self { reference, field, period: (start, end) } = self;
        let query = "SELECT spent FROM totals
                     WHERE reference = $1 AND field = $2 AND period_start = $3 AND period_end = $4";
        let spent: Option<i64> = sql.optional(query, &[reference, field, start, end]).await?;
        Ok((limit - spent.unwrap_or(0)).max(0))
    }
}
