//! Telling the server what has been spent, so that it can show the person. A ledger that starts on
//! an empty or older database takes those totals back.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use sayso_protocol::usage::Usage;

use super::Enforcer;
use crate::decide::bill::Bill;
use crate::decide::refusal::Refusal;
use crate::ledger::accounts;

pub const REMEMBERED_INSTANCES: usize = 100_000;
const REMEMBERED_FOR: Duration = Duration::from_hours(24);
/// No request waits for a report, so however many totals change they take no more than this.
const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: i64 = 500;

pub async fn report(enforcer: Arc<Enforcer>) {
    // Each batch goes on from the last, so that busy totals cannot keep others waiting for ever.
    let mut from = String::new();
    loop {
        match report_batch(&enforcer, &from).await {
            Ok(next) => from = next,
            Err(cause) => tracing::debug!(%cause, "totals could not be reported"),
        }
        tokio::time::sleep(INTERVAL).await;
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
    }
    for some in usage.chunks(8) {
        try_join_all(some.iter().map(|usage| accounts::mark_reported(&enforcer.db, usage))).await?;
    }
    Ok(usage.get(BATCH as usize - 1).map(|last| last.reference.clone()).unwrap_or_default())
}

impl Enforcer {
    /// Once this succeeds, no total on the bill is behind its last report.
    pub(super) async fn recover(&self, bill: &Bill<'_>) -> Result<(), Refusal> {
        // On one database, the totals and their reports are lost together or not at all.
        let (Bill::Work(charges), false) = (bill, self.issuer.is_local()) else { return Ok(()) };
        let unknown =
            Vec::from_iter(charges.references().filter(|it| self.recovered.get(it).is_none()));
        if unknown.is_empty() {
            return Ok(());
        }
        for usage in self.issuer.reported(&unknown).await.map_err(Refusal::unavailable)? {
            let was_behind = accounts::catch_up(&self.db, &usage, charges.ends_at).await;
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
