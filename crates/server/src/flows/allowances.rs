//! Setting allowances, and telling a ledger which ones a caller spends under.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::Money;
use sayso_db::{Db, Sql};
use sayso_protocol::allowance::{Allowance, Standing, Tags};
use sayso_protocol::calendar::Window;

use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::model::activity::Sum;
use crate::model::allowance::StoredAllowance;
use crate::model::approval::Approval;
use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::{AdminError, Result, invalid_request};
use crate::model::party::Party;
use crate::model::session::Session;
use crate::store::locks::{self, Locked};
use crate::store::{activity, allowances, audit, clients, people};

/// Of one holder, from one setter. Every charge reads them all.
pub const MAX_ALLOWANCES: usize = 20;

/// A person, or a client that has no owner.
pub async fn principal_of(sql: &mut Sql, subject: &str) -> Result<String> {
    Ok(clients::recorded(sql, subject)
        .await?
        .and_then(|it| it.owner)
        .unwrap_or_else(|| subject.to_owned()))
}

/// The allowance that has least left for a step, of those that surely count it.
pub struct Headroom {
    pub allowance: String,
    pub left: Money,
    pub is_enough: bool,
}

pub async fn headroom(
    server: &Server,
    sql: &mut Sql,
    approval: &Approval,
) -> Result<Option<Headroom>> {
    let Some(step) = approval.step() else { return Ok(None) };
    let amount = step.amount.as_ref().and_then(|it| it.parse::<Money>().ok());
    let Some((amount, resource)) = amount.zip(server.resources.find(approval.resource.as_str()))
    else {
        return Ok(None);
    };
    let mut all = allowances::of_person(sql, &approval.principal).await?;
    for agent in step.delegators.iter().chain([&approval.client_id]) {
        all.extend(allowances::held_by(sql, &Party::Client(agent.clone())).await?);
    }
    let (api, mut least) = (resource.id().canonical().to_owned(), None);
    let tags = Tags { api, agents: Vec::new(), categories: Some(Vec::new()) };
    for it in all.iter().filter(|it| it.ledger == resource.ledger() && it.cover.counts(None, &tags))
    {
        let left = (it.limit.millionths() - used(sql, it, &approval.principal).await?.1).max(0);
        if it.limit.currency() == amount.currency() && least.is_none_or(|(less, _)| left < less) {
            least = Some((left, it));
        }
    }
    Ok(least.and_then(|(left, it)| {
        let is_enough = left >= amount.millionths();
        let left = Money::from_millionths(left, amount.currency()).ok()?;
        Some(Headroom { allowance: it.words(), left, is_enough })
    }))
}

/// `before` asks for what was billed until then, for a ledger that may have lost it.
pub async fn standing(
    server: &Server,
    resource: &Resource,
    subject: &str,
    agents: &[String],
    before: Option<Timestamp>,
) -> Result<Standing> {
    let mut sql = server.db.read();
    let principal = principal_of(&mut sql, subject).await?;
    let mut all = allowances::of_person(&mut sql, &principal).await?;
    let own = all.len();
    for agent in agents {
        all.extend(allowances::held_by(&mut sql, &Party::Client(agent.clone())).await?);
    }
    // An agent's allowance opens no currency that the person's leave closed.
    let naming = all.iter().take(if own > 0 { own } else { all.len() });
    let currencies = naming.map(|it| it.limit.currency().to_owned()).collect();
    let pauses = activity::open(&mut sql, &principal)
        .await?
        .into_iter()
        .filter_map(|it| it.detail.pause)
        .collect();
    let mut allowances = Vec::new();
    for stored in all.iter().filter(|it| it.ledger == resource.ledger()) {
        let mut allowance = current(&mut sql, stored, &principal).await?;
        if let Some(end) = before.filter(|it| *it > allowance.window.start) {
            let window = Window { end: end.min(allowance.window.end), ..allowance.window };
            allowance.reported = counted(
                stored,
                &activity::billed(&mut sql, spender(stored, &principal), window).await?,
            );
        }
        allowances.push(allowance);
    }
    Ok(Standing { principal, allowances, currencies, pauses })
}

/// With its present period, which for an agent is its owner's.
pub async fn current(
    sql: &mut Sql,
    stored: &StoredAllowance,
    principal: &str,
) -> Result<Allowance> {
    let sub = match stored.agent() {
        Some(id) => principal_of(sql, id).await?,
        None => principal.to_owned(),
    };
    let (StoredAllowance { id, limit, period, cover, .. }, now) = (stored.clone(), sql.now());
    let window = people::find(sql, &sub)
        .await?
        .map_or_else(|| period.around(now, &TimeZone::UTC), |it| it.window(period, now));
    let (agent, currency) = (stored.agent().cloned(), limit.currency().to_owned());
    Ok(Allowance {
        id,
        agent,
        limit: limit.millionths(),
        currency,
        period,
        window,
        cover,
        reported: 0,
        lost: 0,
    })
}

/// `None` for an agent's, which counts whomever that acts for.
fn spender<'a>(allowance: &StoredAllowance, principal: &'a str) -> Option<&'a str> {
    allowance.agent().is_none().then_some(principal)
}

pub fn counts(allowance: &StoredAllowance, sum: &Sum) -> bool {
    sum.ledger == allowance.ledger
        && sum.currency == allowance.limit.currency()
        && allowance.cover.counts(allowance.agent(), &sum.tags)
}

