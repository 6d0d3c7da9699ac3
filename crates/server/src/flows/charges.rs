//! A ledger's reports of charges and refusals: recording them, and telling the person what matters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_db::Db;
use sayso_protocol::allowance::{Pause, Tags};
use sayso_protocol::usage::{Block, Blocker, Charge, ChargeState, Level, Report};
use sayso_protocol::{secret, text};

use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::flows::{allowances, notify, overview};
use crate::model::activity::{Deed, DeedKind, DeedState, Sum};
use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::{AdminError, Result, invalid_request};
use crate::model::instance::{StoredInstance, WorkHead};
use crate::model::notification::Alert;
use crate::model::party::Party;
use crate::model::{paths, wording};
use crate::store::activity::{self, SLOT_MS};
use crate::store::locks::{self, Locked};
use crate::store::{self, audit, instances, people};

const ALERT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// After this, an uncertain charge no longer stands on the home page.
const UNCERTAIN_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_DESCRIPTION_CHARS: usize = 1000;

/// One report, in one transaction.
struct Recording<'a> {
    server: &'a Server,
    resource: &'a Resource,
    tx: Locked,
    /// By subject.
    principals: HashMap<String, String>,
    /// By reference.
    works: HashMap<String, WorkHead>,
    /// By principal, slot, currency and tags.
    spending: BTreeMap<(String, i64, String, Tags), i64>,
    levels: HashMap<(String, Level), Timestamp>,
    /// By their ids: as they are stored, and what is to be written.
    stored: HashMap<String, Deed>,
    changed: BTreeMap<String, Deed>,
}

pub async fn report(
    server: &Server,
    resource: &Resource,
    Report { charges, blocks }: Report,
) -> Result<()> {
    let is_amount = |it: &i64| Money::from_millionths(*it, "USD").is_ok();
    let is_sound = |it: &Charge| {
        [it.reserved, it.amount, it.spent].iter().all(is_amount)
            && it.state != ChargeState::Reserved
    };
    if !charges.iter().all(is_sound) {
        return Err(invalid_request("a charge must be settled, and have no negative amount"));
    }
    // Two nodes can report one charge, and its sums must move once.
    let mut tx =
        locks::record(&server.db, &format!("reports of {}", resource.ledger()), None).await?;
    let ids = Vec::from_iter(charges.iter().map(|it| deed_id(resource, it)));
    let stored = activity::find_all(&mut tx, &ids)
        .await?
        .into_iter()
        .map(|it| (it.id.clone(), it))
        .collect();
    let references = charges.iter().filter_map(|it| Some(text::plain(it.work.as_ref()?, 100)));
    let works = instances::works_at(&mut tx, references.collect(), resource.id()).await?;
    let subjects = BTreeSet::from_iter(
        charges.iter().map(|it| &it.subject).chain(blocks.iter().map(|it| &it.subject)),
    );
    subjects
        .into_iter()
        .try_for_each(|it| store::clients::prefetch(&mut tx, &text::plain(it, 2048)))?;
    let (principals, spending, levels, changed) = Default::default();
    let mut recording =
        Recording { server, resource, tx, principals, works, spending, levels, stored, changed };
    for (id, charge) in ids.into_iter().zip(charges) {
        recording.charge(id, charge).await?;
    }
    activity::put_all(&mut recording.tx, &Vec::from_iter(recording.changed.values()))?;
    let sums = std::mem::take(&mut recording.spending).into_iter().map(
        |((principal, slot, currency, tags), amount)| {
            (principal, slot, Sum { ledger: resource.ledger().to_owned(), currency, tags, amount })
        },
    );
    activity::add_spending(&mut recording.tx, sums)?;
    for ((principal, level), time) in std::mem::take(&mut recording.levels) {
        recording.level(&principal, &level.allowance, (time, false)).await?;
    }
    for block in &blocks {
        recording.block(block).await?;
    }
    recording.tx.commit().await
}

fn deed_id(resource: &Resource, charge: &Charge) -> String {
    let hash = secret::hash_parts([resource.id().canonical(), &charge.id]);
    format!("{:.40}-{hash:.8}", text::plain(&charge.id, 40))
}

