//! The ledger against a plain one that adds everything up anew each time.
//!
//! `SAYSO_MODEL_OPERATIONS` and `SAYSO_MODEL_SEED` change the run.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "tests")]

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_db::{Clock, Db};
use sayso_guard::bounds::{Behaviour, Fact, Money, Types};
use sayso_guard::internal::{
    Bill, Charges, Order, Purchase, SCHEMA, Shortfall, find_charge, refund, reserve, settle,
};
use sayso_guard::{Billing, Identifier, Outcome, Refund};
use sayso_protocol::allowance::{Allowance, Cover, Pause, Standing, Tags};
use sayso_protocol::calendar::{Bridges, Period};
use serde_json::json;

const TYPE: &str = "transaction_authority";
const DOLLAR: i64 = 1_000_000;
/// One for each person. Santiago changes its clocks at midnight, and Lord Howe by half an hour.
const ZONES: [&str; 3] = ["America/New_York", "America/Santiago", "Australia/Lord_Howe"];
const APIS: [&str; 2] = ["https://a.example", "https://b.example"];
const WORK_LIMIT: i64 = 400;
const TASK_LIMIT: i64 = 150;
const WEEKLY_LIMIT: i64 = 250;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % end as u64) as usize
    }

    fn dollars(&mut self, end: usize) -> i64 {
        self.below(end * 100) as i64 * DOLLAR / 100
    }
}

#[derive(Clone)]
struct Entry {
    id: String,
    person: usize,
    time: Timestamp,
    tags: Tags,
    /// The references that paid, the work first.
    payers: Vec<String>,
    reserved: i64,
    amount: i64,
    is_open: bool,
    is_released: bool,
    refunds: Vec<(usize, i64)>,
}

impl Entry {
    fn spent(&self) -> i64 {
        if self.is_released {
            0
        } else {
            (self.amount - self.refunds.iter().map(|it| it.1).sum::<i64>()).max(0)
        }
    }
}

#[derive(Clone)]
struct Limit {
    id: usize,
    /// For an agent's, the person whose zone it follows.
    person: usize,
    agent: Option<String>,
    period: Period,
    amount: i64,
    api: Option<String>,
    category: Option<String>,
}

/// The same for two times exactly if they are in one period.
fn name_of(period: Period, time: Timestamp, zone: &TimeZone) -> (i16, i16) {
    let date = zone.to_datetime(time).date();
    match period {
        Period::Day => (date.year(), date.day_of_year()),
        Period::Week => (date.iso_week_date().year(), date.iso_week_date().week().into()),
        Period::Month => (date.year(), date.month().into()),
    }
}

impl Limit {
    fn covers(&self, person: usize, tags: &Tags) -> bool {
        self.agent.as_ref().map_or(self.person == person, |it| tags.agents.contains(it))
            && self.api.as_ref().is_none_or(|it| *it == tags.api)
            && self
                .category
                .as_ref()
                .is_none_or(|it| tags.categories.as_ref().is_none_or(|all| all.contains(it)))
    }
}

fn usd(millionths: i64) -> Money {
    Money::from_millionths(millionths, "USD").unwrap()
}

struct Run {
    random: Random,
    db: Db,
    path: String,
    now: Timestamp,
    zones: [TimeZone; 3],
    entries: Vec<Entry>,
    limits: Vec<Limit>,
    pauses: Vec<(usize, Pause)>,
    serial: usize,
    refusals: usize,
}

impl Run {
    fn sum(&self, period: Option<(Period, &TimeZone)>, counts: impl Fn(&Entry) -> bool) -> i64 {
        let name = |time| period.map(|(period, zone)| name_of(period, time, zone));
        let present = name(self.now);
        self.entries
            .iter()
            .filter(|it| counts(it) && name(it.time) == present)
            .map(Entry::spent)
            .sum()
    }

