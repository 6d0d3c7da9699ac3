//! Storage for Sayso's server and guard: connections, migrations, commits and wake-ups.
//!
//! This crate is internal. Its items can change in any release.
//!
//! Queries keep to what SQLite and PostgreSQL share: `$1` parameters, `BIGINT` and `TEXT` columns,
//! `ON CONFLICT` and `RETURNING`. Times are milliseconds since the epoch.

mod clock;
mod error;
mod events;
mod keys;
mod migrate;
mod once;
mod sql;
mod sqlite;
mod value;

use std::path::Path;
use std::sync::Arc;

pub use clock::Clock;
pub use error::{Error, Result};
pub use events::{Event, Subscription};
pub use keys::{Keyring, MasterKey};
pub use migrate::Schema;
pub use sql::{Sql, Tx};
pub use value::{FromRow, Json, Row};

/// An open database. Clones share its connections.
#[derive(Clone)]
pub struct Db(Arc<Shared>);

struct Shared {
    engine: sqlite::Sqlite,
    clock: Clock,
    watchers: Arc<events::Watchers>,
}

impl Db {
    /// Opens the database, creating it if need be, and brings `schemas` up to date.
    pub async fn open(location: &str, schemas: &[&Schema], clock: Clock) -> Result<Self> {
        let engine = sqlite::Sqlite::open(Path::new(location))?;
        let db = Self(Arc::new(Shared { engine, clock, watchers: Arc::default() }));
        migrate::run(&db, schemas).await?;
        events::follow(&db).await?;
        Ok(db)
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// For queries that each see what has been committed, and change nothing.
    pub fn read(&self) -> Sql {
        Sql::reading(self.clone())
    }

    /// Starts a transaction. Do no other I/O while holding it: on SQLite every writer waits for it.
    pub async fn write(&self) -> Result<Tx> {
        Ok(Tx::new(self.clone(), self.0.engine.begin().await?))
    }
}
