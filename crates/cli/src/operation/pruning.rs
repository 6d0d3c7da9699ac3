//! Deleting expired rows, so that the database levels off. Every node does it, one at a time.

use std::sync::Arc;
use std::time::Duration;

use sayso_db::Pruner;

use super::Node;

/// `keep_records` is how long the record of something outlasts it.
pub fn prune(node: Arc<Node>, keep_records: Duration) -> impl Future<Output = ()> {
    let mut pruner = Pruner::new(node.db.clone());
    async move {
        loop {
            match pruner.next_pass(node.role.schemas(), keep_records).await {
                Ok(rows) => drop(node.metrics.pruned.inc_by(rows)),
                Err(error) => tracing::warn!(%error, "expired rows could not be pruned"),
            }
        }
    }
}
