//! Taking a decision, whoever makes it.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::secret;
use serde_json::json;

use super::server::Server;
use super::works::create;
use super::{evidence, guardrails, notify, overview};
use crate::flows::activity;
use crate::model::approval::{Approval, Kind};
use crate::model::audit::{Entry, EntryDetail, Verb};
use crate::model::error::{Error, Result};
use crate::model::party::Party;
use crate::model::session::{Proof, Session};
use crate::store::locks::Locked;
use crate::store::{approvals, audit, requests};

/// Who decides, and how the request was put to them.
pub struct Decider<'a> {
    pub party: &'a Party,
    pub proof: Option<Proof>,
    pub zone: TimeZone,
    pub languages: Vec<String>,
    pub note: Option<&'a str>,
}

impl<'a> Decider<'a> {
    pub fn at_page(party: &'a Party, by: &Session, proof: Proof, languages: Vec<String>) -> Self {
        Self { party, proof: Some(proof), zone: by.person.zone(), languages, note: None }
    }

    /// For one that reads no page.
    pub fn unattended(party: &'a Party) -> Self {
        Self { party, proof: None, zone: TimeZone::UTC, languages: Vec::new(), note: None }
    }
}

/// The caller has checked that `decider` may. True if this settled the request; false if it was
/// settled already, or goes on to a second approver.
pub async fn decide(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<bool> {
    if let (true, Some(next)) = (approved, &approval.next_assignee) {
        return pass(server, tx, approval, decider, next, Verb::Endorsed).await.map(|_| false);
    }
    // A program's note is for the log. One that is approved at its last moment must still be collected.
    let note = decider.note.filter(|_| !approved && decider.proof.is_some());
    let kept_until =
        if approved { server.now() + server.lifetimes.approval.get() } else { approval.expires_at };
    let is_first =
        approvals::record_decision(tx, approval, decider.party, (approved, note), kept_until)
            .await?;
    if is_first {
        conclude(server, tx, approval, decider, approved).await?;
    }
    Ok(is_first)
}

/// Hands a pending request on. False if it was no longer the decider's to hand on.
pub async fn pass(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    decider: &Decider<'_>,
    to: &Party,
    verb: Verb,
) -> Result<bool> {
    let is_first = approvals::reassign(tx, approval, to).await?;
    if is_first {
        record_evidence(server, tx, approval, decider, verb).await?;
        notify::enqueue(server, tx, approval, to).await?;
        if matches!(
            approval.request.kind,
            Kind::Budget | Kind::Consent(_) | Kind::Plan { is_given: true }
        ) {
            activity::expect_answer(server, tx, approval).await?;
        }
    }
    Ok(is_first)
}

/// What follows from a final decision at once. What an agent asked for waits for it to collect.
pub async fn conclude(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<()> {
    let verb = if approved { Verb::Approved } else { Verb::Denied };
    record_evidence(server, tx, approval, decider, verb).await?;
    activity::decided(tx, approval, approved).await?;
    match &approval.request.kind {
        Kind::Guardrail(proposed) if approved => {
            guardrails::adopt(server, tx, approval, proposed, decider.party).await
        }
        Kind::Budget if approved => {
            create::adopt_budget(server, tx, &approval.id, decider.party).await
        }
        Kind::Plan { is_given: true } if approved => {
            create::adopt(server, tx, &approval.id).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// Logs a decision with its signed record: what was shown, what it would allow, and who decided how.
pub async fn record_evidence(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    decider: &Decider<'_>,
    verb: Verb,
) -> Result<()> {
    let bounds = overview::bounds(server, approval, &decider.zone)?;
    let mut entry = Entry::new(approval.noun(), verb, decider.party, &approval.id)
        .about(Some(&approval.principal), Some(&approval.client_id))
        .saying(approval.summary(&bounds));
    // As the database will give it back.
    entry.time = Timestamp::from_millisecond(tx.now().as_millisecond()).unwrap_or_default();
    entry.detail = matches!(approval.request.kind, Kind::Budget).then_some(EntryDetail::Budget);
    if ![Verb::Endorsed, Verb::Passed].contains(&verb) {
        // This is what `evidence_ref` names.
        entry.id.clone_from(&approval.id);
    }
    if matches!(decider.party, Party::Person(_)) {
        requests::keep_detail(tx, approval).await?;
    }
    let (request, fields) = (approval.asked_for(), approval.step().map(|it| it.fields.as_slice()));
    let claims = json!({
        "iss": server.issuer,
        "iat": entry.time.as_second(),
        "jti": entry.id,
        "entry": entry,
        "rule": approval.rule,
        "authentication": decider.proof,
        "note": decider.note,
        "shown": approval.shown(&bounds, fields, &decider.languages),
        "digest": secret::hash(request.to_string()),
        "request": request,
    });
    let signed = server.evidence_keys.signer().sign(evidence::RECORD_TYPE, &claims);
    entry.evidence = Some(signed.map_err(Error::internal)?);
    audit::record(tx, entry)
}
