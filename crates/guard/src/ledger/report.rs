//! Telling the server how much has been spent, so that it can show the person.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use sayso_protocol::usage::Usage;

use crate::Core;

/// No request waits for a report, so however many totals change they take no more than this.
const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: i64 = 500;

pub async fn report(core: Arc<Core>) {
    // Each batch goes on from the last, so that busy totals cannot keep others waiting for ever.
    let mut from = String::new();
    loop {
        match report_batch(&core, &from).await {
            Ok(next) => from = next,
            Err(cause) => tracing::debug!(%cause, "totals could not be reported"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Gives the reference at which the next batch starts.
async fn report_batch(core: &Core, from: &str) -> Result<String, Box<dyn Error + Send + Sync>> {
    let query = "SELECT reference, field, spent, version FROM totals
                 WHERE reporter = $1 AND reference >= $2 ORDER BY reference LIMIT $3";
    let rows = core.db.read().all(query, &[&core.settings.resource, &from, &BATCH]).await?;
    let usage = |(reference, field, spent, version)| Usage::new(reference, field, spent, version);
    let usage: Vec<Usage> = rows.into_iter().map(usage).collect();
    if !usage.is_empty() {
        core.issuer.report(&usage).await?;
    }
    for some in usage.chunks(8) {
        try_join_all(some.iter().map(|usage| mark_reported(core, usage))).await?;
    }
    Ok(usage.get(BATCH as usize - 1).map(|last| last.reference.clone()).unwrap_or_default())
}

/// In a transaction of its own: holding several totals at once could deadlock with a reservation.
async fn mark_reported(core: &Core, usage: &Usage) -> sayso_db::Result<()> {
    let mut tx = core.db.write().await?;
    let mark = "UPDATE totals SET reporter = NULL
                WHERE reference = $1 AND field = $2 AND period_end = 0 AND version = $3";
    tx.execute(mark, &[&usage.reference, &usage.field, &usage.version]).await?;
    tx.commit().await
}
