//! Telling the server what has been spent, so that it can show the person. A ledger that starts on
//! an empty or older database takes those totals back.

use std::error::Error;
use std::sync::Arc;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sayso_protocol::usage::Usage;
use sayso_protocol::usage::{Block, Blocker, Report};

use super::Enforcer;
use crate::decide::Case;
use crate::decide::bill::Bill;
use crate::decide::bill::Shortfall;
use crate::decide::refusal::Refusal;
use crate::ledger::accounts;
use crate::ledger::{listing, settle};

pub const REMEMBERED_INSTANCES: usize = 100_000;
const REMEMBERED_FOR: Duration = Duration::from_hours(24);
/// No request waits for a report, so however many totals change they take no more than this.
const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: i64 = 500;
const MAX_REPORT_BYTES: usize = 512 * 1024;

pub async fn report(enforcer: Arc<Enforcer>) {
    // Each batch goes on from the last, so that busy totals cannot keep others waiting for ever.
    let mut from = String::new();
    loop {
        let ordered = enforcer.ordered.load(Ordering::Relaxed);
        match report_batch(&enforcer, &from).await {
            Ok(next) => from = next,
            Err(cause) => tracing::debug!(%cause, "totals could not be reported"),
        }
        let reported = report_charges(&enforcer).await;
        let reported =
            reported.inspect_err(|cause| tracing::debug!(%cause, "charges could not be reported"));
        // A backlog is cleared as soon as purchases at this resource pause.
        let is_behind = reported.is_ok_and(|it| it >= listing::PAGE as usize);
        if !is_behind || enforcer.ordered.load(Ordering::Relaxed) != ordered {
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

/// Gives the reference at which the next batch starts.
async fn report_batch(
    enforcer: &Enforcer,
    from: &str,
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let usage =
        accounts::unreported(&enforcer.db, &enforcer.settings.resource, from, BATCH).await?;
    if !usage.is_empty() {
        enforcer.issuer.report(&usage).await?;
        accounts::mark_reported(&enforcer.db, &usage).await?;
    }
    Ok(usage.get(BATCH as usize - 1).map(|last| last.reference.clone()).unwrap_or_default())
}

/// A charge is marked only once the server has it, so none is lost. Gives how many were.
async fn report_charges(enforcer: &Enforcer) -> Result<usize, Box<dyn Error + Send + Sync>> {
    let Enforcer { db, settings, blocks, .. } = enforcer;
    let (mut report, mut size) = (Report::default(), 0);
    for charge in listing::unreported(db, &settings.resource).await? {
        if charge.principal.is_none() {
            let (standing, _) = enforcer.standing(&charge.record.subject, &[]).await?;
            settle::adopt(db, &charge, &standing.principal).await?;
            continue;
        }
        let charge = charge.report(enforcer.now());
        size += serde_json::to_vec(&charge)?.len();
        report.charges.push(charge);
        if size > MAX_REPORT_BYTES {
            break;
        }
    }
    let blocks = || blocks.lock().unwrap_or_else(PoisonError::into_inner);
    report.blocks.extend(blocks().iter().cloned());
    if report.charges.is_empty() && report.blocks.is_empty() {
        return Ok(0);
    }
    enforcer.issuer.report_charges(&report).await?;
    report.blocks.iter().for_each(|it| _ = blocks().remove(it));
    let reported = Vec::from_iter(report.charges.into_iter().map(|it| (it.id, it.version)));
    listing::mark_reported(db, &reported).await?;
    Ok(reported.len())
}

impl Enforcer {
    /// Has the person told that `caller` was refused for lack of money.
    pub(super) fn note_block(&self, case: &Case<'_>) {
        let blockers = case.shortfalls.iter().filter_map(|shortfall| match shortfall {
            Shortfall::Allowance { allowance, .. } => {
                Some(Blocker::Allowance(allowance.id.clone()))
            }
            Shortfall::Work { payer, charge, .. } if charge.trailing().is_none() => {
                let (reference, _) = case.lineages.get(*payer)?.links.as_ref().ok()?.first()?;
                Some(Blocker::Work(reference.clone()))
            }
            _ => None,
        });
        let purchase = &case.rule.1;
        let (client_id, subject) = (case.caller.client_id(), case.caller.subject());
        for by in blockers {
            let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
            if blocks.len() < BATCH as usize {
                blocks.insert(Block {
                    client_id: client_id.to_owned(),
                    subject: subject.to_owned(),
                    by,
                    description: purchase.description.clone(),
                    amount: purchase
                        .amount
                        .as_ref()
                        .map(|it| (it.currency().to_owned(), it.millionths())),
                });
            }
        }
    }

    /// Once this succeeds, no total on the bill is behind its last report.
    pub(super) async fn recover(&self, bill: &Bill) -> Result<(), Refusal> {
        // On one database, the totals and their reports are lost together or not at all.
        let (Bill::Work(charges), false) = (bill, self.issuer.is_local()) else { return Ok(()) };
        let unknown =
            Vec::from_iter(charges.references().filter(|it| self.recovered.get(it).is_none()));
        if unknown.is_empty() {
            return Ok(());
        }
        for usage in Box::pin(self.issuer.reported(&unknown)).await.map_err(Refusal::unavailable)? {
            let was_behind = Box::pin(accounts::catch_up(&self.db, &usage, charges.ends_at)).await;
            if was_behind.map_err(Refusal::unavailable)? {
                let (resource, Usage { reference, field, .. }) =
                    (self.settings.resource.as_str(), usage);
                tracing::warn!(
                    resource,
                    reference,
                    field,
                    "the ledger was behind what it had reported"
                );
            }
        }
        let now = self.now();
        unknown
            .iter()
            .for_each(|it| self.recovered.insert((*it).into(), (), now + REMEMBERED_FOR, now));
        Ok(())
    }
}
