//! Counting attempts in the database, so that a limit holds across restarts and nodes.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Tx;
use sayso_protocol::secret;

use crate::model::error::Result;

/// Counts one attempt at `name`. Past `limit` in one `window`, says how long to wait.
pub async fn count(
    tx: &mut Tx,
    name: &[&str],
    limit: u32,
    window: Duration,
) -> Result<Option<Duration>> {
    let now = tx.now();
    let (made, resets_at): (i64, Timestamp) = tx
        .one(
            "INSERT INTO attempts (name_hash, made, resets_at) VALUES ($1, 1, $3)
             ON CONFLICT (name_hash) DO UPDATE SET
                 made = CASE WHEN attempts.resets_at > $2 THEN attempts.made + 1 ELSE 1 END,
                 resets_at = CASE WHEN attempts.resets_at > $2 THEN attempts.resets_at ELSE $3 END
             RETURNING made, resets_at",
            &[&secret::hash_parts(name), &now, &(now + window)],
        )
        .await?;
    Ok((made > limit.into()).then(|| now.duration_until(resets_at).unsigned_abs()))
}

/// Takes back one attempt, which turned out well.
pub async fn excuse(tx: &mut Tx, name: &[&str]) -> Result<()> {
    let excuse = "UPDATE attempts SET made = made - 1 WHERE name_hash = $1 AND made > 0";
    Ok(tx.execute(excuse, &[&secret::hash_parts(name)]).await.map(drop)?)
}

pub async fn forget(tx: &mut Tx, name: &[&str]) -> Result<()> {
    let forget = "DELETE FROM attempts WHERE name_hash = $1";
    Ok(tx.execute(forget, &[&secret::hash_parts(name)]).await.map(drop)?)
}
