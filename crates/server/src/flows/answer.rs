//! An answer to a pending request, from a person on its page or from a program that policy asks.

use jiff::tz::TimeZone;
use sayso_db::Db;
use sayso_protocol::ending::EndReason;
use serde_json::{Value, json};

use super::decide::Decider;
use super::server::Server;
use super::{consent, decide, end, overview};
use crate::flows::review;
use crate::flows::works::Applicant;
use crate::model::approval::Narrowed;
use crate::model::approval::{Approval, ApprovalState, Kind};
use crate::model::audit::{Entry, Noun, Verb};
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::party::Party;
use crate::model::paths;
use crate::model::session::Session;
use crate::store::clients;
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
    let present = approvals::by_id(&mut tx, &approval.id).await?.ok_or(Error::Expired)?;
    // Since the caller's check, it has been narrowed, or passed to another approver.
    let is_passed_on = present.assignee != approval.assignee;
    if (approved && present.terms() != approval.terms())
        || (is_passed_on && (approved || approval.principal != session.person.sub))
    {
        return tx.commit().await.map(|()| None);
    }
    let is_settled = decide::decide(server, &mut tx, &present, decider, approved).await?;
    let is_uncollected = match present.request.kind {
        Kind::Step(_) | Kind::Work { .. } => true,
        Kind::Consent(_) => present.connection_id.is_none(),
        Kind::Plan { is_given } => !is_given,
        Kind::Budget | Kind::Guardrail(_) => false,
    };
    let takes_back = !approved && is_uncollected && present.state == ApprovalState::Approved;
    if takes_back {
        take_back_approved(&mut tx, &session.party(), approval).await?;
    }
    // The answer to the first tap may never have arrived.
    let same = if approved { ApprovalState::Approved } else { ApprovalState::Denied };
    let is_repeat = present.state == same && present.approver == Some(session.party());
    // Only the principal's browser belongs to the client's flow.
    let next = match (
        &approval.request.kind,
        (is_settled || is_repeat || takes_back) && approval.principal == session.person.sub,
    ) {
        (Kind::Consent(it), true) => Some(
            consent::conclude(server, &mut tx, session, approval, it, (approved, decider.note))
                .await?,
        ),
        (Kind::Work { return_to }, true) => return_to.as_ref().map(ToString::to_string),
        _ => None,
    };
    tx.commit().await.map(|()| next)
}

/// Puts `instances` in place of those that were asked for. The caller has checked that they are within [`widest`].
pub async fn narrow(
    server: &Server,
    session: &Session,
    approval: &Approval,
    instances: &[Value],
) -> Result<()> {
    let mut tx = lock(&server.db, session, approval).await?;
    let mut present = approvals::by_id(&mut tx, &approval.id).await?.ok_or(Error::Expired)?;
    if present.assignee != approval.assignee {
        return tx.commit().await;
    }
    let (from, request) = (widest(&present).to_vec(), &mut present.request);
    let asked = request.narrowed.take().map_or_else(|| from.clone(), |it| it.asked);
    request.narrowed =
        (asked != instances).then(|| Narrowed { asked, by: approval.assignee.clone(), from });
    request.instances = instances.to_vec();
    approvals::set_request(&mut tx, &present).await?;
    tx.commit().await
}

/// The most that its present assignee can give.
pub fn widest(Approval { request, assignee, .. }: &Approval) -> &[Value] {
    request
        .narrowed
        .as_ref()
        .filter(|it| it.by == *assignee)
        .map_or(&request.instances, |it| &it.from)
}

/// Why the works of a request could not be made now.
pub async fn obstacle(server: &Server, approval: &Approval) -> Result<Option<String>> {
    let mut sql = server.db.read();
    let (client, resource) = (
        clients::find(&mut sql, &approval.client_id).await?,
        server.resources.find(approval.resource.as_str()),
    );
    let (Some(client), Some(resource)) = (client, resource) else {
        return Ok(Some("The agent or the service is no longer here.".to_owned()));
    };
    let applicant = Applicant {
        client: &client,
        subject: approval.sub.as_deref().into(),
        resource: &resource,
        scope: &approval.request.scope,
    };
    for json in &approval.request.instances {
        if server.types.instance(json)?.ends_at().is_some_and(|it| it <= server.now()) {
            return Ok(Some("Its time is over.".to_owned()));
        }
    }
    Ok(match applicant.review(server, &mut sql, &approval.request.instances).await {
        Err(Error::Ended(..)) => Some("The work that it belongs to has ended.".to_owned()),
        Err(Error::Refused(..)) => Some("It goes beyond a limit that applies now.".to_owned()),
        Err(error) => return Err(error),
        Ok(_) => review::forbidding_rule(server, &mut sql, approval)
            .await?
            .map(|_| "Your administrator’s rules no longer allow it.".to_owned()),
    })
}

async fn take_back_approved(tx: &mut Locked, by: &Party, approval: &Approval) -> Result<()> {
    if approvals::take_back(tx, &approval.id).await? {
        let noun = if approval.step().is_some() { Noun::Step } else { Noun::Work };
        let entry = Entry::new(noun, Verb::Withdrawn, by, &approval.id)
            .about(Some(&approval.principal), Some(&approval.client_id));
        let entry = audit::quoting(tx, entry, &approval.id).await?;
        audit::record(tx, entry)?;
    }
    Ok(())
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
    let next = consent::conclude(
        server,
        &mut tx,
        session,
        approval,
        it,
        (approved, approval.note.as_deref()),
    )
    .await?;
    tx.commit().await.map(|()| Some(next))
}

/// Withdraws the approval or, if the agent has collected it meanwhile, the works that it made.
pub async fn withdraw(db: &Db, session: &Session, approval: &Approval) -> Result<()> {
    let (mut tx, by) = (lock(db, session, approval).await?, session.party());
    take_back_approved(&mut tx, &by, approval).await?;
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