impl Recording<'_> {
    async fn principal(&mut self, subject: &str) -> Result<String> {
        if let Some(known) = self.principals.get(subject) {
            return Ok(known.clone());
        }
        let principal = allowances::principal_of(&mut self.tx, &text::plain(subject, 2048)).await?;
        Ok(self.principals.entry(subject.to_owned()).or_insert(principal).clone())
    }

    async fn charge(&mut self, id: String, charge: Charge) -> Result<()> {
        let resource = self.resource.id();
        let old = self.changed.get(&id).or(self.stored.get(&id)).cloned();
        if old.as_ref().is_some_and(|it| it.version >= charge.version) {
            return Ok(());
        }
        let principal = self.principal(&charge.subject).await?;
        let work = charge.work.as_ref().and_then(|it| self.works.get(it));
        let work = work.filter(|it| it.principal == principal).cloned();
        let state = match charge.state {
            ChargeState::Kept => DeedState::Kept,
            ChargeState::Released => DeedState::Released,
            _ => DeedState::Unknown,
        };
        let tags = Tags { api: resource.canonical().to_owned(), ..charge.tags.clone() };
        let client_id = text::plain(&charge.client_id, 2048);
        let new = |id: &str, what, time| Deed {
            work_id: work.as_ref().map(|it| it.id.clone()),
            description: text::shortened(
                &text::one_line(&charge.description),
                MAX_DESCRIPTION_CHARS,
                MAX_DESCRIPTION_CHARS,
            ),
            ledger: self.resource.ledger().to_owned(),
            tags: Some(tags.clone()),
            currency: charge.currency.clone().filter(|it| Money::from_millionths(0, it).is_ok()),
            ..Deed::new(id, what, (&principal, &client_id), resource, time)
        };
        let refunds = charge.refunds.iter().enumerate().map(|(number, it)| Deed {
            amount: it.amount,
            ..new(&format!("{id}-{number}"), (DeedKind::Refund, DeedState::Kept), it.time)
        });
        let refunds =
            refunds.map(|it| Deed { description: format!("Refund for: {}", it.description), ..it });
        let refunds = Vec::from_iter(refunds);
        let mut deed = Deed {
            amount: charge.amount,
            spent: charge.spent,
            version: charge.version,
            ..new(&id, (DeedKind::Charge, state), charge.created_at)
        };
        let change = deed.spent - old.as_ref().map_or(0, |it| it.spent);
        if let Some(currency) = deed.currency.clone().filter(|_| change != 0) {
            let slot = deed.time.as_millisecond() / SLOT_MS * SLOT_MS;
            *self.spending.entry((principal.clone(), slot, currency, tags)).or_default() += change;
        }
        deed.detail = old.map(|it| it.detail).unwrap_or_default();
        if let Some(approval) = charge.approval.as_ref().filter(|_| deed.detail.approval.is_none())
        {
            activity::forget_step(
                &mut self.tx,
                deed.detail.approval.insert(text::plain(approval, 40)),
                &principal,
            )?;
        }
        if let Some(billed) = charge.overrun.as_ref().filter(|_| deed.detail.overrun.is_none()) {
            self.overrun(&mut deed, &charge, billed, work.as_ref()).await?;
        }
        let of_pause = work.filter(|_| deed.detail.pause.is_some()).map(|it| it.expires_at);
        deed.open_until = of_pause.max(
            (state == DeedState::Unknown && deed.spent > 0).then(|| deed.time + UNCERTAIN_FOR),
        );

        for level in charge.levels.into_iter().filter(|_| state != DeedState::Released) {
            self.levels.insert((principal.clone(), level), deed.time);
        }
        self.changed.extend(refunds.into_iter().chain([deed]).map(|it| (it.id.clone(), it)));
        Ok(())
    }

    async fn overrun(
        &mut self,
        deed: &mut Deed,
        charge: &Charge,
        billed: &str,
        work: Option<&WorkHead>,
    ) -> Result<()> {
        let (billed, reserved) = (
            text::plain(billed, 40),
            deed.money(charge.reserved).map(|it| it.to_string()).unwrap_or_default(),
        );
        let place = self.resource.known_label();
        let mut sentence =
            format!("{place} billed {billed} for a purchase that was allowed at {reserved}.");
        let mut page = paths::ACTIVITY.to_owned();
        deed.detail.overrun = Some((billed, reserved));
        if let Some((work, reference)) = work.zip(charge.work.clone()) {
            deed.detail.pause =
                Some(Pause { charge: charge.id.clone(), work: reference, is_lifted: false });
            store::allowances::announce(&mut self.tx);
            sentence += " Its work is paused until you resume it.";
            page = format!("{}/{}", paths::WORKS, work.id);
        }
        let words = ("charge.overrun", format!("{place} billed more than expected"), sentence);
        self.alert(&deed.principal, &deed.id, words, page).await
    }

    /// Once for each allowance, level and period. `time` is when it was reached.
    async fn level(
        &mut self,
        principal: &str,
        allowance: &str,
        (time, is_refusal): (Timestamp, bool),
    ) -> Result<()> {
        let Some(stored) =
            store::allowances::find(&mut self.tx, &text::plain(allowance, 100)).await?
        else {
            return Ok(());
        };
        let (window, spent) = allowances::used(&mut self.tx, &stored, principal).await?;
        let start = window.start.to_string();
        let limit = stored.limit.millionths();
        // By what is spent now, as a purchase may have cost less than was reserved.
        let (key, kind, title) = match (spent >= limit, is_refusal) {
            (true, _) => ("full", "allowance.reached", "An allowance has reached its limit"),
            (_, true) => ("short", "allowance.reached", "An allowance has refused a purchase"),
            _ if spent >= limit - limit / 5 => {
                ("nearly", "allowance.nearly_reached", "An allowance is 80% used")
            }
            _ => return Ok(()),
        };
        let name = |key| ["allowance", allowance, principal, &start, key];
        if !window.contains(time)
            || self.tx.was_used(&name("full")).await?
            || !self.tx.use_once(&name(key), window.end).await?
        {
            return Ok(());
        }
        let left = Money::from_millionths(
            (stored.limit.millionths() - spent).max(0),
            stored.limit.currency(),
        )
        .unwrap_or(stored.limit.clone());
        let zone = people::find(&mut self.tx, principal)
            .await?
            .map_or(jiff::tz::TimeZone::UTC, |it| it.zone());
        let sentence = format!(
            "{left} is left of the allowance of {}. It renews on {}.",
            stored.words(),
            wording::moment(window.end, &zone)
        );
        let words = (kind, title.to_owned(), sentence);
        self.alert(principal, allowance, words, paths::ALLOWANCES.to_owned()).await
    }

    /// One entry for each agent and period, with what it tried last.
    async fn block(
        &mut self,
        Block { client_id, subject, by, description, amount }: &Block,
    ) -> Result<()> {
        let (principal, now) = (self.principal(subject).await?, self.tx.now());
        let (id, words, spent, until, work_id) = match by {
            Blocker::Allowance(id) => {
                let Some(stored) =
                    store::allowances::find(&mut self.tx, &text::plain(id, 100)).await?
                else {
                    return Ok(());
                };
                self.level(&principal, id, (now, true)).await?;
                let (window, spent) = allowances::used(&mut self.tx, &stored, &principal).await?;
                (
                    id,
                    format!("Too little was left of the allowance of {}", stored.words()),
                    spent,
                    window.end,
                    None,
                )
            }
            Blocker::Work(reference) => {
                let found =
                    instances::at(&mut self.tx, &text::plain(reference, 100), self.resource.id())
                        .await?;
                let Some(work) =
                    found.map(|it| it.work().clone()).filter(|it| it.principal == principal)
                else {
                    return Ok(());
                };
                let totals = overview::spending(&mut self.tx, &self.server.types, &work).await?;
                let until = totals
                    .iter()
                    .filter_map(|it| it.renews_at)
                    .fold(work.expires_at, Timestamp::min);
                (
                    reference,
                    "Too little was left of its budget".to_owned(),
                    overview::sum(&totals),
                    until,
                    Some(work.id),
                )
            }
        };
        let (id, client_id) = (
            secret::hash_parts([id, client_id, &principal, &until.to_string()]),
            text::plain(client_id, 2048),
        );
        let mut deed = Deed::new(
            &id,
            (DeedKind::Block, DeedState::Denied),
            (&principal, &client_id),
            self.resource.id(),
            now,
        );
        (deed.description, deed.spent, deed.open_until, deed.work_id) =
            (words, spent, Some(until), work_id);
        if let Some(what) = description {
            deed.description = format!("{}. {}", text::plain(what, 300), deed.description);
        }
        if let Some((currency, amount)) = amount {
            (deed.currency, deed.amount) = (Some(text::plain(currency, 3)), *amount);
        }
        deed.detail.blocker = Some(by.clone());
        if activity::find(&mut self.tx, &id)
            .await?
            .is_none_or(|it| (it.spent, it.amount) != (spent, deed.amount))
        {
            store::wake(&mut self.tx, &Party::Person(principal));
            activity::put(&mut self.tx, &deed)?;
        }
        Ok(())
    }

    async fn alert(
        &mut self,
        principal: &str,
        about: &str,
        (event, title, sentence): (&str, String, String),
        page: String,
    ) -> Result<()> {
        let Some(person) = people::find(&mut self.tx, principal).await? else { return Ok(()) };
        store::wake(&mut self.tx, &Party::Person(person.sub.clone()));
        let expires_at = self.tx.now() + ALERT_LIFETIME;
        let alert =
            Alert { event: event.to_owned(), sub: person.sub, title, sentence, page, expires_at };
        notify::alert(self.server, &mut self.tx, about, &alert).await
    }
}

