//! Grouped commits: transactions run one after another as savepoints in one batch, and share its fsync.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};

use super::reserve::Reserve;
use super::{BUSY_TIMEOUT, run, run_each};
use crate::sql::QueryResult;
use crate::value::Param;
use crate::{Error, Result, URGENT};

const DISK_CHECK_HOLDS: Duration = Duration::from_millis(20);

pub(super) struct Writer {
    batch: Arc<Mutex<Batch>>,
    flush: mpsc::Sender<()>,
}

struct Batch {
    connection: Connection,
    /// Transactions that are part of the open batch and wait for it to be durable.
    waiting: Vec<oneshot::Sender<Result<(), String>>>,
    reserve: Reserve,
    /// Without this, as for an operator's command, every write counts as urgent.
    keeps_reserve: bool,
    is_disk_full: bool,
    checked_at: Instant,
}

impl Writer {
    pub fn new(connection: Connection, reserve: Reserve) -> Self {
        let batch = Arc::new(Mutex::new(Batch {
            connection,
            waiting: Vec::new(),
            reserve,
            keeps_reserve: false,
            is_disk_full: false,
            checked_at: Instant::now(),
        }));
        let (flush, mut wanted) = mpsc::channel(1);
        let shared = Arc::clone(&batch);
        tokio::spawn(async move {
            while wanted.recv().await.is_some() {
                // Tasks that are ready get in line first.
                tokio::task::yield_now().await;
                // The lock is fair, so everyone already in line joins the batch first.
                let mut batch = Arc::clone(&shared).lock_owned().await;
                if !batch.connection.is_autocommit() || !batch.waiting.is_empty() {
                    let _ = tokio::task::spawn_blocking(move || batch.commit()).await;
                }
            }
        });
        Self { batch, flush }
    }

    pub async fn keep_reserve(&self) {
        let mut batch = Arc::clone(&self.batch).lock_owned().await;
        batch.keeps_reserve = true;
        let _ = tokio::task::spawn_blocking(move || batch.check_disk()).await;
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let batch = Arc::clone(&self.batch).lock_owned().await;
        let is_open = !batch.connection.is_autocommit();
        let is_marked = URGENT.try_with(|()| ()).is_ok();
        let is_urgent = is_marked || !batch.keeps_reserve;
        let mut transaction =
            Transaction { batch, flush: self.flush.clone(), unfinished: false, is_first: false };
        // What is urgent does not rely on an earlier look at the disk.
        if !is_open && (is_marked || !transaction.batch.open_at_once()) {
            let opening = tokio::task::spawn_blocking(move || {
                transaction.batch.open(is_urgent).map(|()| transaction)
            });
            transaction = opening.await.map_err(|error| Error::Commit(error.to_string()))??;
        }
        transaction.batch.admit(is_urgent)?;
        // Under a savepoint, each page that changes is copied first. The first of a batch needs none.
        transaction.is_first = transaction.batch.waiting.is_empty();
        if !transaction.is_first {
            transaction.run("SAVEPOINT turn", &[])?;
        }
        transaction.unfinished = true;
        Ok(transaction)
    }
}

impl Batch {
    fn open(&mut self, is_urgent: bool) -> Result<()> {
        // SQLite abandons a whole batch on errors such as a full disk. Its members must not be
        // acknowledged along with the next one.
        self.waiting.clear();
        self.check_disk();
        self.admit(is_urgent)?;
        if self.is_disk_full {
            self.reserve.release();
        }
        run(&self.connection, "BEGIN IMMEDIATE", &[]).map(drop)
    }

    /// Without a hop to another thread. False if it might have to wait, for the disk or another process.
    fn open_at_once(&mut self) -> bool {
        if self.is_disk_full
            || self.checked_at.elapsed() > DISK_CHECK_HOLDS
            || !self.waiting.is_empty()
        {
            return false;
        }
        let connection = &self.connection;
        let begun = connection.busy_timeout(Duration::ZERO).is_ok()
            && run(connection, "BEGIN IMMEDIATE", &[]).is_ok();
        let _ = connection.busy_timeout(BUSY_TIMEOUT);
        begun
    }

    fn admit(&self, is_urgent: bool) -> Result<()> {
        if self.is_disk_full && !is_urgent {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is full").into());
        }
        Ok(())
    }

    fn check_disk(&mut self) {
        self.checked_at = Instant::now();
        let was_full = std::mem::replace(&mut self.is_disk_full, self.reserve.is_short());
        if !self.keeps_reserve {
            return;
        }
        if self.is_disk_full && !was_full {
            // On a small disk, the log may be what has filled it.
            let _ = run(&self.connection, "PRAGMA wal_checkpoint(TRUNCATE)", &[]);
            self.is_disk_full = self.reserve.is_short();
        }
        match (was_full, self.is_disk_full) {
            (false, true) => tracing::error!(
                "the database's disk is full; until it has room, people can only log in and stop \
                 their agents"
            ),
            (true, false) => tracing::info!("the database's disk has room again"),
            _ => {}
        }
        if !self.is_disk_full {
            // If this fails, the next batch tries again.
            let _ = self.reserve.refill();
        }
    }

    fn commit(&mut self) {
        let outcome = run(&self.connection, "COMMIT", &[]).map(drop).map_err(|e| e.to_string());
        if outcome.is_err() {
            let _ = run(&self.connection, "ROLLBACK", &[]);
        }
        for waiter in self.waiting.drain(..) {
            let _ = waiter.send(outcome.clone());
        }
    }
}

pub(crate) struct Transaction {
    batch: OwnedMutexGuard<Batch>,
    flush: mpsc::Sender<()>,
    unfinished: bool,
    is_first: bool,
}

impl Transaction {
    pub fn run(&mut self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        run(&self.batch.connection, query, params)
    }

    pub fn for_each(&mut self, query: &str, all: &[Vec<Param<'_>>]) -> Result<QueryResult> {
        run_each(&self.batch.connection, query, all.iter().map(Vec::as_slice))
    }

    pub fn run_script(&mut self, script: &str) -> Result<()> {
        Ok(self.batch.connection.execute_batch(script)?)
    }

    pub async fn commit(mut self) -> Result<()> {
        if !self.is_first {
            self.run("RELEASE turn", &[])?;
        }
        self.unfinished = false;
        let (waiter, durable) = oneshot::channel();
        self.batch.waiting.push(waiter);
        drop(self);
        durable
            .await
            .unwrap_or_else(|_| Err("its batch was abandoned".into()))
            .map_err(Error::Commit)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.unfinished
            && (self.is_first || self.run_script("ROLLBACK TO turn; RELEASE turn").is_err())
        {
            // Half of a transaction must not commit, so the batch goes with it.
            let _ = self.run_script("ROLLBACK");
        }
        // A full channel means that a flush is already due.
        let _ = self.flush.try_send(());
    }
}
