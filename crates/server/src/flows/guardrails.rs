//! Checking instances against guardrails, and setting and removing those.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::{Guardrail, Instance, Sum, Types};
use sayso_db::{Db, Sql};
use sayso_protocol::ending::EndReason;
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::end;
use super::server::Server;
use crate::flows::budgets;
use crate::model::approval::Approval;
use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::{AdminError, Result, invalid_request};
use crate::model::guardrail::{NewGuardrail, Proposed, Reach, StoredGuardrail};
use crate::model::instance::{self, Outline};
use crate::model::party::Party;
use crate::model::session::Session;
use crate::model::settings::GuardrailSettings;
use crate::store::locks::{Locked, on_conflict};
use crate::store::{audit, guardrails, instances, locks};

/// Every review reads them all.
pub const MAX_OWN: usize = 50;

/// False if it was gone already.
async fn remove(tx: &mut Locked, guardrail: &StoredGuardrail, by: &Party) -> Result<bool> {
    let is_first = guardrails::end(tx, &guardrail.id, None).await?;
    if is_first {
        let (sub, client_id) = guardrail.applies_to.parties();
        let summary = audit::guardrail_words(tx, guardrail).await?;
        let entry = Entry::new(Noun::Guardrail, Verb::Removed, by, &guardrail.id);
        audit::record(tx, entry.about(sub, client_id).saying(summary))?;
    }
    Ok(is_first)
}

/// Returns how many instances it ended.
pub async fn take_effect(
    tx: &mut Locked,
    new: &NewGuardrail<'_>,
    types: &Types,
    settings: &GuardrailSettings,
) -> Result<usize> {
    check_new(tx, new, types).await?;
    if let Some(old) = new.replaces
        && !guardrails::end(tx, old, Some(&new.id)).await?
    {
        return Err(invalid_request("`replaces` must name a guardrail that is still in effect"));
    }
    guardrails::insert(tx, new).await?;
    let (sub, client_id) = new.reach.parties();
    let headline = new.guardrail.describe(tx.now(), &TimeZone::UTC).headline;
    let entry = Entry::new(Noun::Guardrail, Verb::Added, new.approver, &new.id);
    audit::record(tx, entry.about(sub, client_id).saying(headline))?;
    if !settings.end_exceeding_works {
        return Ok(0);
    }
    let ended = beyond(tx, types, new.guardrail, new.reach).await?;
    for record in &ended {
        end::instance(tx, record, EndReason::Terminated, new.approver).await?;
    }
    guardrails::set_ended(tx, &new.id, &Vec::from_iter(ended.iter().map(|it| it.id.as_str())))
        .await?;
    Ok(ended.len())
}

/// A client may propose to tighten the administrator's ceilings, never to pass them.
pub async fn check_new(sql: &mut Sql, new: &NewGuardrail<'_>, types: &Types) -> Result<()> {
    instance::require_unexpired(new.guardrail.ends_at(), sql.now())?;
    if new.proposer.is_none() {
        return Ok(());
    }
    for ceiling in guardrails::in_effect(sql, new.guardrail.schema_type().id(), None, None).await? {
        let fits = new.guardrail.within_guardrail(&ceiling.read(types)?);
        fits.map_err(|why| ceiling.exceeded(&why))?;
    }
    Ok(())
}

/// Refuses an instance that is not a subset of every guardrail in effect for it.
pub async fn check(
    types: &Types,
    sql: &mut Sql,
    instance: &Instance,
    client_id: &str,
    person: Option<&str>,
) -> Result<()> {
    let type_id = instance.schema_type().id();
    for standing in guardrails::in_effect(sql, type_id, Some(client_id), person).await? {
        let fits = instance.within_guardrail(&standing.read(types)?);
        fits.map_err(|why| standing.exceeded(&why))?;
    }
    Ok(())
}

/// Refuses the works of one request if together they exceed a guardrail.
pub async fn check_sum(
    types: &Types,
    sql: &mut Sql,
    instances: &[&Instance],
    client_id: &str,
    person: Option<&str>,
) -> Result<()> {
    if instances.len() < 2 {
        return Ok(());
    }
    let sum = Sum::of(instances.iter().copied());
    for type_id in BTreeSet::from_iter(instances.iter().map(|it| it.schema_type().id())) {
        for standing in guardrails::in_effect(sql, type_id, Some(client_id), person).await? {
            let fits = sum.within_guardrail(&standing.read(types)?);
            fits.map_err(|why| standing.exceeded(&why))?;
        }
    }
    Ok(())
}