    fn standing(&self, person: usize, tags: &Tags) -> Standing {
        let applies = |it: &&Limit| {
            it.agent.as_ref().map_or(it.person == person, |it| tags.agents.contains(it))
        };
        let allowance = |it: &Limit| Allowance {
            id: it.id.to_string(),
            agent: it.agent.clone(),
            limit: it.amount,
            currency: "USD".into(),
            period: it.period,
            window: it.period.around(self.now, &self.zones[it.person]),
            cover: Cover {
                apis: Vec::from_iter(it.api.clone()),
                categories: Vec::from_iter(it.category.clone()),
            },
            reported: 0,
            lost: 0,
        };
        let lifted = self.pauses.iter().filter(|(whose, it)| *whose == person && it.is_lifted);
        let (allowances, pauses) = (
            self.limits.iter().filter(applies).map(allowance).collect(),
            lifted.map(|it| it.1.clone()).collect(),
        );
        Standing { principal: person.to_string(), allowances, currencies: Vec::new(), pauses }
    }

    /// With no work, a work, a task of it, or a weekly budget. Each with its limit, and whether that is weekly.
    fn payers(&mut self, person: usize) -> Vec<(String, i64, bool)> {
        let work = format!("{person}-{:?}", name_of(Period::Week, self.now, &TimeZone::UTC));
        match self.random.below(4) {
            0 => Vec::new(),
            1 => vec![(work, WORK_LIMIT, false)],
            2 => vec![(work.clone(), WORK_LIMIT, false), (work + " task", TASK_LIMIT, false)],
            _ => vec![(format!("{person} weekly"), WEEKLY_LIMIT, true)],
        }
    }

    async fn reserve(&mut self) {
        let (person, amount) = (self.random.below(3), self.random.dollars(60) + DOLLAR / 100);
        let agents = [&["a"][..], &["b"], &["a", "b"], &["c"]][self.random.below(4)]
            .iter()
            .map(|it| (*it).to_owned())
            .collect();
        let categories =
            [None, Some(vec![]), Some(vec!["books".to_owned()]), Some(vec!["food".to_owned()])]
                [self.random.below(4)]
            .clone();
        let resource: Identifier = APIS[self.random.below(2)].parse().unwrap();
        let (tags, payers) = (
            Tags { api: resource.canonical().to_owned(), agents, categories },
            self.payers(person),
        );
        let work = payers.first().map(|it| it.0.clone());
        let mut charges =
            Charges { payer: 0, lines: Vec::new(), ends_at: None, work: work.clone() };
        for (reference, limit, is_weekly) in &payers {
            let mut total = json!({"value": limit, "currency": "USD"});
            total
                .as_object_mut()
                .unwrap()
                .extend(is_weekly.then(|| ("period".to_owned(), json!("week"))));
            let instance = Types::builtin().instance(&json!({"type": TYPE, "domain": "ecommerce", "boundary": {"total_amount_limit": total}})).unwrap();
            let behaviour =
                Behaviour::new(TYPE, "purchase").fact("amount", Fact::Money(usd(amount)));
            charges.add(reference, instance.evaluate(&behaviour, self.now).unwrap(), self.now);
        }
        let order = Order {
            resource,
            answer_timeout: Duration::ZERO,
            standing: self.standing(person, &tags).into(),
            time: self.now,
            client_id: "agent".into(),
            subject: "person".into(),
            tags: tags.clone(),
            request: String::new(),
            approval: None,
            purchase: Purchase { amount: Some(usd(amount)), ..Purchase::default() },
            bill: if payers.is_empty() { Bill::Free } else { Bill::Work(charges) },
        };
        // Some are reserved several times in one batch.
        let count = 1 + self.random.below(6).saturating_sub(3);
        let left_of = |limit: &Limit| {
            limit.amount
                - self.sum(Some((limit.period, &self.zones[limit.person])), |it| {
                    limit.covers(it.person, &it.tags)
                })
        };
        let of_allowances =
            self.limits.iter().filter(|it| it.covers(person, &tags)).map(left_of).min();
        let of_payers = payers
            .iter()
            .map(|(name, limit, is_weekly)| {
                limit * DOLLAR
                    - self.sum(is_weekly.then_some((Period::Week, &TimeZone::UTC)), |it| {
                        it.payers.contains(name)
                    })
            })
            .min();
        let is_paused =
            self.pauses.iter().any(|(_, it)| !it.is_lifted && Some(&it.work) == work.as_ref());
        let mut tx = self.db.write().await.unwrap();
        match reserve(&mut tx, &vec![order; count]).await.unwrap() {
            Err(_) if count > 1 => assert!(
                is_paused
                    || [of_allowances, of_payers]
                        .iter()
                        .flatten()
                        .any(|left| *left < count as i64 * amount)
            ),
            Ok(all) => {
                tx.commit().await.unwrap();
                for ((id, remaining), number) in all.into_iter().zip(1..) {
                    let told = remaining.to_json(0).unwrap_or_default();
                    let told = ["allowance", "total_amount_limit"]
                        .map(|it| told[it]["value"].as_f64().map(|it| (it * 1e6).round() as i64));
                    assert_eq!(
                        told,
                        [of_allowances, of_payers].map(|it| it.map(|left| left - number * amount))
                    );
                    assert!(!is_paused);
                    let payers = payers.iter().map(|it| it.0.clone()).collect();
                    self.entries.push(Entry {
                        id,
                        person,
                        time: self.now,
                        tags: tags.clone(),
                        payers,
                        reserved: amount,
                        amount,
                        is_open: true,
                        is_released: false,
                        refunds: Vec::new(),
                    });
                }
                return;
            }
            Err(Shortfall::Allowance { allowance, left, .. }) => {
                assert_eq!(
                    left,
                    left_of(
                        self.limits.iter().find(|it| it.id.to_string() == allowance.id).unwrap()
                    )
                    .max(0)
                );
                assert!(left < amount);
            }
            Err(Shortfall::Work { left, .. }) => {
                assert!(left < amount && Some(left) == of_payers.map(|it| it.max(0)))
            }
            Err(_) => assert!(is_paused),
        }
        self.refusals += 1;
    }