/// Lifts the pauses that came by `seen`. False if there was none.
pub async fn resume(db: &Db, by: &Party, work: &StoredInstance, seen: Timestamp) -> Result<bool> {
    let place = work.places.first().map_or("", |it| &it.ledger);
    let mut tx = locks::record(db, &format!("reports of {place}"), None).await?;
    let mut pausing = activity::pausing(&mut tx, &work.id, &work.principal).await?;
    pausing.retain(|it| it.time <= seen);
    if pausing.is_empty() {
        return tx.commit().await.map(|()| false);
    }
    for mut deed in pausing {
        deed.detail.pause.iter_mut().for_each(|it| it.is_lifted = true);
        activity::put(&mut tx, &deed)?;
    }
    store::allowances::announce(&mut tx);
    let entry = Entry::new(Noun::Work, Verb::Resumed, by, &work.id)
        .about(Some(&work.principal), Some(&work.client_id));
    let entry = audit::quoting(&mut tx, entry, &work.evidence_ref).await?;
    audit::record(&mut tx, entry)?;
    allowances::commit(tx).await.map(|()| true)
}

pub async fn resume_work(db: &Db, by: &Party, id: &str) -> Result<bool, AdminError> {
    let lineage =
        instances::find(&mut db.read(), id).await?.ok_or_else(|| overview::unknown(id))?;
    Ok(resume(db, by, lineage.work(), Timestamp::MAX).await?)
}