/// The guardrails that [`check`] would apply.
pub async fn over(
    types: &Types,
    sql: &mut Sql,
    instance: &Instance,
    client_id: &str,
    person: Option<&str>,
) -> Result<Vec<Guardrail>> {
    let standing = guardrails::in_effect(sql, instance.schema_type().id(), Some(client_id), person);
    standing.await?.iter().map(|it| it.read(types)).collect()
}

/// The running instances that a new guardrail would not have approved.
pub async fn beyond(
    tx: &mut Sql,
    types: &Types,
    guardrail: &Guardrail,
    reach: &Reach,
) -> Result<Vec<Outline>> {
    // Whatever is below a work is within it, so only a delegate's copies need a look of their own.
    let candidates = match reach {
        Reach::Everyone => instances::all_open_works(tx).await?,
        Reach::Person(sub) => instances::open_works_of(tx, sub).await?,
        Reach::Client(client_id) => instances::topmost_held_by(tx, client_id).await?,
    };
    let mut by_request: BTreeMap<&str, Vec<&Outline>> = BTreeMap::new();
    for record in &candidates {
        let request = if record.parent_id.is_none() { &record.evidence_ref } else { &record.id };
        by_request.entry(request).or_default().push(record);
    }
    let mut ids = BTreeSet::new();
    for together in by_request.values() {
        ids.extend(
            exceeding(tx, types, guardrail, together).await?.into_iter().map(|it| it.id.clone()),
        );
    }
    Ok(candidates.into_iter().filter(|it| ids.contains(&it.id)).collect())
}

/// What is left of a running work. Its past does not count, and nor does an end that it does not state,
/// since the guardrail lapses at its own.
fn from_now_on(types: &Types, mut content: Value, guardrail: &Guardrail, now: Timestamp) -> Value {
    let start_of = |window: &Value| window.get("start")?.as_str()?.parse::<Timestamp>().ok();
    for (name, outer) in budgets::boundary_of(&guardrail.to_json()) {
        let alone = types
            .guardrail(&json!({"type": guardrail.schema_type().id(), "boundary": {&name: outer}}));
        let is_running = alone.is_ok_and(|it| it.ends_at().is_some())
            && start_of(&outer).is_some_and(|it| it <= now);
        let Some(boundary) = content
            .get_mut("boundary")
            .and_then(Value::as_object_mut)
            .filter(|it| is_running && !it.is_empty())
        else {
            continue;
        };
        let own = boundary.entry(name).or_insert(outer.clone());
        if start_of(own) < start_of(&outer) {
            *own = json!({"start": outer.get("start"), "end": own.get("end")});
        }
    }
    content
}

/// Those that exceed the guardrail alone, and the rest as well if their sum still does.
async fn exceeding<'a>(
    tx: &mut Sql,
    types: &Types,
    guardrail: &Guardrail,
    together: &[&'a Outline],
) -> Result<Vec<&'a Outline>> {
    let (mut exceeding, mut fitting) = (Vec::new(), Vec::new());
    for &record in together {
        let content = instances::content(tx, &record.id, guardrail.schema_type().id()).await?;
        match content
            .map(|content| types.instance(&from_now_on(types, content, guardrail, tx.now())))
        {
            None => {}
            Some(Ok(mut instance)) if instance.within_guardrail(guardrail).is_ok() => {
                // As it was asked for. With the id it would pass for a task.
                instance.set_work_id(None);
                fitting.push((record, instance));
            }
            Some(_) => exceeding.push(record),
        }
    }
    if Sum::of(fitting.iter().map(|(_, instance)| instance)).within_guardrail(guardrail).is_err() {
        exceeding.extend(fitting.iter().map(|(record, _)| *record));
    }
    Ok(exceeding)
}

/// Takes effect at the person's word, so that an agent cannot void a limit by not collecting it.
pub async fn adopt(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    proposed: &Proposed,
    approver: &Party,
) -> Result<()> {
    let new = NewGuardrail {
        id: approval.id.clone(),
        guardrail: &server.types.guardrail(&proposed.guardrail)?,
        reach: &proposed.reach,
        proposer: Some(&approval.client_id),
        approver,
        replaces: proposed.replaces.as_ref().map(|old| old.id.as_str()),
    };
    take_effect(tx, &new, &server.types, &server.guardrails).await.map(drop)
}