    /// Mostly one of the latest, so that many are settled, some twice, and some long after.
    fn pick(&mut self) -> Option<usize> {
        let reach = if self.random.below(5) == 0 { self.entries.len().max(1) } else { 4 };
        self.entries.len().checked_sub(1 + self.random.below(reach))
    }

    async fn settle(&mut self, at: usize) {
        let outcome = [Outcome::Done, Outcome::Done, Outcome::Refused, Outcome::Unknown]
            [self.random.below(4)];
        let entry = &mut self.entries[at];
        let billed = [
            None,
            Some(entry.reserved),
            Some(entry.reserved / 2),
            Some(entry.reserved + self.random.dollars(9) - 8 * DOLLAR),
        ][self.random.below(4)];
        let billed = billed.filter(|it| *it >= 0 && outcome == Outcome::Done);
        let billing = billed.map(usd).into_iter().fold(Billing::default(), Billing::billed);
        let changed =
            settle(&self.db, &entry.id, (outcome, &billing), Timestamp::MAX).await.unwrap();
        assert_eq!(changed.is_some(), entry.is_open);
        if entry.is_open {
            (entry.is_open, entry.is_released) =
                (outcome == Outcome::Unknown, outcome == Outcome::Refused);
            entry.amount = billed.unwrap_or(entry.amount);
            if let Some(work) = entry.payers.first().filter(|_| entry.amount > entry.reserved) {
                self.pauses.push((
                    entry.person,
                    Pause { charge: entry.id.clone(), work: work.clone(), is_lifted: false },
                ));
            }
        }
    }

    async fn refund(&mut self, at: usize) {
        let (name, amount) =
            (self.random.below(3), (self.random.below(4) > 0).then(|| self.random.dollars(40)));
        let entry = &mut self.entries[at];
        let given = amount
            .map(usd)
            .into_iter()
            .fold(Refund::of("").id(format!("{} {name}", entry.id)), Refund::amount);
        let (is_counted, back) = (
            refund(&self.db, &entry.id, &given).await.unwrap(),
            amount.unwrap_or(i64::MAX).min(entry.spent()),
        );
        let is_new = entry.refunds.iter().all(|it| it.0 != name);
        // Cancelling what is all refunded gives back only its counts.
        assert!(is_counted == (is_new && back > 0) || (amount.is_none() && back == 0));
        entry.refunds.extend(is_counted.then_some((name, back)));
    }

