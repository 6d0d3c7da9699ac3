//! Deleting expired rows, so that the database levels off. Every node does it, and they take turns.

use std::sync::Arc;
use std::time::Duration;

use super::Node;

const INTERVAL: Duration = Duration::from_secs(60);

/// `keep_records` is how long the record of something outlasts it.
pub async fn prune(node: Arc<Node>, keep_records: Duration) {
    let clock = node.db.clock();
    loop {
        let next = clock.now() + INTERVAL;
        clock.sleep_until(next).await;
        for schema in node.role.schemas() {
            match node.db.prune(schema, keep_records).await {
                Ok(rows) => drop(node.metrics.pruned.inc_by(rows)),
                Err(error) => tracing::warn!(%error, "expired rows could not be pruned"),
            }
        }
    }
}
