//! All of the server's SQL: its tables, what leaves them, and a file of queries for each.

pub mod accounts;
pub mod activity;
pub mod allowances;
pub mod approvals;
pub mod attempts;
pub mod audit;
pub mod clients;
pub mod connections;
pub mod credentials;
pub mod endings;
pub mod grants;
pub mod guardrails;
pub mod instances;
pub mod locks;
pub mod outbox;
pub mod people;
pub mod requests;
pub mod sessions;
pub mod tools;

use sayso_bounds::Types;
use sayso_db::{Db, Expired, Schema, Tx};
use sayso_protocol::Identifier;

use crate::model::error::{AdminError, Result};
use crate::model::party::Party;

pub const SCHEMA: Schema = Schema {
    name: "server",
    steps: &[
        include_str!("../../migrations/1.sql"),
        include_str!("../../migrations/2.sql"),
        include_str!("../../migrations/3.sql"),
    ],
    expired: &[
        Expired { table: "sessions", key: "cookie_hash", condition: "expires_at < $1" },
        Expired { table: "known_browsers", key: "id", condition: "expires_at < $1" },
        // Revoking is tried for a week.
        Expired { table: "accounts", key: "id", condition: "unlinked_at < $1 - 604800000" },
        Expired { table: "details", key: "owner, hash", condition: "expires_at < $1" },
        // No allowance or chart looks back 40 days.
        Expired {
            table: "spending",
            key: "principal, slot, sort",
            condition: "slot < $1 - 3456000000",
        },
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
            table: "activity",
            key: "id",
            condition: "created_at < $1 AND created_at < $2 - 3456000000 AND COALESCE(open_until, 0) < $2",
        },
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
pub const PAGE_TOPIC: &str = "page";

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

/// Only warns, since an issuer may be changed on purpose.
pub async fn note_issuer(db: &Db, issuer: &Identifier) -> sayso_db::Result<()> {
    let last: Option<Identifier> =
        db.read().optional("SELECT issuer FROM last_issuer", &[]).await?;
    match last {
        Some(last) if last == *issuer => return Ok(()),
        Some(last) => tracing::warn!(
            "this database was last served as {last}, and `issuer` is now {issuer}. Access tokens \
             of the one are refused by the other, and passkeys work only at the host name that \
             they were made for. Every node of a cluster needs the same `issuer`"
        ),
        None => {}
    }
    let note = "INSERT INTO last_issuer (id, issuer) VALUES (1, $1)
                ON CONFLICT (id) DO UPDATE SET issuer = $1";
    let mut tx = db.write().await?;
    tx.execute(note, &[issuer]).await?;
    tx.commit().await
}

/// Records what each URI means, and refuses one that meant something else before.
pub async fn pin_meanings(db: &Db, types: &Types) -> Result<(), AdminError> {
    let mut named_by_uri: Vec<_> = types.iter().filter(|it| it.id().contains(':')).collect();
    named_by_uri.sort_by_key(|it| it.id());
    let mut tx = db.write().await?;
    for schema in named_by_uri {
        let (id, fingerprint) = (schema.id(), schema.fingerprint());
        let pin = "INSERT INTO type_meanings (type, fingerprint) VALUES ($1, $2)
                   ON CONFLICT (type) DO UPDATE SET type = $1 RETURNING fingerprint";
        if tx.one::<String>(pin, &[&id, &fingerprint]).await? != fingerprint {
            return Err(AdminError::Refused(format!(
                "the type {id} has been served with other fields, and a URI's meaning cannot \
                 change; restore its file, and give the new meaning a new id"
            )));
        }
    }
    Ok(tx.commit().await?)
}

/// Wakes the open pages of a person, or of everyone in a group.
pub fn wake(tx: &mut Tx, party: &Party) {
    if matches!(party, Party::Person(_) | Party::Group(_)) {
        let event = sayso_db::Event::changed(PAGE_TOPIC, &party.to_string(), tx.now());
        tx.hint(event);
    }
}

/// Forgets what had only begun, since it may have been finished after a backup was made.
pub async fn forget_unfinished(tx: &mut Tx) -> Result<()> {
    for table in ["invitations", "ceremonies", "pushed_requests", "outbox"] {
        tx.execute(&format!("DELETE FROM {table}"), &[]).await?;
    }
    Ok(())
}
