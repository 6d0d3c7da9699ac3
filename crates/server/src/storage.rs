//! The server's tables: how they are made, what leaves them, and how much they hold.

use sayso_db::{Db, Expired, Schema};

pub const SCHEMA: Schema = Schema {
    name: "server",
    steps: &[include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")],
    expired: &[
        Expired { table: "sessions", key: "cookie_hash", condition: "expires_at < $1" },
        Expired { table: "known_browsers", key: "id", condition: "expires_at < $1" },
        Expired { table: "details", key: "owner, hash", condition: "expires_at < $1" },
        Expired { table: "outbox", key: "id", condition: "expires_at < $1" },
        Expired { table: "ceremonies", key: "handle_hash", condition: "expires_at < $1" },
        Expired { table: "invitations", key: "token_hash", condition: "expires_at < $1" },
        Expired { table: "attempts", key: "name_hash", condition: "resets_at < $1" },
        Expired { table: "pushed_requests", key: "handle_hash", condition: "expires_at < $1" },
        Expired {
            table: "clients",
            key: "id",
            condition: "unused_until < $1
                AND NOT EXISTS (SELECT 1 FROM pushed_requests WHERE client_id = clients.id)",
        },
        Expired {
            table: "waiting_assertions",
            key: "assertion_hash",
            condition: "keep_until < $1",
        },
        // A day late, so that an agent that comes back is told that its work has expired.
        Expired {
            table: "refresh_tokens",
            key: "token_hash",
            condition: "expires_at < $1 - 86400000",
        },
    ],
    records: &[
        Expired {
            table: "grants",
            key: "id",
            condition: "created_at < $1
                AND NOT EXISTS (SELECT 1 FROM refresh_tokens WHERE grant_id = grants.id)",
        },
        // Apart from their work, whose deletion would take them all in one long statement.
        Expired {
            table: "instances",
            key: "id",
            condition: "parent_id IS NOT NULL AND work_id IN (
                SELECT id FROM instances
                WHERE parent_id IS NULL AND COALESCE(ended_at, expires_at) < $1
            )",
        },
        Expired {
            table: "instances",
            key: "id",
            condition: "parent_id IS NULL AND COALESCE(ended_at, expires_at) < $1",
        },
        Expired {
            table: "guardrails",
            key: "id",
            condition: "COALESCE(ended_at, expires_at) < $1",
        },
        Expired {
            table: "approvals",
            key: "id",
            condition: "expires_at < $1
                AND NOT EXISTS (
                    SELECT 1 FROM instances WHERE parent_id IS NULL AND evidence_ref = approvals.id
                )
                AND NOT EXISTS (SELECT 1 FROM guardrails WHERE guardrails.id = approvals.id)",
        },
        Expired {
            table: "details",
            key: "owner, hash",
            condition: "expires_at IS NULL AND created_at < $1
                AND NOT EXISTS (SELECT 1 FROM approvals WHERE approvals.id = details.owner)",
        },
        Expired {
            table: "audit",
            key: "id",
            condition: "created_at < $1
                AND NOT EXISTS (SELECT 1 FROM approvals WHERE approvals.id = audit.subject)
                AND NOT EXISTS (SELECT 1 FROM guardrails WHERE guardrails.id = audit.subject)",
        },
        Expired {
            table: "connections",
            key: "id",
            condition: "ended_at < $1
                AND NOT EXISTS (SELECT 1 FROM grants WHERE connection_id = connections.id)
                AND NOT EXISTS (SELECT 1 FROM approvals WHERE connection_id = connections.id)",
        },
    ],
};

/// Gauges for the whole database, each a name, what it counts, and its value.
pub async fn census(db: &Db) -> sayso_db::Result<Vec<(&'static str, &'static str, i64)>> {
    let query = "SELECT
        (SELECT COUNT(*) FROM approvals WHERE state = 'pending' AND expires_at > $1),
        (SELECT COUNT(*) FROM instances
         WHERE parent_id IS NULL AND ended_at IS NULL AND COALESCE(ended_at, expires_at) > $1)";
    let (pending, works) = db.read().one(query, &[&db.clock().now()]).await?;
    Ok(vec![
        ("pending_approvals", "Requests that wait for a person", pending),
        ("active_works", "Approved works that have not ended", works),
    ])
}
