//! Storage for Sayso's server and guard: connections, migrations, commits and wake-ups.
//!
//! This crate is internal. Its items can change in any release.
//!
//! Queries keep to what SQLite and PostgreSQL share: `$1` parameters, `BIGINT` and `TEXT` columns,
//! `ON CONFLICT` and `RETURNING`. Times are milliseconds since the epoch.

mod batches;
mod clock;
mod engine;
mod error;
mod events;
mod keys;
mod lookups;
mod memory;
mod migrate;
mod moving;
mod once;
mod postgres;
mod prune;
mod pruner;
mod queue;
mod restored;
mod rows;
mod sql;
mod sqlite;
mod value;

use std::path::Path;
use std::sync::Arc;

pub use batches::{Batched, Batches};
pub use clock::Clock;
use engine::Engine;
pub use error::{Error, Result};
pub use events::{Event, Subscription, let_others_notice};
pub use keys::{
    KeyInfo, KeyState, Keyring, MasterKey, Sealer, change_master_key, list_keys,
    past_and_present_keys, rotate_keys, rotate_keys_immediately,
};
pub use memory::Memory;
pub use migrate::Schema;
pub use moving::move_to_postgres;
pub use prune::Expired;
pub use pruner::Pruner;
pub use rows::Rows;
use sayso_protocol::secret;
pub use sql::{Sql, Tx};
pub use value::{FromRow, Json, Row, Skipped, ToValue};

tokio::task_local! {
    static URGENT: ();
}

/// Lets `work` use the space of [`Db::keep_reserve`]. A task that it spawns cannot.
pub async fn urgently<T>(work: impl Future<Output = T>) -> T {
    URGENT.scope((), work).await
}

/// An open database. Clones share its connections.
#[derive(Clone)]
pub struct Db(Arc<Shared>);

struct Shared {
    engine: Engine,
    clock: Clock,
    opened_at: jiff::Timestamp,
    watchers: Arc<events::Watchers>,
    lookups: lookups::Lookups,
}

impl Db {
    /// Opens a PostgreSQL URL or an SQLite file, which is created if need be, and brings `schemas`
    /// up to date.
    pub async fn open(location: &str, schemas: &[&Schema], clock: Clock) -> Result<Self> {
        let watchers = Arc::default();
        let engine = Engine::open(location, &watchers).await?;
        let (opened_at, lookups) = (clock.now(), lookups::Lookups::default());
        let db = Self(Arc::new(Shared { engine, opened_at, clock, watchers, lookups }));
        migrate::run(&db, schemas).await?;
        pruner::recall_latest(&db).await?;
        events::follow(&db).await?;
        events::write_hints(&db);
        Ok(db)
    }

    /// Whether [`Db::open`] takes `location` for a URL, which may hold a password, and not a path.
    pub fn is_postgres_url(location: &str) -> bool {
        location.starts_with("postgres://") || location.starts_with("postgresql://")
    }

    /// Reads a PostgreSQL URL without connecting.
    pub fn check_url(url: &str) -> Result<()> {
        postgres::url::parse(url).map(drop)
    }

    /// The ports at which a PostgreSQL URL gets in with no password, and whether by a Unix socket.
    pub fn open_ways_in(url: &str) -> Option<(Vec<u16>, bool)> {
        let config = postgres::url::parse(url).ok()?.config;
        let is_tcp = |host| matches!(host, &tokio_postgres::config::Host::Tcp(_));
        let ports = if config.get_ports().is_empty() { &[5432] } else { config.get_ports() };
        let is_open = config.get_password().is_none();
        is_open.then(|| (ports.to_vec(), !config.get_hosts().iter().all(is_tcp)))
    }

    /// Call this before [`Db::open`], which would turn a mistyped path into an empty database, where
    /// nothing is spent or ended.
    pub fn check_path(location: &str) -> Result<()> {
        let path = Path::new(location);
        if Self::is_postgres_url(location) {
            Ok(())
        } else if path.try_exists()? {
            sqlite::source::refuse_if_moved(&path.canonicalize()?)
        } else {
            Err(Error::Missing(std::path::absolute(path)?))
        }
    }

    /// Succeeds if the database answers a query.
    pub async fn ping(&self) -> Result<()> {
        self.read().one::<i64>("SELECT last_seq FROM event_counter", &[]).await.map(drop)
    }

    /// Succeeds if a change can be committed. It leaves none.
    pub async fn try_writing(&self) -> Result<()> {
        let (name, now, mut tx) = (secret::id(), self.clock().now(), self.write().await?);
        tx.execute("INSERT INTO used_once (hash, keep_until) VALUES ($1, $2)", &[&name, &now])
            .await?;
        tx.execute("DELETE FROM used_once WHERE hash = $1", &[&name]).await?;
        tx.commit().await
    }

    /// On SQLite, sets disk space aside. When the disk is full, only [`urgently`] can then write.
    pub async fn keep_reserve(&self) {
        if let Engine::Sqlite(engine) = &self.0.engine {
            engine.keep_reserve().await;
        }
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

/// Writes a consistent, durable copy of an SQLite database to a new file that only its owner can
/// read. Writers carry on meanwhile. Nothing is migrated, so any release can back up any other's.
pub fn backup(location: &str, target: &Path) -> Result<()> {
    if Db::is_postgres_url(location) {
        return Err(Error::BackupOfPostgres);
    }
    sqlite::backup::write(&Path::new(location).canonicalize()?, target)
}
