//! Telling the server how much has been spent, so that it can show the person.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use sayso_protocol::usage::Usage;

use crate::Core;

const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: i64 = 500;

pub async fn report(core: Arc<Core>) {
    loop {
        let reported = report_batch(&core).await.unwrap_or_else(|cause| {
            tracing::debug!(%cause, "totals could not be reported");
            0
        });
        if reported < BATCH as usize {
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

async fn report_batch(core: &Core) -> Result<usize, Box<dyn Error + Send + Sync>> {
    let query = "SELECT reference, field, spent, version FROM totals WHERE reporter = $1 LIMIT $2";
    let rows = core.db.read().all(query, &[&core.settings.resource, &BATCH]).await?;
    let usage = |(reference, field, spent, version)| Usage::new(reference, field, spent, version);
    let usage: Vec<Usage> = rows.into_iter().map(usage).collect();
    if !usage.is_empty() {
        core.issuer.report(&usage).await?;
    }
    for some in usage.chunks(8) {
        try_join_all(some.iter().map(|usage| mark_reported(core, usage))).await?;
    }
    Ok(usage.len())
}

/// In a transaction of its own: holding several totals at once could deadlock with a reservation.
async fn mark_reported(core: &Core, usage: &Usage) -> sayso_db::Result<()> {
    let mut tx = core.db.write().await?;
    let mark = "UPDATE totals SET reporter = NULL
                WHERE reference = $1 AND field = $2 AND period_end = 0 AND version = $3";
    tx.execute(mark, &[&usage.reference, &usage.field, &usage.version]).await?;
    tx.commit().await
}
