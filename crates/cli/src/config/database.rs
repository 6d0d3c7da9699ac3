//! Where the database is.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sayso_db::{Clock, Db};
use sayso_gateway::Secret;
use toml::{Spanned, Value};

use super::File;
use super::source::Source;

pub enum Database {
    Sqlite(PathBuf),
    /// A URL, which may hold a password.
    Postgres(String),
}

impl Database {
    /// Reads no other secret, so that managing people and clients needs none of them.
    pub fn named_in(config: &Path) -> Result<Self> {
        let source = Source::read(config)?;
        Self::locate(&source, &source.parse::<File>()?.database)
    }

    pub(super) fn locate(source: &Source, setting: &Spanned<Value>) -> Result<Self> {
        let location = match setting.get_ref() {
            Value::String(text) => text.clone(),
            other => Secret::try_from(other.clone())
                .map_err(|forms| format!("give a path or a URL, or {forms}"))
                .and_then(|secret| secret.read(source.directory()))
                .map_err(|problem| source.error(setting.span(), problem))?,
        };
        if Db::is_postgres_url(&location) {
            return Ok(Self::Postgres(location));
        }
        let path = source.directory().join(&location);
        let directory = path.parent().filter(|it| *it != Path::new(""));
        let problem = if location.contains("://") {
            "this kind of URL is not supported; give a path or a postgres:// URL".to_owned()
        } else if location.is_empty() || path.is_dir() {
            r#"`database` must name a file, such as "sayso.db""#.to_owned()
        } else if let Some(missing) = directory.filter(|it| !it.is_dir()) {
            format!("the directory {} does not exist; create it", missing.display())
        } else {
            return Ok(Self::Sqlite(path));
        };
        Err(source.error(setting.span(), problem))
    }

    pub async fn open(&self, clock: Clock) -> Result<Db> {
        let location = match self {
            Self::Sqlite(path) => path.to_str().context("the database's path is not UTF-8")?,
            Self::Postgres(url) => url,
        };
        let db = Db::open(location, &[&sayso_server::SCHEMA, &sayso_gateway::SCHEMA], clock).await;
        // The cause is in the error's own text, so its chain would only repeat it.
        db.map_err(|error| anyhow::anyhow!("cannot open the database ({self}): {error}"))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(formatter),
            Self::Postgres(_) => formatter.write_str("PostgreSQL"),
        }
    }
}
