//! The rows of refresh tokens.
//!
//! A token is `FAMILY.RANDOM.CHECK`. A grant keeps rows for its latest tokens only, and knows an
//! older one by the family. The check tells a damaged token from an old one, which ends the grant.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Sql, Tx};
use sayso_protocol::secret;

use super::grants::Grant;
use crate::error::Result;

/// Real clients refresh from two threads at once, and retry when an answer is lost.
const REUSE_GRACE: Duration = Duration::from_secs(10);

/// Each of those threads or retries gets a token, and the client may keep any of them.
const KEPT_PER_GRANT: i64 = 32;

pub struct RefreshToken {
    hash: String,
    /// What its successors start with.
    family: String,
    pub grant: Grant,
    pub expires_at: Timestamp,
    /// The thumbprint of the key that must come with it.
    pub bound_to: Option<String>,
    pub is_used: bool,
}

impl RefreshToken {
    /// Returns the token, of which only hashes are kept. To replace one, lock the grant first.
    pub async fn create(
        tx: &mut Tx,
        grant_id: &str,
        replaced: Option<&Self>,
        expires_at: Timestamp,
        bound_to: Option<&str>,
    ) -> Result<String> {
        let family = replaced.map_or_else(secret::id, |it| it.family.clone());
        let token = with_check(&format!("{family}.{}", secret::generate()));
        let (hash, family_hash) = (secret::hash(&token), secret::hash(&family));
        let insert = "INSERT INTO refresh_tokens
                          (token_hash, grant_id, expires_at, bound_to, family_hash, serial)
                      SELECT $1, $2, $3, $4, $5, COALESCE(MAX(serial), 0) + 1
                      FROM refresh_tokens WHERE family_hash = $5
                      RETURNING serial";
        let serial: i64 =
            tx.one(insert, &[&hash, &grant_id, &expires_at, &bound_to, &family_hash]).await?;
        if let Some(replaced) = replaced {
            let trim = "DELETE FROM refresh_tokens WHERE family_hash = $1 AND token_hash <> $2
                            AND (serial <= $3 OR first_used_at <= $4)";
            let (too_old, past_grace) = (serial - KEPT_PER_GRANT, tx.now() - REUSE_GRACE);
            tx.execute(trim, &[&family_hash, &replaced.hash, &too_old, &past_grace]).await?;
        }
        Ok(token)
    }

    /// One of a live grant, used or not. An expired one is found too, so that its client can be
    /// told that the cause is the end of its work.
    pub async fn find(sql: &mut Sql, token: &str) -> Result<Option<Self>> {
        let (hash, family) = (secret::hash(token), family_of(token));
        let own = "SELECT grant_id, expires_at, bound_to, first_used_at FROM refresh_tokens
                   WHERE token_hash = $1";
        let mut row: Option<(String, _, _, Option<Timestamp>)> =
            sql.optional(own, &[&hash]).await?;
        let is_used = row.as_ref().is_none_or(|(.., first_used_at)| first_used_at.is_some());
        if let (None, Some(family)) = (&row, family) {
            let latest = "SELECT grant_id, expires_at, bound_to, first_used_at FROM refresh_tokens
                          WHERE family_hash = $1 ORDER BY serial DESC LIMIT 1";
            row = sql.optional(latest, &[&secret::hash(family)]).await?;
        }
        let Some((grant_id, expires_at, bound_to, _)) = row else { return Ok(None) };
        // Retries of a token without a family must all start the same one.
        let family = family.map_or_else(|| secret::hash_parts(["family", token]), str::to_owned);
        let grant = Grant::live(sql, grant_id).await?;
        Ok(grant.map(|grant| Self { hash, family, grant, expires_at, bound_to, is_used }))
    }

    /// False if it was replaced too long ago for this to be a retry.
    pub async fn use_up(&self, tx: &mut Tx) -> Result<bool> {
        let now = tx.now();
        let use_up = "UPDATE refresh_tokens SET first_used_at = COALESCE(first_used_at, $2)
                      WHERE token_hash = $1 AND (first_used_at IS NULL OR first_used_at > $3)";
        Ok(tx.execute(use_up, &[&self.hash, &now, &(now - REUSE_GRACE)]).await? == 1)
    }

    pub async fn delete_all(tx: &mut Tx, grant_id: &str) -> Result<()> {
        tx.execute("DELETE FROM refresh_tokens WHERE grant_id = $1", &[&grant_id]).await?;
        Ok(())
    }
}

fn with_check(start: &str) -> String {
    format!("{start}.{:.8}", secret::hash(start))
}

fn family_of(token: &str) -> Option<&str> {
    let (start, _) = token.rsplit_once('.').filter(|(start, _)| with_check(start) == token)?;
    start.split_once('.').map(|(family, _)| family)
}
