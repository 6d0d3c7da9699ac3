//! The gateway's own tables. The ledger is the guard's.

use sayso_db::{Expired, Schema};

pub const SCHEMA: Schema = Schema {
    name: "gateway",
    steps: &[include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")],
    expired: &[
        Expired { table: "mcp_handles", key: "hash", condition: "expires_at < $1" },
        Expired { table: "idempotency_keys", key: "hash", condition: "expires_at < $1" },
    ],
    records: &[],
};

/// For a restored database: a call that was continued after the backup could be continued again.
pub async fn end_mcp_handles(tx: &mut sayso_db::Tx) -> sayso_db::Result<()> {
    tx.execute("DELETE FROM mcp_handles", &[]).await.map(drop)
}
