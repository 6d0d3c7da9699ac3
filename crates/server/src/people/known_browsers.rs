//! Browsers in which a person has logged in. Wrong passwords are counted for each by itself, so a
//! stranger's guesses cannot lock the person out of them.

use std::time::Duration;

use sayso_db::{Sql, Tx};
use sayso_protocol::secret;

use super::browser::BrowserKey;
use crate::error::Result;

/// From the last login. It is longer than any session.
pub(super) const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_PER_PERSON: i64 = 10;

/// A lasting name for this browser, if that user has logged in with it.
pub(super) async fn find(
    sql: &mut Sql,
    key: &BrowserKey,
    username: &str,
) -> Result<Option<String>> {
    let known = "SELECT id FROM known_browsers JOIN people USING (sub)
                 WHERE cookie_hash = $1 AND username = $2 AND expires_at > $3";
    // Later logins elsewhere may have pushed out a browser that still has its session.
    let logged_in = "SELECT cookie_hash FROM sessions JOIN people USING (sub, epoch)
                     WHERE cookie_hash = $1 AND username = $2 AND expires_at > $3";
    for query in [known, logged_in] {
        if let Some(name) = sql.optional(query, &[&key.hash(), &username, &sql.now()]).await? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// A login gives the browser a new key. It stays known for others who have used it, under the same
/// id, so that logging in to one account does not reset the count for another.
pub(super) async fn remember(
    tx: &mut Tx,
    old_key: &BrowserKey,
    key: &BrowserKey,
    sub: &str,
) -> Result<()> {
    let (hash, expires_at) = (key.hash(), tx.now() + LIFETIME);
    let carry_over = "UPDATE known_browsers SET cookie_hash = $2 WHERE cookie_hash = $1";
    tx.execute(carry_over, &[&old_key.hash(), &hash]).await?;
    let insert = "INSERT INTO known_browsers (id, cookie_hash, sub, expires_at)
                  VALUES ($1, $2, $3, $4)
                  ON CONFLICT (cookie_hash, sub) DO UPDATE SET expires_at = $4";
    tx.execute(insert, &[&secret::id(), &hash, &sub, &expires_at]).await?;
    let trim = "DELETE FROM known_browsers WHERE sub = $1 AND id NOT IN (
                    SELECT id FROM known_browsers WHERE sub = $1 ORDER BY expires_at DESC LIMIT $2
                )";
    tx.execute(trim, &[&sub, &MAX_PER_PERSON]).await?;
    Ok(())
}

pub(super) async fn forget(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.execute("DELETE FROM known_browsers WHERE sub = $1", &[&sub]).await.map(drop)?)
}
