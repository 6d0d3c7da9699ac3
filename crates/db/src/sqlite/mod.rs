//! The embedded engine.
//!
//! Statements run on the caller's thread: they are indexed lookups in the page cache, cheaper than
//! a hop to another thread. Whatever can wait, for the disk or another process, runs elsewhere.

pub(crate) mod backup;
mod reserve;
pub(crate) mod source;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use reserve::Reserve;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, StatementStatus};
pub(crate) use writer::Transaction;

use crate::queue::Queue;
use crate::sql::QueryResult;
use crate::value::{Param, Row, Value};
use crate::{Error, Result};

/// How long to wait for another process, such as the command line, to finish writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Sqlite {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    writer: writer::Writer,
    queue: Queue,
}

impl Sqlite {
    pub async fn open(path: PathBuf) -> Result<Self> {
        let (connection, path) = off_thread(move || {
            create_private(&path)?;
            // Readers connect later, perhaps after the working directory has changed.
            let path = path.canonicalize()?;
            // Opening takes some space too.
            Reserve::beside(&path).release();
            let connection = connect_writer(&path)?;
            source::refuse_if_moved(&path)?;
            Ok((connection, path))
        })
        .await?;
        let writer = writer::Writer::new(connection, Reserve::beside(&path));
        Ok(Self { path, idle_readers: Mutex::default(), writer, queue: Queue::default() })
    }

    pub fn read(&self, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
        self.with_reader(|reader| run(reader, query, params))
    }

    /// In one transaction, since each takes a lock on a file.
    pub fn read_each(&self, query: &str, keys: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        self.with_reader(|reader| {
            run(reader, "BEGIN", &[])?;
            let found = keys.iter().map(|it| Ok(run(reader, query, it)?.rows)).collect();
            run(reader, "COMMIT", &[]).and(found)
        })
    }

    fn with_reader<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = || self.idle_readers.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let reader = spare.map_or_else(|| self.new_reader(), Ok)?;
        let outcome = read(&reader);
        // One that is still in a transaction would see nothing new.
        idle().extend(Some(reader).filter(Connection::is_autocommit));
        outcome
    }

    pub async fn begin(&self) -> Result<Transaction> {
        self.queue.wait_for(self.writer.begin()).await
    }

    pub async fn keep_reserve(&self) {
        self.writer.keep_reserve().await;
    }

    /// Outwaits another process's migration.
    pub async fn begin_within(&self, patience: Duration) -> Result<Transaction> {
        let started = Instant::now();
        loop {
            match self.writer.begin().await {
                Err(Error::Sqlite(error)) if is_busy(&error) && started.elapsed() < patience => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    fn new_reader(&self) -> Result<Connection> {
        let reader = connect(&self.path)?;
        reader.pragma_update(None, "query_only", true)?;
        Ok(reader)
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}

fn connect_writer(path: &Path) -> Result<Connection> {
    let (connection, started) = (connect(path)?, Instant::now());
    // The journal of a savepoint would spill into a file. A page that many commits change is copied
    // once for each checkpoint, so those come every 16 MiB. The log grows during a long read, such
    // as a backup, and would keep that size. The last read takes the shared lock that keeps a move
    // out.
    let set_up = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
                  PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;
                  PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -65536;
                  PRAGMA schema_version";
    loop {
        // When two switch a new file to WAL together, SQLite fails one without waiting.
        match connection.execute_batch(set_up) {
            Err(error) if is_busy(&error) && started.elapsed() < BUSY_TIMEOUT => {
                std::thread::sleep(RETRY_PAUSE);
            }
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
                return Err(Error::NotSqlite);
            }
            outcome => return Ok(outcome.map(|()| connection)?),
        }
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// SQLite gives its side files the mode of the main one.
fn create_private(path: &Path) -> std::io::Result<()> {
    // No other thread may lock the new file before it is closed here.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // An existing file is not opened: closing it would drop this process's locks on it.
    match options.write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        // Made with `touch`, it would be open to all.
        #[cfg(unix)]
        Err(_) if path.metadata()?.len() == 0 => {
            std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        }
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> Result<Connection> {
    // Unlike the default flags, these make no file.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise a statement that a partial index might serve is planned anew each time it runs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // On macOS a plain fsync stops at the drive's cache. Any connection may run a checkpoint.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

fn run(connection: &Connection, query: &str, params: &[Param<'_>]) -> Result<QueryResult> {
    run_each(connection, query, [params])
}

fn run_each<'a>(
    connection: &Connection,
    query: &str,
    all: impl IntoIterator<Item = &'a [Param<'a>]>,
) -> Result<QueryResult> {
    let mut statement = connection.prepare_cached(query)?;

    // To SQLite `$2` is a name, and its position is where it first appears.
    let index = |position| {
        statement.parameter_name(position)?.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
    };
    let indexes = Vec::from_iter((1..=statement.parameter_count()).map(index));
    let (width, mut result) = (statement.column_count(), QueryResult::default());
    for params in all {
        for (position, index) in (1..).zip(&indexes) {
            let param = index.and_then(|it| params.get(it));
            match &param
                .ok_or(rusqlite::Error::InvalidParameterCount(params.len(), position))?
                .value
            {
                Value::Null => statement.raw_bind_parameter(position, rusqlite::types::Null),
                Value::Integer(number) => statement.raw_bind_parameter(position, number),
                Value::Text(text) => statement.raw_bind_parameter(position, text.as_ref()),
            }?;
        }
        let mut found = statement.raw_query();
        while let Some(row) = found.next()? {
            let mut columns = Vec::with_capacity(width);
            for index in 0..width {
                columns.push(column(row.get_ref(index)?)?);
            }
            result.rows.push(Row::new(columns));
        }
        result.changed += connection.changes();
    }
    if let steps @ 1.. = statement.reset_status(StatementStatus::FullscanStep) {
        tracing::trace!(steps, query, "SQLite scanned a table");
    }
    Ok(result)
}

fn column(value: ValueRef<'_>) -> Result<Value<'static>> {
    match value {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(number) => Ok(Value::Integer(number)),
        other => match other.as_str() {
            Ok(text) => Ok(Value::Text(text.to_owned().into())),
            Err(error) => Err(Error::Corrupt(error.to_string())),
        },
    }
}
