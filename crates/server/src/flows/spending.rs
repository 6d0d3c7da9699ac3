//! A person's spending: against each allowance, and by day.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use sayso_bounds::Money;
use sayso_db::Sql;
use sayso_protocol::calendar::Period;

use crate::flows::allowances;
use crate::flows::server::Server;
use crate::model::activity::Sum;
use crate::model::allowance::StoredAllowance;
use crate::model::error::Result;
use crate::model::party::Party;
use crate::model::person::Person;
use crate::store::{self, activity, clients};

pub const DAYS: i64 = 30;

/// One allowance, or the last [`DAYS`] in a currency that has none.
pub struct Gauge {
    pub allowance: Option<Standing>,
    pub spent: Money,
    /// The oldest first.
    pub days: Vec<(Date, Money)>,
}

pub struct Standing {
    pub stored: StoredAllowance,
    pub left: Money,
    pub percent: i64,
    pub renews_at: Timestamp,
    /// Who set it, unless the person did, or which agent it is for.
    pub origin: Option<String>,
    /// The names of the APIs at which it counts, and of the others.
    pub places: [Vec<String>; 2],
}

pub async fn gauges(server: &Server, sql: &mut Sql, person: &Person) -> Result<Vec<Gauge>> {
    let (zone, now, sub) = (person.zone(), sql.now(), &person.sub);
    let since = Period::Day
        .around(
            now.to_zoned_datetime(zone.clone()).saturating_sub((DAYS - 1).days()).timestamp(),
            &zone,
        )
        .start;
    let change = zone.preceding(now).next().map_or(since, |it| it.timestamp());
    let offsets = [since, now].map(|it| i64::from(zone.to_offset(it).seconds()) * 1000);
    let by_day = activity::by_day(sql, sub, since, change, offsets).await?;
    let first = zone.to_datetime(since).date();
    let days = |currency: &str, counts: &dyn Fn(&Sum) -> bool| {
        let of = |date: Date| {
            let number = i64::from((date - Date::constant(1970, 1, 1)).get_days());
            (
                date,
                money(
                    by_day
                        .iter()
                        .filter(|(day, it)| *day == number && counts(it))
                        .map(|(_, it)| it.amount),
                    currency,
                ),
            )
        };
        first
            .series(1.day())
            .take(DAYS as usize)
            .map(of)
            .map(|(date, sum)| sum.map(|it| (date, it)))
            .collect::<Result<Vec<_>>>()
    };
    let mut all = store::allowances::of_person(sql, sub).await?;
    let mut unlimited = BTreeSet::from_iter(by_day.iter().map(|(_, it)| it.currency.as_str()));
    unlimited.retain(|currency| all.iter().all(|it| it.limit.currency() != *currency));
    all.extend(store::allowances::of_agents(sql, sub).await?);
    let mut gauges = Vec::new();
    for stored in all {
        let ((window, spent), limit, currency) = (
            allowances::used(sql, &stored, sub).await?,
            stored.limit.millionths(),
            stored.limit.currency(),
        );
        let origin = match &stored.holder {
            Party::Client(id) => Some(format!(
                "For the agent {}, whomever it acts for",
                clients::name_of(sql, id).await?
            )),
            Party::Group(name) => {
                Some(format!("Set by your administrator, for each member of {name}"))
            }
            _ => (!stored.is_own).then(|| "Set by your administrator".to_owned()),
        };
        let is_covered = |ledger: &str, id: &str| {
            ledger == stored.ledger
                && (stored.cover.apis.is_empty() || stored.cover.apis.iter().any(|it| it == id))
        };
        let places = [true, false].map(|wanted| {
            let some = server
                .resources
                .iter()
                .filter(|it| is_covered(it.ledger(), it.id().canonical()) == wanted);
            some.map(|it| it.known_label()).collect()
        });
        gauges.push(Gauge {
            spent: money([spent], currency)?,
            days: days(currency, &|it| allowances::counts(&stored, it))?,
            allowance: Some(Standing {
                left: money([limit - spent], currency)?,
                percent: (i128::from(spent) * 100)
                    .checked_div(limit.into())
                    .map_or(100, |it| it.min(100) as i64),
                renews_at: window.end,
                origin,
                places,
                stored,
            }),
        });
    }
    for currency in unlimited {
        let days = days(currency, &|it| it.currency == currency)?;
        gauges.push(Gauge {
            allowance: None,
            spent: money(days.iter().map(|(_, it)| it.millionths()), currency)?,
            days,
        });
    }
    Ok(gauges)
}

fn money(amounts: impl IntoIterator<Item = i64>, currency: &str) -> Result<Money> {
    let sum = amounts.into_iter().fold(0, i64::saturating_add).clamp(0, 10_i64.pow(18));
    Money::from_millionths(sum, currency).map_err(crate::model::error::Error::internal)
}

impl Gauge {
    /// Each day, with its height in hundredths of the highest.
    pub fn bars(&self) -> Vec<(i64, &Date, &Money)> {
        let most = self.highest().map_or(1, |it| it.millionths().max(1));
        let height = |amount: i64| (i128::from(amount) * 100 / i128::from(most)) as i64;
        self.days
            .iter()
            .map(|(date, it)| {
                (height(it.millionths()).max(if it.millionths() > 0 { 4 } else { 0 }), date, it)
            })
            .collect()
    }

    /// `None` if nothing was spent on any day.
    pub fn highest(&self) -> Option<&Money> {
        self.days
            .iter()
            .map(|(_, it)| it)
            .max_by_key(|it| it.millionths())
            .filter(|it| it.millionths() > 0)
    }
}
