//! Stopping everything that agents do on one person's authority.

use sayso_db::Tx;
use sayso_protocol::ending::EndReason;

use crate::audit::Entry;
use crate::error::Result;
use crate::party::Party;
use crate::{approvals, clients, connections, locks, works};

/// Ends the person's open approvals, works and connections, and stops the clients that they own.
pub async fn stop_agents(tx: &mut Tx, sub: &str, by: &Party) -> Result<()> {
    // A request that is on its way in comes wholly before or after this.
    locks::person(tx, sub).await?;
    approvals::close_for_principal(tx, sub).await?;
    for work in works::open_works_of(tx, sub).await? {
        works::end(tx, &work, EndReason::Withdrawn, by).await?;
    }
    for (id, ..) in connections::of_person(tx, sub).await? {
        connections::end(tx, &id, by).await?;
    }
    for client in clients::owned_by(tx, sub).await? {
        clients::stop(tx, &client.id, sub, by).await?;
    }
    Entry::ending(tx, "agents.stopped", by, sub).about(Some(sub), None).record(tx).await
}
