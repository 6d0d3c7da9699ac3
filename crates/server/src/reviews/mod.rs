//! Programs that decide in a person's place, when policy asks them to.

mod api;

use std::time::Duration;

pub use api::{answer, show};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::approvals::{self, Approval, Bounds, Decider};
use crate::error::Result;
use crate::notifications::Webhook;
use crate::party::Party;
use crate::{Server, people, routes};

#[derive(Clone)]
pub struct Approver {
    pub name: String,
    pub webhook: Webhook,
    /// The hash of its bearer credential.
    pub credential_hash: String,
    /// How long it may stay silent before the person is asked.
    pub timeout: Duration,
}

/// All that a person would see, and all that approving allows.
pub async fn describe(server: &Server, approval: &Approval) -> Result<Value> {
    let mut sql = server.db.read();
    let person = people::get(&mut sql, &approval.principal).await?;
    let groups = people::groups(&mut sql, &person.sub).await?;
    let fields = approval.fields(&mut sql).await?.filter(|_| approval.step().is_some());
    Ok(json!({
        "id": approval.id,
        "url": server.issuer.join(&format!("{}/{}", routes::REVIEWS, approval.id)),
        "kind": approval.noun(),
        "state": approval.state,
        "expires_at": approval.expires_at,
        "rule": approval.rule,
        "risk": approval.risk(),
        "person": {"sub": person.sub, "username": person.username, "groups": groups},
        "request": approval.asked_for(),
        "shown": approval.shown(&Bounds::of(server, approval, &TimeZone::UTC)?, fields.as_deref(), &[]),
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
async fn pass_to_person(server: &Server, approval: &Approval, by: &Decider<'_>) -> Result<bool> {
    let (mut tx, person) = (server.db.write().await?, Party::Person(approval.principal.clone()));
    let is_first =
        approvals::pass(server, &mut tx, approval, by, &person, approvals::PASSED).await?;
    tx.commit().await?;
    Ok(is_first)
}