fn counted(allowance: &StoredAllowance, sums: &[Sum]) -> i64 {
    sums.iter().filter(|it| counts(allowance, it)).fold(0, |all, it| all.saturating_add(it.amount))
}

/// Its present period, and what has been reported as spent in that.
pub async fn used(
    sql: &mut Sql,
    allowance: &StoredAllowance,
    principal: &str,
) -> Result<(Window, i64)> {
    let window = current(sql, allowance, principal).await?.window;
    Ok((
        window,
        counted(allowance, &activity::spent(sql, spender(allowance, principal), window).await?),
    ))
}

fn entry(verb: Verb, by: &Party, allowance: &StoredAllowance) -> Entry {
    let entry = Entry::new(Noun::Allowance, verb, by, &allowance.id);
    match &allowance.holder {
        Party::Person(sub) => entry.about(Some(sub), None).saying(allowance.words()),
        Party::Client(id) => entry.about(None, Some(id)).saying(allowance.words()),
        group => entry.saying(format!("{}, for each of {group}", allowance.words())),
    }
}

/// In place of any like it, and of `replaces`. Gives its id, which is the old one's if nothing changes.
async fn set(
    tx: &mut Locked,
    by: &Party,
    new: &StoredAllowance,
    replaces: Option<&str>,
) -> Result<String> {
    let held = allowances::held_by(tx, &new.holder)
        .await?
        .into_iter()
        .filter(|it| it.is_own == new.is_own);
    let (mut old, others): (Vec<_>, Vec<_>) =
        held.partition(|it| it.is_like(new) || Some(it.id.as_str()) == replaces);
    if others.len() >= MAX_ALLOWANCES {
        return Err(invalid_request(format!(
            "There are {MAX_ALLOWANCES} allowances already. Remove one first."
        )));
    }
    let same = old.extract_if(.., |it| it.is_like(new) && it.limit == new.limit).next();
    for old in &old {
        remove(tx, by, old).await?;
    }
    if let Some(same) = same {
        return Ok(same.id);
    }
    allowances::insert(tx, new).await?;
    audit::record(tx, entry(Verb::Added, by, new)).map(|()| new.id.clone())
}

async fn remove(tx: &mut Locked, by: &Party, allowance: &StoredAllowance) -> Result<()> {
    if allowances::delete(tx, allowance).await? {
        audit::record(tx, entry(Verb::Removed, by, allowance))?;
    }
    Ok(())
}

pub async fn set_own(
    db: &Db,
    session: &Session,
    new: &StoredAllowance,
    replaces: Option<&str>,
) -> Result<()> {
    let mut tx = locks::session(db, session).await?;
    set(&mut tx, &session.party(), new, replaces).await?;
    commit(tx).await
}

/// One that is not theirs to remove is treated like one that is gone already.
pub async fn remove_own(db: &Db, session: &Session, id: &str) -> Result<()> {
    let (mut tx, by) = (locks::session(db, session).await?, session.party());
    if let Some(own) =
        allowances::find(&mut tx, id).await?.filter(|it| it.is_own && it.holder == by)
    {
        remove(&mut tx, &by, &own).await?;
    }
    commit(tx).await
}

/// Returns once the change holds for the next charge.
pub async fn commit(tx: Locked) -> Result<()> {
    tx.commit().await?;
    sayso_db::let_others_notice().await;
    Ok(())
}

pub async fn set_allowance(
    db: &Db,
    by: &Party,
    new: &StoredAllowance,
) -> Result<String, AdminError> {
    let mut tx = locks::record(db, &new.holder.to_string(), None).await?;
    let id = set(&mut tx, by, new, None).await?;
    Ok(commit(tx).await.map(|()| id)?)
}

pub async fn remove_allowance(db: &Db, by: &Party, id: &str) -> Result<(), AdminError> {
    let mut tx = locks::person(db, None).await?;
    let unknown = || {
        AdminError::Refused(format!("no allowance has the id `{id}`; see `sayso allowance list`"))
    };
    let allowance = allowances::find(&mut tx, id).await?.ok_or_else(unknown)?;
    remove(&mut tx, by, &allowance).await?;
    Ok(commit(tx).await?)
}

/// Each with its holder's name and, unless that is a group, what it has used. With `sub`, those on that person.
pub async fn list_allowances(
    db: &Db,
    sub: Option<&str>,
) -> Result<Vec<(StoredAllowance, String, Option<(Window, i64)>)>, AdminError> {
    let (mut sql, mut listed) = (db.read(), Vec::new());
    let all = match sub {
        Some(sub) => allowances::of_person(&mut sql, sub).await?,
        None => allowances::all(&mut sql).await?,
    };
    for allowance in all {
        let use_ = match (&allowance.holder, sub) {
            (Party::Person(id) | Party::Client(id), _) => {
                Some(used(&mut sql, &allowance, id).await?)
            }
            (_, Some(sub)) => Some(used(&mut sql, &allowance, sub).await?),
            _ => None,
        };
        let name = people::name_of(&mut sql, &allowance.holder).await?;
        listed.push((allowance, name, use_));
    }
    Ok(listed)
}

/// The `sub` of the person with this name.
pub async fn sub_of(db: &Db, username: &str) -> Result<String, AdminError> {
    Ok(people::require_named(&mut db.read(), username).await?.sub)
}

pub async fn members_of(db: &Db, group: &str) -> Result<usize, AdminError> {
    Ok(people::members(&mut db.read(), group).await?.len())
}
