//! A transaction that spares round trips: what nobody waits for goes with the next statement.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};

use super::lease::{Lease, Statement};
use super::{ANSWER_TIMEOUT, listen, session};
use crate::sql::QueryResult;
use crate::value::{Param, Row, ToValue};
use crate::{Error, Result};

pub(crate) struct Transaction {
    lease: Lease,
    deferred: Vec<Statement<'static>>,
    prefetched: Vec<Prefetched>,
}

struct Prefetched {
    query: &'static str,
    params: Vec<Param<'static>>,
    answer: Answer,
}

enum Answer {
    /// Its place among the deferred statements.
    Awaited(usize),
    Rows(Vec<Row>),
}

impl Transaction {
    pub(super) async fn begin(mut lease: Lease) -> Result<Self> {
        // Sayso's own sessions are read-only by default, so what follows a failed `BEGIN` fails too.
        let mut deferred = Vec::new();
        match lease.is_pooled {
            true => lease.run_script(session::BEGIN_POOLED_WRITE).await?,
            false => deferred.push(Statement::script("BEGIN READ WRITE")),
        }
        Ok(Self { lease, deferred, prefetched: Vec::new() })
    }

    pub fn defer(&mut self, statement: Statement<'static>) {
        self.forget_what_changes(&statement.text);
        self.deferred.push(statement);
    }

    pub fn prefetch(&mut self, query: &'static str, params: Vec<Param<'static>>) {
        let answer = Answer::Awaited(self.deferred.len());
        self.deferred.push(Statement::new(query, &params));
        self.prefetched.push(Prefetched { query, params, answer });
    }

    pub async fn query(&mut self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        let is_same = |it: &&Prefetched| it.query == query && it.params == params;
        if self
            .prefetched
            .iter()
            .find(is_same)
            .is_some_and(|it| matches!(it.answer, Answer::Awaited(_)))
        {
            self.flush().await?;
        }
        match self.prefetched.iter().find(is_same).map(|it| &it.answer) {
            Some(Answer::Rows(rows)) => Ok(QueryResult { rows: rows.clone(), changed: 0 }),
            _ => self.run(Statement::new(query, params)).await,
        }
    }

    pub async fn run(&mut self, statement: Statement<'_>) -> Result<QueryResult> {
        self.forget_what_changes(&statement.text);
        self.send(Some(statement)).await?.pop().ok_or(Error::Aborted)
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.send(None).await.map(drop)
    }

    async fn send(&mut self, last: Option<Statement<'_>>) -> Result<Vec<QueryResult>> {
        let mut statements: Vec<Statement<'_>> = std::mem::take(&mut self.deferred);
        statements.extend(last);
        let mut results = self.lease.run(statements).await?;
        for Prefetched { answer, .. } in &mut self.prefetched {
            if let Answer::Awaited(at) = answer
                && let Some(result) = results.get_mut(*at)
            {
                *answer = Answer::Rows(std::mem::take(&mut result.rows));
            }
        }
        Ok(results)
    }

    /// Any statement but a plain query, insert or update may change anything, or wait for a lock.
    fn forget_what_changes(&mut self, statement: &str) {
        let mut words = statement.split_ascii_whitespace();
        let table = match [words.next(), words.next(), words.next()] {
            [Some("SELECT"), ..] if !statement.contains("FOR ") && !statement.contains("lock") => {
                return;
            }
            [Some("INSERT"), _, Some(table)] | [Some("UPDATE"), Some(table), _] => table,
            _ => "",
        };
        self.prefetched.retain(|it| !it.query.contains(table));
    }

    /// Gives each further statement of this transaction up to `time`.
    pub async fn allow(&mut self, time: Duration) -> Result<()> {
        let limit = format!("SET LOCAL statement_timeout = {}", time.as_millis());
        self.run(Statement::script(&limit)).await?;
        self.run(Statement::script(session::ANY_PLAN)).await?;
        self.lease.patience = time + ANSWER_TIMEOUT;
        Ok(())
    }

    pub fn lock(&mut self, name: &str, is_shared: bool) -> Result<()> {
        let key = lock_key(name);
        let query = match is_shared {
            true => "SELECT 1 FROM pg_advisory_xact_lock_shared($1)",
            false => "SELECT 1 FROM pg_advisory_xact_lock($1)",
        };
        self.defer(Statement::new(query, &[key.to_param()?]));
        Ok(())
    }

    /// After a deferred statement has failed, PostgreSQL takes the `COMMIT` for a rollback.
    pub async fn commit(mut self, has_events: bool) -> Result<()> {
        let script = if has_events { listen::NOTIFY_AND_COMMIT } else { "COMMIT" };
        self.run(Statement::script(script)).await?;
        self.lease.give_back();
        Ok(())
    }
}

pub(super) fn lock_key(name: &str) -> i64 {
    let hash = digest(&SHA256, name.as_bytes());
    i64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
}
