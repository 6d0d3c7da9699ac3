//! The mark by which a backup, once it is restored, is told from the database that it was made of.

use crate::{Db, Result, Tx};

/// A row of `used_once`, which every release has, so that any can mark any other's database. No
/// hash has a space.
pub(crate) const MARK: &str = "is a backup";

impl Db {
    /// Whether this is a backup, and what it forgot has yet to be made safe.
    pub async fn is_restored(&self) -> Result<bool> {
        let query = "SELECT keep_until FROM used_once WHERE hash = $1";
        Ok(self.read().optional::<i64>(query, &[&MARK]).await?.is_some())
    }
}

impl Tx {
    pub async fn set_restored(&mut self, is_restored: bool) -> Result<()> {
        self.execute("DELETE FROM used_once WHERE hash = $1", &[&MARK]).await?;
        if is_restored {
            self.execute(ADD_MARK, &[&MARK, &i64::MAX]).await?;
        }
        Ok(())
    }
}

pub(crate) const ADD_MARK: &str =
    "INSERT INTO used_once (hash, keep_until) VALUES ($1, $2) ON CONFLICT DO NOTHING";
