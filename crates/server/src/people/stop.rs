//! Stopping everything that agents do on one person's authority.

use sayso_db::Tx;
use sayso_protocol::ending::EndReason;

use crate::audit::Entry;
use crate::error::Result;
use crate::party::Party;
use crate::{approvals, clients, connections, works};

/// Ends the person's open approvals, works and connections, and stops the clients that they own.
pub async fn stop_agents(tx: &mut Tx, sub: &str, by: &Party) -> Result<()> {
    // A request that is on its way in comes wholly before or after this.
    tx.lock(sub).await?;
    // Approvals go first: one that is being redeemed holds this up, and what it made is then seen.
    approvals::close_for_principal(tx, sub).await?;
    for work in works::open_works_of(tx, sub).await? {
        works::end(tx, &work, EndReason::Withdrawn, by).await?;
    }
    let live = "SELECT id FROM connections WHERE sub = $1 AND ended_at IS NULL ORDER BY id";
    for id in tx.all::<String>(live, &[&sub]).await? {
        connections::end(tx, &id, by).await?;
    }
    for client in clients::owned_by(tx, sub).await? {
        clients::stop(tx, &client.id, sub, by).await?;
    }
    Entry::ending(tx, "agents.stopped", by, sub).about(Some(sub), None).record(tx).await
}
