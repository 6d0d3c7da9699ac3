//! Amounts that pass below a rule's threshold, with no work. They add up over a trailing day.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use sayso_bounds::Money;
use sayso_protocol::secret;

use super::bill::Account;
use super::reserve::open_charge;
use crate::enforce::Permit;
use crate::{Caller, Core};

const FIELD: &str = "above_per_day";
const DAY: Duration = Duration::from_hours(24);
/// Amounts are kept by the minute, so each counts for up to a minute longer than a day.
const MINUTE_MS: i64 = 60_000;

pub struct Threshold {
    rule: String,
    /// In millionths of the currency of `per_day`.
    amount: i64,
    summary: String,
    per_day: Money,
}

impl Threshold {
    /// `rule` is unique at its resource. `amount` is in the currency of `per_day`.
    pub fn new(rule: &str, amount: &Money, per_day: &Money) -> Self {
        let (rule, per_day) = (rule.to_owned(), per_day.clone());
        Self { rule, amount: amount.millionths(), summary: amount.to_string(), per_day }
    }

    /// `None` if the amount would take the day's sum past its limit.
    pub(crate) async fn reserve(
        &self,
        core: &Core,
        caller: &Caller,
        request: &Request<Bytes>,
    ) -> sayso_db::Result<Option<Permit>> {
        if self.amount == 0 {
            return Ok(Some(Permit(None)));
        }
        let (resource, now) = (&core.settings.resource, core.now());
        let name = [resource.canonical(), &self.rule, caller.subject(), self.per_day.currency()];
        let reference = secret::hash_parts(name);
        let start = now.as_millisecond() / MINUTE_MS * MINUTE_MS;
        let mut tx = core.db.write().await?;
        tx.lock(&reference).await?;
        let others = "SELECT CAST(COALESCE(SUM(spent), 0) AS BIGINT) FROM totals
                      WHERE reference = $1 AND field = $2 AND period_start <> $3 AND period_end > $4";
        let others: i64 = tx.one(others, &[&reference, &FIELD, &start, &(now - DAY)]).await?;
        let account = Account::new(&reference, FIELD, (start, start + MINUTE_MS));
        let limit = self.per_day.millionths() - others;
        if !account.add(&mut tx, self.amount, limit, resource, Some(now + DAY)).await? {
            return Ok(None);
        }
        let lines = vec![(account, self.amount)];
        let charge = open_charge(core, tx, caller, request, self.summary.clone(), lines).await?;
        Ok(Some(Permit(Some(charge))))
    }
}
