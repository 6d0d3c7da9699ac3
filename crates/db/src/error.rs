pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("SQLite: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("PostgreSQL: {0}")]
    Postgres(String),
    /// A deadlock or a serialization failure. Nothing was changed, and a new attempt may succeed.
    #[error("PostgreSQL: {0}")]
    Conflict(String),
    /// A statement was refused its values or ran out of time, so its transaction did not commit.
    #[error("PostgreSQL: {0}")]
    Undone(String),
    #[error("the PostgreSQL URL cannot be used: {0}")]
    Url(String),
    #[error("too many requests are waiting for the database")]
    Overloaded,
    /// From a commit, this leaves open whether it took effect.
    #[error("the database did not answer in time")]
    Timeout,
    #[error("the transaction cannot go on, as one of its statements failed or was cancelled")]
    Aborted,
    #[error("{} exists already, and a backup overwrites nothing", .0.display())]
    BackupExists(std::path::PathBuf),
    #[error("only SQLite is backed up this way; for PostgreSQL use pg_dump")]
    BackupOfPostgres,
    #[error(
        "there is no database at {}; correct the path, or to begin with an empty database, create \
         an empty file there",
        .0.display()
    )]
    Missing(std::path::PathBuf),
    #[error(r#"it is no SQLite database; if it holds a URL, write database = {{ file = "…" }}"#)]
    NotSqlite,
    #[error("another process has it open; stop `sayso serve` and all else that uses it")]
    InUse,
    #[error(
        "the target has tables, such as {0}; give an empty database, or if they hold nothing that you need, drop and create it again"
    )]
    NotEmpty(String),
    #[error("{0}")]
    Move(String),
    #[error(transparent)]
    OfBatch(std::sync::Arc<Error>),
    #[error(
        "it was moved to PostgreSQL, so point `database` there; to go back to it as it was before \
         the move, delete {}",
        .0.display()
    )]
    Moved(std::path::PathBuf),
    #[error("there are no keys for {0:?}; `sayso key list` shows each purpose")]
    NoSuchKeys(String),
    #[error("{0}")]
    File(#[from] std::io::Error),
    #[error("the commit failed: {0}")]
    Commit(String),
    #[error("a stored value cannot be read: {0}")]
    Corrupt(String),
    #[error(
        "the database was written by a newer release of Sayso (its {schema} tables are at version \
         {found}, and this release knows {known}); run that release or a later one"
    )]
    Newer { schema: &'static str, found: i64, known: usize },
    #[error(
        "the master key must be 32 random bytes in base64; `openssl rand -base64 32` makes one"
    )]
    MalformedMasterKey,
    #[error(
        "the master key is not the one that this database's signing keys were sealed with; every node needs the same one"
    )]
    WrongMasterKey,
    #[error("a signing key cannot be made or sealed")]
    Key,
}