/// Adds an administrative guardrail. Returns its id, and how many works it ended.
pub async fn add_guardrail(
    db: &Db,
    by: &Party,
    types: &Types,
    settings: &GuardrailSettings,
    guardrail: &Guardrail,
    replaces: Option<&str>,
) -> Result<(String, usize), AdminError> {
    on_conflict(|| async {
        let mut tx = locks::all_works(db).await?;
        if let Some(id) = replaces {
            let old = guardrails::find(&mut tx, id).await?.ok_or_else(|| unknown(id))?;
            let same_type = old.guardrail.get("type") == guardrail.to_json().get("type");
            if old.applies_to != Reach::Everyone || !same_type {
                let rule = "a guardrail can replace only an administrative one of its own type";
                return Err(AdminError::Refused(rule.to_owned()));
            }
        }
        let (id, reach) = (secret::id(), &Reach::Everyone);
        let new = NewGuardrail { id, guardrail, reach, proposer: None, approver: by, replaces };
        let ended = take_effect(&mut tx, &new, types, settings).await?;
        Ok(tx.commit().await.map(|()| (new.id, ended))?)
    })
    .await
}

pub async fn remove_guardrail(db: &Db, by: &Party, id: &str) -> Result<(), AdminError> {
    let mut tx = locks::person(db, None).await?;
    let guardrail = guardrails::find(&mut tx, id).await?.ok_or_else(|| unknown(id))?;
    if remove(&mut tx, &guardrail, by).await? { Ok(tx.commit().await?) } else { Err(unknown(id)) }
}

pub enum Saving {
    /// With the limit's id.
    Saved(String),
    TooMany,
    /// The one that it was to replace is gone.
    Changed,
    /// It would end other works than those that the person was shown.
    Ends(Vec<String>),
}

/// Names a list of works that a person has seen.
pub fn digest(work_ids: &[String]) -> String {
    secret::hash_parts(work_ids)
}

/// A limit that a person sets on their own agents. `seen` is the digest of the works that they agree to end.
pub async fn set_own(
    server: &Server,
    session: &Session,
    guardrail: &Guardrail,
    replaces: Option<&str>,
    seen: Option<&str>,
) -> Result<Saving> {
    let (mut tx, sub) = (locks::session(&server.db, session).await?, &session.person.sub);
    let (own, reach, approver) =
        (guardrails::of_person(&mut tx, sub).await?, &Reach::Person(sub.clone()), &session.party());
    let old = own.iter().find(|it| Some(it.id.as_str()) == replaces);
    // As after a second tap.
    if let Some(same) = own.iter().find(|it| it.guardrail == guardrail.to_json()) {
        if let Some(old) = old.filter(|it| it.id != same.id) {
            remove(&mut tx, old, approver).await?;
        }
        return tx.commit().await.map(|()| Saving::Saved(same.id.clone()));
    }
    if old.is_none() && replaces.is_some() {
        return Ok(Saving::Changed);
    }
    if old.is_none() && own.len() >= MAX_OWN {
        return Ok(Saving::TooMany);
    }
    if server.guardrails.end_exceeding_works {
        let ids = Vec::from_iter(
            beyond(&mut tx, &server.types, guardrail, reach).await?.into_iter().map(|it| it.id),
        );
        if !ids.is_empty() && seen != Some(&digest(&ids)) {
            return Ok(Saving::Ends(ids));
        }
    }
    let new = NewGuardrail {
        id: secret::id(),
        guardrail,
        reach,
        proposer: None,
        approver,
        replaces: old.map(|it| it.id.as_str()),
    };
    take_effect(&mut tx, &new, &server.types, &server.guardrails).await?;
    tx.commit().await.map(|()| Saving::Saved(new.id))
}

pub async fn remove_own(db: &Db, session: &Session, id: &str) -> Result<()> {
    let mut tx = locks::session(db, session).await?;
    let own = guardrails::of_person(&mut tx, &session.person.sub).await?;
    if let Some(guardrail) = own.iter().find(|it| it.id == id) {
        remove(&mut tx, guardrail, &session.party()).await?;
    }
    tx.commit().await
}

pub async fn list_guardrails(db: &Db) -> Result<Vec<StoredGuardrail>, AdminError> {
    Ok(guardrails::all(&mut db.read()).await?)
}

fn unknown(id: &str) -> AdminError {
    AdminError::Refused(format!(
        "no guardrail in effect has the id `{id}`; see `sayso guardrail list`"
    ))
}
