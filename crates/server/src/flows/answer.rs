//! An answer to a pending request, from a person on its page or from a program that policy asks.

use jiff::tz::TimeZone;
use sayso_db::Db;
use sayso_protocol::ending::EndReason;
use serde_json::{Value, json};

use super::decide::Decider;
use super::server::Server;
use super::{consent, decide, end, overview};
use crate::model::approval::{Approval, ApprovalState, Kind};
use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::Result;
use crate::model::party::Party;
use crate::model::paths;
use crate::model::session::Session;
use crate::store::locks::Locked;
use crate::store::{approvals, audit, instances, locks, people, requests, sessions};

/// The caller has checked that they may. Gives the client's address, if their browser goes there.
pub async fn by_person(
    server: &Server,
    session: &Session,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<Option<String>> {
    let mut tx = lock(&server.db, session, approval).await?;
    let is_settled = decide::decide(server, &mut tx, approval, decider, approved).await?;
    // Only the principal's browser belongs to the client's flow.
    let next =
        match (&approval.request.kind, is_settled && approval.principal == session.person.sub) {
            (Kind::Consent(it), true) => {
                Some(consent::conclude(server, &mut tx, approval, it, approved).await?)
            }
            (Kind::Work { return_to }, true) => return_to.as_ref().map(ToString::to_string),
            _ => None,
        };
    tx.commit().await.map(|()| next)
}

/// Takes the principal back to the client, once somebody else has decided.
pub async fn go_on(
    server: &Server,
    session: &Session,
    approval: &Approval,
) -> Result<Option<String>> {
    let Kind::Consent(it) = &approval.request.kind else { return Ok(None) };
    let (mut tx, approved) =
        (lock(&server.db, session, approval).await?, approval.state == ApprovalState::Approved);
    let next = consent::conclude(server, &mut tx, approval, it, approved).await?;
    tx.commit().await.map(|()| Some(next))
}

/// Withdraws the approval or, if the agent has collected it meanwhile, the works that it made.
pub async fn withdraw(db: &Db, session: &Session, approval: &Approval) -> Result<()> {
    let (mut tx, by) = (lock(db, session, approval).await?, session.party());
    if approvals::take_back(&mut tx, &approval.id).await? {
        let entry = Entry::new(Noun::Work, Verb::Withdrawn, &by, &approval.id);
        let entry = entry.about(Some(&approval.principal), Some(&approval.client_id));
        let entry = audit::quoting(&mut tx, entry, &approval.id).await?;
        audit::record(&mut tx, entry).await?;
    }
    for work in instances::open_works_from(&mut tx, &approval.id).await? {
        end::instance(&mut tx, &work, EndReason::Withdrawn, &by).await?;
    }
    tx.commit().await
}

pub async fn lock(db: &Db, session: &Session, approval: &Approval) -> Result<Locked> {
    let mut tx = locks::approval(db, approval, Some(&session.person.sub)).await?;
    sessions::require_open(&mut tx, session).await.map(|()| tx)
}

/// False if it was no longer the program's to decide.
pub async fn by_program(
    server: &Server,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<bool> {
    let mut tx = locks::approval(&server.db, approval, None).await?;
    let is_first = decide::decide(server, &mut tx, approval, decider, approved).await?;
    tx.commit().await.map(|()| is_first)
}

/// All that a person would see, and all that approving allows.
pub async fn describe(server: &Server, approval: &Approval) -> Result<Value> {
    let mut sql = server.db.read();
    let person = people::get(&mut sql, &approval.principal).await?;
    let groups = people::groups(&mut sql, &person.sub).await?;
    let fields = requests::fields(&mut sql, approval).await?.filter(|_| approval.step().is_some());
    Ok(json!({
        "id": approval.id,
        "url": server.issuer.join(&format!("{}/{}", paths::REVIEWS, approval.id)),
        "kind": approval.noun(),
        "state": approval.state,
        "expires_at": approval.expires_at,
        "rule": approval.rule,
        "risk": approval.risk(),
        "person": {"sub": person.sub, "username": person.username, "groups": groups},
        "request": approval.asked_for(),
        "shown": approval.shown(&overview::bounds(server, approval, &TimeZone::UTC)?, fields.as_deref(), &[]),
    }))
}

/// Gives the person a request that a program still has.
pub async fn take_back(server: &Server, approval: &Approval, why: &str) -> Result<()> {
    if matches!(approval.assignee, Party::Program(_)) {
        pass_to_person(
            server,
            approval,
            &Decider { note: Some(why), ..Decider::unattended(&Party::Server) },
        )
        .await?;
    }
    Ok(())
}

/// False if it was no longer the program's.
pub async fn pass_to_person(
    server: &Server,
    approval: &Approval,
    by: &Decider<'_>,
) -> Result<bool> {
    let mut tx = locks::approval(&server.db, approval, None).await?;
    let person = Party::Person(approval.principal.clone());
    let is_first = decide::pass(server, &mut tx, approval, by, &person, Verb::Passed).await?;
    tx.commit().await?;
    Ok(is_first)
}
