//! Running queries, inside a transaction or outside one.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;

use crate::engine::Transaction;
use crate::events::{self, Event};
use crate::value::{FromRow, Row, ToValue};
use crate::{Db, Error, Result, Rows};

type Params<'a> = &'a [&'a dyn ToValue];

/// Somewhere to run queries. A function that takes one works inside a transaction too.
pub struct Sql {
    db: Db,
    transaction: Option<Transaction>,
    /// PostgreSQL answers `COMMIT` after a failed statement by rolling back, with no error.
    is_aborted: bool,
}

/// What one statement gave back.
pub(crate) struct QueryResult {
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl Sql {
    pub(crate) fn reading(db: Db) -> Self {
        Self { db, transaction: None, is_aborted: false }
    }

    pub fn now(&self) -> Timestamp {
        self.db.clock().now()
    }

    /// See [`Clock::latest`](crate::Clock::latest).
    pub fn latest(&self) -> Timestamp {
        self.db.clock().latest()
    }

    pub async fn all<T: FromRow>(&mut self, query: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.run(query, params).await?.rows.iter_mut().map(Row::take).collect()
    }

    pub async fn optional<T: FromRow>(
        &mut self,
        query: &str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        self.run(query, params).await?.rows.first_mut().map(Row::take).transpose()
    }

    pub async fn one<T: FromRow>(&mut self, query: &str, params: Params<'_>) -> Result<T> {
        self.optional(query, params).await?.ok_or_else(|| Error::Corrupt("a row is missing".into()))
    }

    async fn run(&mut self, query: &str, params: Params<'_>) -> Result<QueryResult> {
        let params: Vec<_> = params.iter().map(|param| param.to_param()).collect::<Result<_>>()?;
        if self.transaction.is_none() {
            return self.db.0.engine.read(query, &params).await;
        }
        let outcome = self.start_statement()?.run(query, &params).await;
        self.end_statement(outcome)
    }

    /// The transaction counts as aborted until the statement is seen to succeed.
    fn start_statement(&mut self) -> Result<&mut Transaction> {
        let was_aborted = std::mem::replace(&mut self.is_aborted, true);
        self.transaction.as_mut().filter(|_| !was_aborted).ok_or(Error::Aborted)
    }

    fn end_statement<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.is_aborted = outcome.is_err();
        outcome
    }
}

/// A transaction. Dropping it undoes it, and it cannot go on after a statement has failed.
pub struct Tx {
    sql: Sql,
    events: Vec<Event>,
}

impl Tx {
    pub(crate) fn new(db: Db, transaction: Transaction) -> Self {
        Self {
            sql: Sql { db, transaction: Some(transaction), is_aborted: false },
            events: Vec::new(),
        }
    }

    /// Runs a statement and says how many rows it changed, which decides every once-only rule.
    pub async fn execute(&mut self, statement: &str, params: Params<'_>) -> Result<u64> {
        Ok(self.sql.run(statement, params).await?.changed)
    }

    /// Runs a statement for each of `rows`, in their order, and on PostgreSQL in one round trip. No two
    /// may change the same row. Write it as for one: with `VALUES`, or with a mark where a table of the
    /// parameters could stand, `{from rows}` or after another table `{and rows}`.
    /// `{unless locked}` makes a `SELECT` lock
    /// its rows, and skip those that others have locked.
    pub async fn for_each<T: FromRow>(&mut self, statement: &str, rows: &Rows) -> Result<Vec<T>> {
        let outcome = self.start_statement()?.for_each(statement, &rows.0).await;
        self.end_statement(outcome)?.rows.iter_mut().map(Row::take).collect()
    }

    /// As [`for_each`](Self::for_each), and says how many rows changed in all.
    pub async fn execute_each(&mut self, statement: &str, rows: &Rows) -> Result<u64> {
        let outcome = self.start_statement()?.for_each(statement, &rows.0).await;
        Ok(self.end_statement(outcome)?.changed)
    }

    pub(crate) async fn execute_script(&mut self, script: &str) -> Result<()> {
        let outcome = self.start_statement()?.run_script(script).await;
        self.end_statement(outcome)
    }

    /// Waits for other transactions that lock `name`, for a rule that spans rows, such as a count.
    pub async fn lock(&mut self, name: &str) -> Result<()> {
        let outcome = self.start_statement()?.lock(name).await;
        self.end_statement(outcome)
    }

    /// Waits for, and keeps out, only those who [`lock`](Self::lock) `name`.
    pub async fn lock_shared(&mut self, name: &str) -> Result<()> {
        let outcome = self.start_statement()?.lock_shared(name).await;
        self.end_statement(outcome)
    }

    /// Tells every process about a change, if and when this transaction commits.
    pub fn announce(&mut self, event: Event) {
        if !self.events.last().is_some_and(|last| event.repeats(last)) {
            self.events.push(event);
        }
    }

    /// Returns once the transaction is durable.
    pub async fn commit(mut self) -> Result<()> {
        // Numbered last, so that the counter is locked briefly and after every other row.
        let announced = std::mem::take(&mut self.events);
        events::record(&mut self, &announced).await?;
        let transaction = self.sql.transaction.take().filter(|_| !self.is_aborted);
        transaction.ok_or(Error::Aborted)?.commit(!announced.is_empty()).await?;
        if !announced.is_empty() {
            self.sql.db.0.watchers.look_now();
        }
        Ok(())
    }
}

impl Deref for Tx {
    type Target = Sql;

    fn deref(&self) -> &Sql {
        &self.sql
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Sql {
        &mut self.sql
    }
}
