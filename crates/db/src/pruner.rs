//! When rows are pruned, and by what time.
//!
//! A clock that runs ahead would delete endings and totals that count again once it is put right.
//! So pruning goes by a time that moves no faster than the passes do. A jump, which is also what a
//! stop or a sleeping laptop looks like, is believed once the clock has kept to it for a day.

use std::time::Duration;

use jiff::Timestamp;

use crate::{Db, Result, Schema};

const INTERVAL: Duration = Duration::from_secs(60);
const PASSES_TO_BELIEVE: i64 = 24 * 60;

pub struct Pruner {
    db: Db,
    /// How far the clock had been advanced at the last pass.
    skipped: Duration,
}

impl Pruner {
    pub fn new(db: Db) -> Self {
        Self { skipped: db.clock().skipped(), db }
    }

    /// Waits a minute, and then prunes each of `schemas`. Counts the rows.
    pub async fn next_pass(&mut self, schemas: &[&Schema], keep_records: Duration) -> Result<u64> {
        let passed = self.db.clock().sleep(INTERVAL, self.skipped).await;
        self.skipped = self.db.clock().skipped();
        let (now, mut total) = (self.certain_time(passed).await?, 0);
        for schema in schemas {
            total += self.db.prune(schema, now, keep_records).await?;
        }
        Ok(total)
    }

    async fn certain_time(&self, passed: Duration) -> Result<Timestamp> {
        let mut tx = self.db.write().await?;
        tx.lock("pruning").await?;
        let (now, clock) = (tx.now(), self.db.clock());
        let query = "SELECT read_at, latest, certain, claimed, passes FROM pruning_clock";
        let found: Option<(Timestamp, Timestamp, Timestamp, Timestamp, i64)> =
            tx.optional(query, &[]).await?;
        let opened_at = self.db.0.opened_at;
        let (read_at, latest, certain, claimed, passes) =
            found.unwrap_or((opened_at, now, opened_at, opened_at, 0));
        clock.note(latest);
        // Another node may have counted most of this minute.
        let passed = passed.min(now.duration_since(read_at).unsigned_abs());
        let certain = now.min(certain + passed);
        let claimed = if passes == 0 { now } else { now.min(claimed + passed) };
        let (certain, passes) = match passes + i64::from(passed >= INTERVAL / 2) {
            _ if claimed <= certain + INTERVAL => (certain, 0),
            PASSES_TO_BELIEVE.. => (claimed, 0),
            passes => (certain, passes),
        };
        tx.execute(
            "INSERT INTO pruning_clock (id, read_at, latest, certain, claimed, passes)
             VALUES (1, $1, $2, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE
                 SET read_at = $1, latest = $2, certain = $3, claimed = $4, passes = $5",
            &[&now, &clock.latest(), &certain, &claimed, &passes],
        )
        .await?;
        tx.commit().await.map(|()| certain)
    }
}

/// So that a new process knows how late a token can be dated.
pub(crate) async fn recall_latest(db: &Db) -> Result<()> {
    let latest = db.read().optional("SELECT latest FROM pruning_clock", &[]).await?;
    latest.into_iter().for_each(|latest| db.clock().note(latest));
    Ok(())
}
