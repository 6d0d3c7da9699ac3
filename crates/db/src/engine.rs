//! What differs between the two databases.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::events::Watchers;
use crate::postgres::{self, Postgres, Statement};
use crate::sql::QueryResult;
use crate::sqlite::{self, Sqlite};
use crate::value::{Param, Row};
use crate::{Db, Result, rows};

/// How long a migration may take, or wait for another process's.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) enum Engine {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Engine {
    pub async fn open(location: &str, watchers: &Arc<Watchers>) -> Result<Self> {
        if Db::is_postgres_url(location) {
            Postgres::open(location, Arc::clone(watchers)).map(Self::Postgres)
        } else {
            Sqlite::open(PathBuf::from(location)).await.map(Self::Sqlite)
        }
    }

    pub async fn read(&self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        match self {
            Self::Sqlite(engine) => engine.read(query, params),
            // Boxed here and below, or the driver's futures would swell those of every caller.
            Self::Postgres(engine) => Box::pin(engine.read(Statement::new(query, params))).await,
        }
    }

    pub async fn read_each(&self, query: &str, keys: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        match self {
            Self::Sqlite(engine) => engine.read_each(query, keys),
            Self::Postgres(engine) => Box::pin(engine.read_each(query, keys)).await,
        }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        match self {
            Self::Sqlite(engine) => engine.begin().await.map(Transaction::Sqlite),
            Self::Postgres(engine) => {
                Ok(Transaction::Postgres(Box::pin(engine.begin()).await?.into()))
            }
        }
    }

    pub async fn begin_migration(&self) -> Result<Transaction> {
        match self {
            Self::Sqlite(engine) => {
                engine.begin_within(MIGRATION_TIMEOUT).await.map(Transaction::Sqlite)
            }
            Self::Postgres(engine) => {
                let mut transaction = Box::pin(engine.begin()).await?;
                transaction.allow(MIGRATION_TIMEOUT).await?;
                Ok(Transaction::Postgres(transaction.into()))
            }
        }
    }
}

pub(crate) enum Transaction {
    Sqlite(sqlite::Transaction),
    Postgres(Box<postgres::Transaction>),
}

impl Transaction {
    pub async fn run(&mut self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        match self {
            Self::Sqlite(transaction) => transaction.run(query, params),
            Self::Postgres(transaction) => Box::pin(transaction.query(query, params)).await,
        }
    }

    pub fn defer(&mut self, statement: &'static str, params: &[Param<'_>]) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => drop(transaction.run(statement, params)?),
            Self::Postgres(transaction) => transaction.defer(Statement::new(statement, params)),
        }
        Ok(())
    }

    pub fn prefetch(&mut self, query: &'static str, params: Vec<Param<'_>>) {
        if let Self::Postgres(transaction) = self {
            transaction.prefetch(query, owned(params));
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(transaction) => Box::pin(transaction.flush()).await,
        }
    }

    pub async fn for_each(
        &mut self,
        statement: &str,
        all: &[Vec<Param<'_>>],
    ) -> Result<QueryResult> {
        match self {
            Self::Sqlite(transaction) => {
                transaction.for_each(&rows::for_one(statement, false), all)
            }
            Self::Postgres(transaction) => match for_all(statement, all) {
                Some(statement) => Box::pin(transaction.run(statement)).await,
                None => Ok(QueryResult::default()),
            },
        }
    }

    pub fn defer_each(&mut self, statement: &str, all: &[Vec<Param<'_>>]) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => {
                drop(transaction.for_each(&rows::for_one(statement, false), all)?)
            }
            Self::Postgres(transaction) => {
                for_all(statement, all).into_iter().for_each(|it| transaction.defer(it))
            }
        }
        Ok(())
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.run_script(script),
            Self::Postgres(transaction) => {
                transaction.run(Statement::script(script)).await.map(drop)
            }
        }
    }

    pub fn lock(&mut self, name: &str, is_shared: bool) -> Result<()> {
        match self {
            // SQLite has one writer at a time.
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(transaction) => transaction.lock(name, is_shared),
        }
    }

    pub fn lock_rows(&mut self, query: &str, params: &[Param<'_>]) {
        if let Self::Postgres(transaction) = self {
            transaction.defer(Statement::new(format!("{query} FOR NO KEY UPDATE"), params));
        }
    }

    pub async fn commit(self, has_events: bool) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => Box::pin(transaction.commit(has_events)).await,
        }
    }
}

pub(crate) fn owned(params: Vec<Param<'_>>) -> Vec<Param<'static>> {
    params.into_iter().map(Param::into_owned).collect()
}

/// For PostgreSQL. `None` if there are no rows.
fn for_all(statement: &str, all: &[Vec<Param<'_>>]) -> Option<Statement<'static>> {
    Some(match all {
        [only] => Statement::new(rows::for_one(statement, true), only),
        _ => Statement::on_arrays(rows::for_arrays(statement, all.first()?.len()), all),
    })
}
