//! What a restored database needs before it is served.

use anyhow::Result;
use sayso_db::{Db, MasterKey};

use crate::config::Role;

/// Ends what the database may wrongly hold to be good, and says what is left for the operator.
pub async fn recover(db: &Db, master: &MasterKey, role: Role) -> Result<Vec<&'static str>> {
    let mut report = Vec::new();
    if role.has_server() {
        sayso_server::admin::end_restored(db, master).await?;
        report.extend([
            "This database was restored, so every access token, work, open request, connection, \
             login and invitation in it has been ended. Agents must connect and ask again.",
            "It cannot know what else happened after the backup. Repeat any of these: removing or \
             stopping an agent, disabling a person, changing a password or a group, removing a \
             passkey or a device, adding a guardrail, unlinking an account, and withdrawing a leaked key.",
        ]);
    }
    let mut tx = db.write().await?;
    if role.has_gateway() {
        sayso_gateway::end_mcp_handles(&mut tx).await?;
        report.push(
            "The ledger was restored, and MCP sessions have been ended. It has forgotten later \
             idempotency keys, rates and sums below a threshold; see docs/guides/deployment.md.",
        );
    }
    // Last, so that a start that is cut short does it all again.
    tx.set_restored(false).await?;
    tx.commit().await?;
    Ok(report)
}
