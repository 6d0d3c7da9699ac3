//! Taking a decision, whoever makes it.

use jiff::tz::TimeZone;
use sayso_db::Tx;

use super::{Approval, Kind, evidence, store};
use crate::error::Result;
use crate::party::Party;
use crate::people::{Proof, Session};
use crate::{Server, budgets, guardrails, notifications};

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
    tx: &mut Tx,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<bool> {
    let approver = if let Party::Person(sub) = decider.party { Some(sub.as_str()) } else { None };
    approval.lock(tx, approver).await?;
    if let (true, Some(next)) = (approved, &approval.next_assignee) {
        return pass(server, tx, approval, decider, next, evidence::ENDORSED).await.map(|_| false);
    }
    let is_first = store::record_decision(tx, approval, decider.party, approved).await?;
    if is_first {
        conclude(server, tx, approval, decider, approved).await?;
    }
    Ok(is_first)
}

/// Hands a pending request on. False if it was no longer the decider's to hand on.
pub async fn pass(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    decider: &Decider<'_>,
    to: &Party,
    outcome: evidence::Outcome,
) -> Result<bool> {
    let is_first = store::reassign(tx, approval, to).await?;
    if is_first {
        evidence::record(server, tx, approval, decider, outcome).await?;
        notifications::enqueue(server, tx, approval, to).await?;
    }
    Ok(is_first)
}

/// What follows from a final decision at once. What an agent asked for waits for it to collect.
pub(super) async fn conclude(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    decider: &Decider<'_>,
    approved: bool,
) -> Result<()> {
    let outcome = if approved { evidence::APPROVED } else { evidence::DENIED };
    evidence::record(server, tx, approval, decider, outcome).await?;
    match &approval.request.kind {
        Kind::Guardrail(proposed) if approved => {
            guardrails::adopt(server, tx, approval, proposed, decider.party).await
        }
        Kind::Budget if approved => budgets::adopt(server, tx, &approval.id, decider.party).await,
        _ => Ok(()),
    }
}
