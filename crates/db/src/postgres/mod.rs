//! The engine for several nodes.

mod certificate;
mod lease;
mod listen;
pub(crate) mod load;
mod session;
mod tls;
mod transaction;
pub(crate) mod url;
mod value;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use lease::Lease;
pub(crate) use lease::Statement;
use session::Sessions;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::error::SqlState;
use tokio_util::task::AbortOnDropHandle;
pub(crate) use transaction::Transaction;

use crate::events::Watchers;
use crate::queue::Queue;
use crate::sql::QueryResult;
use crate::value::{Param, Row};
use crate::{Error, Result, rows};

/// A little over `statement_timeout`, so that it only runs out when the server cannot be heard.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Postgres {
    pool: Pool,
    sessions: Arc<Sessions>,
    /// Fewer than the pool holds, so that writers waiting for a lock cannot shut out readers.
    writers: Arc<Semaphore>,
    read_queue: Queue,
    write_queue: Queue,
    _listener: AbortOnDropHandle<()>,
}

impl Postgres {
    pub fn open(url: &str, watchers: Arc<Watchers>) -> Result<Self> {
        let url::Settings { config, tls, pool_size, is_pooled } = url::parse(url)?;
        let sessions = Arc::new(Sessions::new(&config, is_pooled));
        let for_hook = Arc::clone(&sessions);
        let set_up = Hook::async_fn(move |client, _| {
            let sessions = Arc::clone(&for_hook);
            Box::pin(async move { sessions.set_up(client).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(pool_size)
            .post_create(set_up)
            .build()
            .map_err(|error| Error::Postgres(error.to_string()))?;
        let listening = listen::run(config, tls, Arc::clone(&sessions), watchers);
        Ok(Self {
            pool,
            sessions,
            writers: Arc::new(Semaphore::new(pool_size - pool_size.div_ceil(4))),
            read_queue: Queue::default(),
            write_queue: Queue::default(),
            _listener: AbortOnDropHandle::new(tokio::spawn(listening)),
        })
    }

    pub async fn read(&self, query: Statement<'_>) -> Result<QueryResult> {
        let mut lease = self.read_queue.wait_for(self.lease(None)).await?;
        let mut statements = vec![query];
        if lease.is_pooled {
            lease.run_script(session::BEGIN_POOLED_READ).await?;
            statements.push(Statement::script("COMMIT"));
        }
        let outcome = lease.run(statements).await?.into_iter().next();
        lease.give_back();
        outcome.ok_or(Error::Aborted)
    }

    /// The rows that each of `keys` finds.
    pub async fn read_each(&self, query: &str, keys: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        let width = match keys {
            [only] => return Ok(vec![self.read(Statement::new(query, only)).await?.rows]),
            _ => keys.first().map_or(0, Vec::len),
        };
        let statement = Statement::on_arrays(rows::for_lookups(query, width), keys);
        let mut found = vec![Vec::new(); keys.len()];
        for mut row in self.read(statement).await?.rows {
            let place = usize::try_from(row.take::<i64>()? - 1).ok();
            place.and_then(|it| found.get_mut(it)).ok_or(Error::Aborted)?.push(row);
        }
        Ok(found)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let turn = async {
            let permit = Arc::clone(&self.writers).acquire_owned().await.ok();
            self.lease(permit).await
        };
        Transaction::begin(self.write_queue.wait_for(turn).await?).await
    }

    async fn lease(&self, writer: Option<OwnedSemaphorePermit>) -> Result<Lease> {
        // First, since a new connection may show that there is a pooler.
        let client = self.pool.get().await?;
        Ok(Lease::new(client, writer, self.sessions.are_pooled()))
    }

    /// One connection, for work that a lease's time limits would cut short.
    pub async fn into_client(self) -> Result<Object> {
        self.write_queue.wait_for(async { Ok(self.pool.get().await?) }).await
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE) => {
                Self::Conflict(describe(&error))
            }
            // Data exceptions, broken constraints, limits and `statement_timeout`.
            Some(state)
                if ["22", "23", "54", "57014"].iter().any(|it| state.code().starts_with(it)) =>
            {
                Self::Undone(describe(&error))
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

fn is_untrusted(cause: &(dyn std::error::Error + 'static)) -> bool {
    let inner = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    matches!(inner.and_then(|it| it.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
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
        (None, Some(cause)) if is_untrusted(cause) => format!(
            "{error}: {cause}; give the server's certificate, or the one that signed it, as \
             sslrootcert, and if it is for another host name, add sslmode=verify-ca"
        ),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
