//! Things that are good once.

use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::secret;

use crate::{Result, Sql, Tx};

/// Covers a node whose clock is behind, and so would still accept what has expired here.
const CLOCK_MARGIN: Duration = Duration::from_secs(300);

impl Tx {
    /// Uses up the thing that `name` identifies. False if it has been used before.
    pub async fn use_once(&mut self, name: &[&str], expires_at: Timestamp) -> Result<bool> {
        let keep_until = expires_at.checked_add(CLOCK_MARGIN).unwrap_or(expires_at);
        let insert =
            "INSERT INTO used_once (hash, keep_until) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.execute(insert, &[&secret::hash_parts(name), &keep_until]).await? == 1)
    }
}

impl Sql {
    /// Only for choosing an error message; [`Tx::use_once`] is what decides.
    pub async fn was_used(&mut self, name: &[&str]) -> Result<bool> {
        let query = "SELECT keep_until FROM used_once WHERE hash = $1";
        Ok(self.optional::<i64>(query, &[&secret::hash_parts(name)]).await?.is_some())
    }
}
