//! Ending instances. Ended is final, and holds for everything below.
//!
//! The caller has locked the people in whose names they are.

use std::collections::BTreeMap;

use sayso_bounds::{Guardrail, Sum, Types};
use sayso_db::Tx;
use sayso_protocol::ending::EndReason;

use super::{Outline, outline, store};
use crate::audit::{self, Entry};
use crate::error::Result;
use crate::guardrails::Reach;
use crate::party::Party;
use crate::{approvals, budgets, endings};

/// Does nothing to an instance that has ended already.
pub async fn end(tx: &mut Tx, record: &Outline, reason: EndReason, by: &Party) -> Result<()> {
    end_as(tx, record, reason, reason, by, "").await
}

/// Resources hear `announced`. For them, what goes with a revoked credential is just revoked.
/// `lead` starts the summary in the audit log.
async fn end_as(
    tx: &mut Tx,
    record: &Outline,
    recorded: EndReason,
    announced: EndReason,
    by: &Party,
    lead: &str,
) -> Result<()> {
    let now = tx.now();
    let end = "UPDATE instances SET ended_at = $2, end_reason = $3
               WHERE id = $1 AND ended_at IS NULL AND expires_at > $2";
    if tx.execute(end, &[&record.id, &now, &recorded.to_string()]).await? == 1 {
        match record.parent_id {
            None => approvals::close_for_work(tx, &record.id).await?,
            Some(_) => approvals::close_for_instance(tx, &record.id).await?,
        }
        record.wake_other_approver(tx);
        for place in &record.places {
            endings::announce(tx, &place.reference, Some(&place.resource), announced);
        }
        let noun = if record.parent_id.is_none() { "work" } else { "task" };
        let summary = audit::summary_of(tx, &record.evidence_ref).await?;
        let entry = Entry::ending(tx, &format!("{noun}.{recorded}"), by, &record.id);
        let entry = entry.about(Some(&record.principal), Some(&record.client_id));
        entry.saying(format!("{lead}{summary}")).record(tx).await?;
    }
    Ok(())
}

impl Outline {
    /// Ends it because the credential that held it was revoked.
    pub async fn revoke(&self, tx: &mut Tx, by: &Party) -> Result<()> {
        end_as(tx, self, EndReason::Withdrawn, EndReason::Revoked, by, "").await
    }

    /// Withdraws a budget because a new one takes its place.
    pub async fn replace(&self, tx: &mut Tx, by: &Party) -> Result<()> {
        end_as(tx, self, EndReason::Withdrawn, EndReason::Withdrawn, by, budgets::RENEWED).await
    }
}

pub async fn end_for_connection(
    tx: &mut Tx,
    sub: &str,
    connection_id: &str,
    by: &Party,
) -> Result<()> {
    for work in outline::open_works_of(tx, sub).await? {
        if work.places.iter().any(|place| place.connection_id.as_deref() == Some(connection_id)) {
            work.revoke(tx, by).await?;
        }
    }
    Ok(())
}

pub async fn end_for_client(tx: &mut Tx, client_id: &str) -> Result<()> {
    for record in outline::topmost_held_by(tx, client_id).await? {
        end_as(tx, &record, EndReason::Terminated, EndReason::Revoked, &Party::Operator, "")
            .await?;
    }
    Ok(())
}

/// Terminates what a new guardrail would not have approved, and says how many that was.
pub async fn end_exceeding(
    tx: &mut Tx,
    types: &Types,
    guardrail: &Guardrail,
    reach: &Reach,
    by: &Party,
) -> Result<usize> {
    // Whatever is below a work is within it, so only a delegate's copies need a look of their own.
    let candidates = match reach {
        Reach::Everyone => outline::all_open_works(tx).await?,
        Reach::Person(sub) => outline::open_works_of(tx, sub).await?,
        Reach::Client(client_id) => outline::topmost_held_by(tx, client_id).await?,
    };
    let mut by_request: BTreeMap<&str, Vec<&Outline>> = BTreeMap::new();
    for record in &candidates {
        let request = if record.parent_id.is_none() { &record.evidence_ref } else { &record.id };
        by_request.entry(request).or_default().push(record);
    }
    let mut ended = 0;
    for together in by_request.values() {
        for record in exceeding(tx, types, guardrail, together).await? {
            end(tx, record, EndReason::Terminated, by).await?;
            ended += 1;
        }
    }
    Ok(ended)
}

/// Those that exceed the guardrail alone, and the rest as well if their sum still does.
async fn exceeding<'a>(
    tx: &mut Tx,
    types: &Types,
    guardrail: &Guardrail,
    together: &[&'a Outline],
) -> Result<Vec<&'a Outline>> {
    let (mut exceeding, mut fitting) = (Vec::new(), Vec::new());
    for &record in together {
        let content = store::content(tx, &record.id, guardrail.schema_type().id()).await?;
        match content.map(|content| types.instance(&content)) {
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