    fn change_limit(&mut self) {
        self.serial += 1;
        let Self { random, limits, .. } = self;
        let period = Period::ALL[random.below(3)];
        let limit = Limit {
            id: self.serial,
            person: random.below(3),
            agent: [None, None, None, Some("a"), Some("b")][random.below(5)].map(str::to_owned),
            period,
            amount: random.dollars([150, 700, 2500][period as usize]),
            api: (random.below(4) == 0)
                .then(|| APIS[0].parse::<Identifier>().unwrap().canonical().to_owned()),
            category: (random.below(4) == 0).then(|| "books".to_owned()),
        };
        if limits.len() > random.below(12) {
            limits.swap_remove(random.below(limits.len()));
        }
        limits.push(limit);
    }

    /// Often to the very start of somebody's next day, or the millisecond before.
    fn pass_time(&mut self) {
        let midnight = Period::Day.around(self.now, &self.zones[self.random.below(3)]).end;
        let next = [
            midnight,
            midnight - Duration::from_millis(1),
            self.now + Duration::from_secs(self.random.below(30_000) as u64),
        ][self.random.below(3)];
        self.db.clock().advance(next.duration_since(self.now).unsigned_abs());
        self.now = next;
        self.entries.retain(|it| it.time + Duration::from_hours(24 * 33) > next);
        self.pauses.drain(..self.pauses.len().saturating_sub(500));
    }

    async fn step(&mut self) {
        match (self.random.below(200), self.pick()) {
            (0, _) => {
                self.db = Db::open(&self.path, &[&SCHEMA], self.db.clock().clone()).await.unwrap()
            }
            (1..4, _) => self.change_limit(),
            (4..6, _) => self.pauses.iter_mut().for_each(|it| it.1.is_lifted = true),
            (6..18, _) => self.pass_time(),
            (kind @ 18..110, Some(at)) => {
                if kind < 85 {
                    self.settle(at).await
                } else {
                    self.refund(at).await
                }
                let stored = find_charge(&self.db, &self.entries[at].id).await.unwrap();
                assert_eq!(
                    stored.map_or(0, |it| it.spent.unwrap().millionths()),
                    self.entries[at].spent()
                );
            }
            _ => self.reserve().await,
        }
    }
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}

#[tokio::test]
async fn the_books_always_agree() {
    let (folder, operations) =
        (tempfile::tempdir().unwrap(), setting("SAYSO_MODEL_OPERATIONS", 4000));
    let path = folder.path().join("ledger.db").display().to_string();
    let mut run = Run {
        random: Random(setting("SAYSO_MODEL_SEED", 1)),
        db: Db::open(&path, &[&SCHEMA], Clock::default()).await.unwrap(),
        path,
        now: "2031-02-20T00:00:00Z".parse().unwrap(),
        zones: ZONES.map(|it| TimeZone::get(it).unwrap()),
        entries: Vec::new(),
        limits: Vec::new(),
        pauses: Vec::new(),
        serial: 0,
        refusals: 0,
    };
    for _ in 0..operations {
        run.step().await;
    }
    println!("{operations} operations, {} refusals, until {}", run.refusals, run.now);
    assert!(run.refusals as u64 > operations / 50 && run.entries.len() > 50);
}

#[test]
fn no_change_of_zone_ends_a_period_early_or_leaves_a_gap() {
    let zones =
        ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "UTC", ZONES[1], ZONES[2]]
            .map(|it| TimeZone::get(it).unwrap());
    for (period, hours) in [(Period::Day, 22), (Period::Week, 166), (Period::Month, 670)] {
        let (mut random, mut now, mut zone) =
            (Random(2), "2031-01-01T00:00:00Z".parse::<Timestamp>().unwrap(), &zones[0]);
        let (mut bridges, mut window) = (Bridges::default(), period.around(now, zone));
        for _ in 0..5000 {
            let new = &zones[random.below(zones.len())];
            if random.below(3) == 0 {
                (bridges, zone) = (bridges.after_change(now, zone, new), new);
            }
            now += Duration::from_mins(random.below(hours * 30) as u64);
            let next = bridges.window(period, now, zone);
            assert!(
                next == window || (next.start == window.end && next.contains(now)),
                "{window:?} {next:?}"
            );
            // One that bridges two zones can be short by what they differ.
            assert!(
                next.end.duration_since(next.start).as_hours() >= (hours as i64 - 27).max(22),
                "{next:?}"
            );
            window = next;
        }
    }
}
