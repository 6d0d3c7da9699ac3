//! The engine for several nodes.

mod lease;
mod listen;
pub(crate) mod load;
mod tls;
pub(crate) mod url;
mod value;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use lease::Lease;
use tokio::sync::Semaphore;
use tokio_postgres::error::SqlState;
use tokio_util::task::AbortOnDropHandle;

use crate::events::Watchers;
use crate::queue::Queue;
use crate::sql::QueryResult;
use crate::value::{Param, ToValue};
use crate::{Error, Result};

/// A little over `statement_timeout`, so that it only runs out when the server cannot be heard.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

/// The idle timeout frees the locks of a node that is cut off. A commit waits for the disk and for
/// any synchronous standby, also if the server's setting is lowered later. Other encodings lack
/// characters that people write. A server's own `lock_timeout` would end the wait for a migration.
const SESSION: &str = "
    SET statement_timeout = '3s';
    SET lock_timeout = 0;
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET default_transaction_read_only = on;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    DO $$ BEGIN
        IF getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII') THEN
            RAISE 'the encoding is %; make a database with UTF8', getdatabaseencoding();
        END IF;
    END $$";

pub(crate) struct Postgres {
    pool: Pool,
    /// Fewer than the pool holds, so that writers waiting for a lock cannot shut out readers.
    writers: Arc<Semaphore>,
    read_queue: Queue,
    write_queue: Queue,
    _listener: AbortOnDropHandle<()>,
}

impl Postgres {
    pub fn open(url: &str, watchers: Arc<Watchers>) -> Result<Self> {
        let url::Settings { config, tls, pool_size } = url::parse(url)?;
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(pool_size)
            .post_create(set_up)
            .build()
            .map_err(|error| Error::Postgres(error.to_string()))?;
        Ok(Self {
            pool,
            writers: Arc::new(Semaphore::new(pool_size - pool_size.div_ceil(4))),
            read_queue: Queue::default(),
            write_queue: Queue::default(),
            _listener: AbortOnDropHandle::new(tokio::spawn(listen::run(config, tls, watchers))),
        })
    }

    pub async fn read(&self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        let turn = async { Ok(Lease::new(self.pool.get().await?, None)) };
        let mut lease = self.read_queue.wait_for(turn).await?;
        let outcome = lease.run(query, params).await?;
        lease.give_back();
        Ok(outcome)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let turn = async {
            let permit = Arc::clone(&self.writers).acquire_owned().await.ok();
            Ok(Lease::new(self.pool.get().await?, permit))
        };
        let mut lease = self.write_queue.wait_for(turn).await?;
        lease.run_script("BEGIN READ WRITE").await?;
        Ok(Transaction(lease))
    }

    /// One connection, for work that a lease's time limits would cut short.
    pub async fn into_client(self) -> Result<Object> {
        self.write_queue.wait_for(async { Ok(self.pool.get().await?) }).await
    }
}

pub(crate) struct Transaction(Lease);

impl Transaction {
    pub async fn run(&mut self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        self.0.run(query, params).await
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        self.0.run_script(script).await
    }

    /// Gives each further statement of this transaction up to `time`.
    pub async fn allow(&mut self, time: Duration) -> Result<()> {
        self.run_script(&format!("SET LOCAL statement_timeout = {}", time.as_millis())).await?;
        self.0.patience = time + ANSWER_TIMEOUT;
        Ok(())
    }

    pub async fn lock(&mut self, name: &str) -> Result<()> {
        let key = lock_key(name);
        self.run("SELECT 1 FROM pg_advisory_xact_lock($1)", &[key.to_param()?]).await.map(drop)
    }

    pub async fn lock_shared(&mut self, name: &str) -> Result<()> {
        let (query, key) = ("SELECT 1 FROM pg_advisory_xact_lock_shared($1)", lock_key(name));
        self.run(query, &[key.to_param()?]).await.map(drop)
    }

    pub async fn commit(mut self, has_events: bool) -> Result<()> {
        self.run_script(if has_events { listen::NOTIFY_AND_COMMIT } else { "COMMIT" }).await?;
        self.0.give_back();
        Ok(())
    }
}

fn lock_key(name: &str) -> i64 {
    let hash = digest(&SHA256, name.as_bytes());
    i64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE) => {
                Self::Conflict(describe(&error))
            }
            _ => Self::Postgres(describe(&error)),
        }
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(cause) | PoolError::PostCreateHook(HookError::Backend(cause)) => {
                cause.into()
            }
            other => Self::Postgres(other.to_string()),
        }
    }
}

fn is_refused(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause
        .downcast_ref::<io::Error>()
        .is_some_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        // Without the detail, which quotes the values in a row.
        (Some(refusal), _) => {
            let is_forbidden = *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE;
            let fix = if is_forbidden { "; Sayso's user must own the database" } else { "" };
            format!("{} ({}){fix}", refusal.message(), refusal.code().code())
        }
        (None, Some(cause)) if is_refused(cause) => {
            format!(
                "{error}: {cause}; check the URL's host and port, and that PostgreSQL is running"
            )
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
