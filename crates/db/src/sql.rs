//! Running queries, inside a transaction or outside one.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;

use crate::engine::{Transaction, owned};
use crate::events::{self, Event};
use crate::value::{FromRow, Param, Row, ToValue};
use crate::{Db, Error, Result, Rows};

type Params<'a> = &'a [&'a dyn ToValue];

pub(crate) fn bound<'a>(params: Params<'a>) -> Result<Vec<Param<'a>>> {
    let mut bound = Vec::with_capacity(params.len());
    for param in params {
        bound.push(param.to_param()?);
    }
    Ok(bound)
}

/// Somewhere to run queries. A function that takes one works inside a transaction too.
pub struct Sql {
    db: Db,
    transaction: Option<Transaction>,
    /// PostgreSQL answers `COMMIT` after a failed statement by rolling back, with no error.
    is_aborted: bool,
}

/// What one statement gave back.
#[derive(Default)]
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

    /// As [`optional`](Self::optional), for a query that many requests make at once. Those outside a
    /// transaction share a read.
    pub async fn look_up<T: FromRow>(
        &mut self,
        query: &'static str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        let mut rows = match self.transaction {
            Some(_) => self.run(query, params).await?.rows,
            None => self.db.look_up(query, owned(bound(params)?)).await?,
        };
        rows.first_mut().map(Row::take).transpose()
    }

    async fn run(&mut self, query: &str, params: Params<'_>) -> Result<QueryResult> {
        let params = bound(params)?;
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
///
/// On SQLite it sees changes that are still on their way to the disk. So before a reply says that
/// something was already done, commit, even with nothing changed.
///
/// On PostgreSQL, what is *deferred* is sent with the next statement or the commit, and fails that.
/// The order stays as it was written.
pub struct Tx {
    sql: Sql,
    events: Vec<Event>,
    hints: Vec<Event>,
}

impl Tx {
    pub(crate) fn new(db: Db, transaction: Transaction) -> Self {
        Self {
            sql: Sql { db, transaction: Some(transaction), is_aborted: false },
            events: Vec::new(),
            hints: Vec::new(),
        }
    }

    /// Runs a statement and says how many rows it changed, which decides every once-only rule.
    pub async fn execute(&mut self, statement: &str, params: Params<'_>) -> Result<u64> {
        Ok(self.sql.run(statement, params).await?.changed)
    }

    /// As [`execute`](Self::execute), but deferred.
    pub fn defer(&mut self, statement: &'static str, params: Params<'_>) -> Result<()> {
        let params = bound(params)?;
        let outcome = self.start_statement()?.defer(statement, &params);
        self.end_statement(outcome)
    }

    /// Defers a query, and gives its rows to the same query later, until this transaction changes a
    /// table that it names or takes a lock.
    pub fn prefetch(&mut self, query: &'static str, params: Params<'_>) -> Result<()> {
        let params = bound(params)?;
        self.start_statement()?.prefetch(query, params);
        self.end_statement(Ok(()))
    }

    /// Waits for all that was deferred.
    pub async fn flush(&mut self) -> Result<()> {
        let outcome = self.start_statement()?.flush().await;
        self.end_statement(outcome)
    }

    /// Runs a statement for each of `rows`, in their order, and on PostgreSQL in one round trip. No two
    /// may change the same row. Write it as for one: with `VALUES`, or with a mark where a table of the
    /// parameters could stand, `{from rows}` or after another table `{and rows}`. `{unless locked}`
    /// makes a `SELECT` lock its rows, and skip those that others have locked.
    pub async fn for_each<T: FromRow>(&mut self, statement: &str, rows: &Rows) -> Result<Vec<T>> {
        let outcome = self.start_statement()?.for_each(statement, &rows.0).await;
        self.end_statement(outcome)?.rows.iter_mut().map(Row::take).collect()
    }

    /// As [`for_each`](Self::for_each), but deferred.
    pub fn defer_each(&mut self, statement: &str, rows: &Rows) -> Result<()> {
        let outcome = self.start_statement()?.defer_each(statement, &rows.0);
        self.end_statement(outcome)
    }

    pub(crate) async fn execute_script(&mut self, script: &str) -> Result<()> {
        let outcome = self.start_statement()?.run_script(script).await;
        self.end_statement(outcome)
    }

    /// Waits for other transactions that lock `name`, for a rule that spans rows, such as a count.
    pub async fn lock(&mut self, name: &str) -> Result<()> {
        self.defer_lock(name, false)?;
        self.flush().await
    }

    /// A shared lock waits for, and keeps out, only those that are not shared.
    pub fn defer_lock(&mut self, name: &str, is_shared: bool) -> Result<()> {
        let outcome = self.start_statement()?.lock(name, is_shared);
        self.end_statement(outcome)
    }

    /// Locks the rows that a query finds, as an update would.
    pub fn defer_row_lock(&mut self, query: &str, params: Params<'_>) -> Result<()> {
        let params = bound(params)?;
        self.start_statement()?.lock_rows(query, &params);
        self.end_statement(Ok(()))
    }

    /// Tells every process about a change, if and when this transaction commits.
    pub fn announce(&mut self, event: Event) {
        if !self.events.last().is_some_and(|last| event.repeats(last)) {
            self.events.push(event);
        }
    }

    /// As [`announce`](Self::announce), for waiters who also look again by themselves. While hints
    /// come thick they are written together, a moment after their commits, and a stop or a failure can lose them.
    pub fn hint(&mut self, event: Event) {
        if !self.hints.iter().any(|it| event.repeats(it)) {
            self.hints.push(event);
        }
    }

    /// Returns once the transaction is durable.
    pub async fn commit(mut self) -> Result<()> {
        let (db, mut events) = (self.sql.db.clone(), std::mem::take(&mut self.events));
        if !self.hints.is_empty() && (!events.is_empty() || db.0.watchers.may_hint_now()) {
            events.append(&mut self.hints);
        }
        // Numbered last, so that the counter is locked briefly and after every other row.
        events::record(&mut self, &events)?;
        let transaction = self.sql.transaction.take().filter(|_| !self.is_aborted);
        transaction.ok_or(Error::Aborted)?.commit(!events.is_empty()).await?;
        db.0.watchers.hint_later(self.hints);
        if !events.is_empty() {
            db.0.watchers.look_now();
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
