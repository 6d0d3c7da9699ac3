//! Deleting rows that nothing needs any more.

use std::time::Duration;

use jiff::Timestamp;

use crate::ToValue;
use crate::{Db, Result, Schema};

/// Small, so that other writers never wait long.
const BATCH: u64 = 500;

/// The rows of one table that can go.
pub struct Expired {
    pub table: &'static str,
    /// The primary key: one column, or several separated by commas.
    pub key: &'static str,
    /// What follows `WHERE`. `$1` is the time before which rows can go, and `$2` the present.
    pub condition: &'static str,
}

const CORE: &[Expired] = &[
    Expired { table: "events", key: "seq", condition: "keep_until < $1" },
    Expired { table: "used_once", key: "hash", condition: "keep_until < $1" },
];

impl Db {
    /// Deletes what has expired by `now` in this crate's tables and in `schema`'s, and the records
    /// that are older than `keep_records`. Counts the rows.
    pub async fn prune(
        &self,
        schema: &Schema,
        now: Timestamp,
        keep_records: Duration,
    ) -> Result<u64> {
        Ok(self.delete(CORE, now, now).await?
            + self.delete(schema.expired, now, now).await?
            + self.delete(schema.records, now - keep_records, now).await?)
    }

    async fn delete(&self, tables: &[Expired], before: Timestamp, now: Timestamp) -> Result<u64> {
        let mut total = 0;
        for Expired { table, key, condition } in tables {
            // PostgreSQL checks only the outer condition again on a row that was renewed meanwhile.
            let delete = format!(
                "DELETE FROM {table} WHERE ({condition})
                 AND ({key}) IN (SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH})"
            );
            let times: [&dyn ToValue; 2] = [&before, &now];
            let times =
                times.get(..if condition.contains("$2") { 2 } else { 1 }).unwrap_or_default();
            loop {
                let mut tx = self.write().await?;
                // Two nodes that delete the same rows in a different order would deadlock.
                tx.lock("pruning").await?;
                let deleted = tx.execute(&delete, times).await?;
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
