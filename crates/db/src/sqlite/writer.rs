//! Grouped commits: transactions take turns as savepoints in one batch, and share its fsync.

use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};

use super::run;
use crate::sql::Outcome;
use crate::value::Param;
use crate::{Error, Result};

pub(super) struct Writer {
    batch: Arc<Mutex<Batch>>,
    flush: mpsc::Sender<()>,
}

struct Batch {
    connection: Connection,
    /// Transactions that are part of the open batch and wait for it to be durable.
    waiting: Vec<oneshot::Sender<Result<(), String>>>,
}

impl Writer {
    pub fn new(connection: Connection) -> Self {
        let batch = Arc::new(Mutex::new(Batch { connection, waiting: Vec::new() }));
        let (flush, mut wanted) = mpsc::channel(1);
        let shared = Arc::clone(&batch);
        tokio::spawn(async move {
            while wanted.recv().await.is_some() {
                // The lock is fair, so everyone already in line joins the batch first.
                let mut batch = Arc::clone(&shared).lock_owned().await;
                if !batch.connection.is_autocommit() || !batch.waiting.is_empty() {
                    let _ = tokio::task::spawn_blocking(move || batch.commit()).await;
                }
            }
        });
        Self { batch, flush }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let batch = Arc::clone(&self.batch).lock_owned().await;
        let is_open = !batch.connection.is_autocommit();
        let mut transaction = Transaction { batch, flush: self.flush.clone(), unfinished: false };
        if !is_open {
            let opening =
                tokio::task::spawn_blocking(move || transaction.batch.open().map(|()| transaction));
            transaction = opening.await.map_err(|error| Error::Commit(error.to_string()))??;
        }
        transaction.run("SAVEPOINT turn", &[])?;
        transaction.unfinished = true;
        Ok(transaction)
    }
}

impl Batch {
    fn open(&mut self) -> Result<()> {
        // SQLite abandons a whole batch on errors such as a full disk. Its members must not be
        // acknowledged along with the next one.
        self.waiting.clear();
        run(&self.connection, "BEGIN IMMEDIATE", &[]).map(drop)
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
}

impl Transaction {
    pub fn run(&mut self, query: &str, params: &[Param<'_>]) -> Result<Outcome> {
        run(&self.batch.connection, query, params)
    }

    pub fn run_script(&mut self, script: &str) -> Result<()> {
        Ok(self.batch.connection.execute_batch(script)?)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run("RELEASE turn", &[])?;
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
        if self.unfinished && self.run_script("ROLLBACK TO turn; RELEASE turn").is_err() {
            // Half of a transaction must not commit, so the batch goes with it.
            let _ = self.run_script("ROLLBACK");
        }
        // A full channel means that a flush is already due.
        let _ = self.flush.try_send(());
    }
}
