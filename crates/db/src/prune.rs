//! Deleting rows that nothing needs any more.

use crate::{Db, Result};

/// Small, so that other writers never wait long.
const BATCH: u64 = 500;

/// The rows of one table that can go.
pub struct Expired {
    pub table: &'static str,
    /// The primary key: one column, or several separated by commas.
    pub key: &'static str,
    /// What follows `WHERE`. `$1` is the present time.
    pub condition: &'static str,
}

const CORE: &[Expired] = &[
    Expired { table: "events", key: "seq", condition: "keep_until < $1" },
    Expired { table: "used_once", key: "hash", condition: "keep_until < $1" },
    Expired { table: "signing_keys", key: "id", condition: "published_until < $1" },
];

impl Db {
    /// Deletes what has expired in this crate's tables and then in `tables`, and counts the rows.
    /// List a table before those that it refers to.
    pub async fn prune(&self, tables: &[Expired]) -> Result<u64> {
        let (now, mut total) = (self.clock().now(), 0);
        for Expired { table, key, condition } in CORE.iter().chain(tables) {
            // PostgreSQL checks only the outer condition again on a row that was renewed meanwhile.
            let delete = format!(
                "DELETE FROM {table} WHERE ({condition})
                 AND ({key}) IN (SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH})"
            );
            loop {
                let mut tx = self.write().await?;
                // Two nodes that delete the same rows in a different order would deadlock.
                tx.lock("pruning").await?;
                let deleted = tx.execute(&delete, &[&now]).await?;
                tx.commit().await?;
                total += deleted;
                if deleted < BATCH {
                    break;
                }
            }
        }
        Ok(total)
    }
}
