//! What differs between the two databases.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::events::Watchers;
use crate::postgres::{self, Postgres};
use crate::sql::QueryResult;
use crate::sqlite::{self, Sqlite};
use crate::value::Param;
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
            Self::Postgres(engine) => Box::pin(engine.read(query, params)).await,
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
            Self::Postgres(transaction) => Box::pin(transaction.run(query, params)).await,
        }
    }

    pub async fn for_each(
        &mut self,
        statement: &str,
        all: &[Vec<Param<'_>>],
    ) -> Result<QueryResult> {
        if let (Self::Postgres(transaction), [first, _, ..]) = (&mut *self, all) {
            let statement = rows::for_arrays(statement, first.len());
            return Box::pin(transaction.run_on_arrays(&statement, all)).await;
        }
        let (statement, mut found) = (
            rows::for_one(statement, matches!(self, Self::Postgres(_))),
            QueryResult { rows: Vec::new(), changed: 0 },
        );
        for params in all {
            let QueryResult { rows, changed } = self.run(&statement, params).await?;
            found.rows.extend(rows);
            found.changed += changed;
        }
        Ok(found)
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.run_script(script),
            Self::Postgres(transaction) => transaction.run_script(script).await,
        }
    }

    pub async fn lock(&mut self, name: &str) -> Result<()> {
        match self {
            // SQLite has one writer at a time.
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(transaction) => Box::pin(transaction.lock(name)).await,
        }
    }

    pub async fn lock_shared(&mut self, name: &str) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(transaction) => Box::pin(transaction.lock_shared(name)).await,
        }
    }

    pub async fn commit(self, has_events: bool) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => Box::pin(transaction.commit(has_events)).await,
        }
    }
}
