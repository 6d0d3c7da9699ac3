//! Bringing tables up to date.

use crate::{Db, Error, Expired, Result, Tx};

/// The tables of one part of Sayso. A step that has been released is never edited.
pub struct Schema {
    pub name: &'static str,
    pub steps: &'static [&'static str],
    /// Rows that can go once their time has passed. List a table before those that it refers to.
    pub expired: &'static [Expired],
    /// Rows that are kept for a while longer, as a record.
    pub records: &'static [Expired],
}

impl Schema {
    /// With nothing to prune.
    pub const fn new(name: &'static str, steps: &'static [&'static str]) -> Self {
        Self { name, steps, expired: &[], records: &[] }
    }
}

const CORE: Schema = Schema::new(
    "core",
    &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
    ],
);

pub(crate) const LOCK: &str = "migrations";
pub(crate) const VERSIONS_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS schema_versions (name TEXT PRIMARY KEY, version BIGINT NOT NULL)";

/// The steps that brought the schema called `name` to the version `found`.
pub(crate) fn steps_up_to(
    known: &[&Schema],
    name: &str,
    found: i64,
) -> Result<&'static [&'static str]> {
    let schema = [&CORE].into_iter().chain(known.iter().copied()).find(|it| it.name == name);
    let unknown = || Error::Move(format!("this release does not know its {name} tables"));
    let Schema { name, steps, .. } = *schema.ok_or_else(unknown)?;
    steps.get(..found as usize).ok_or(Error::Newer { schema: name, found, known: steps.len() })
}

/// One transaction, so that a refusal or a crash leaves the database as it was.
pub(crate) async fn run(db: &Db, schemas: &[&Schema]) -> Result<()> {
    let mut tx = Tx::new(db.clone(), db.0.engine.begin_migration().await?);
    tx.lock(LOCK).await?;
    tx.execute_script(VERSIONS_TABLE).await?;
    let mut due = Vec::new();
    for schema in [&[&CORE], schemas].concat() {
        let query = "SELECT version FROM schema_versions WHERE name = $1";
        let found: i64 = tx.optional(query, &[&schema.name]).await?.unwrap_or(0);
        let missing = schema.steps.get(found as usize..).ok_or(Error::Newer {
            schema: schema.name,
            found,
            known: schema.steps.len(),
        })?;
        due.extend(missing.iter().map(|step| (schema.name, step)));
    }
    for (name, step) in due {
        tx.execute_script(step).await?;
        tx.execute(
            "INSERT INTO schema_versions (name, version) VALUES ($1, 1)
                 ON CONFLICT (name) DO UPDATE SET version = schema_versions.version + 1",
            &[&name],
        )
        .await?;
    }
    tx.commit().await
}
