//! The rows of grants and their refresh tokens.
//!
//! A token is `FAMILY.RANDOM.CHECK`. A grant keeps rows for its latest tokens only, and knows an
//! older one by the family. The check tells a damaged token from an old one, which ends the grant.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Json, Sql, Tx};
use sayso_protocol::{Identifier, Scope, secret};

use super::{connections, instances};
use crate::model::error::Result;
use crate::model::grant::{Grant, RefreshToken};

/// Real clients refresh from two threads at once, and retry when an answer is lost.
const REUSE_GRACE: Duration = Duration::from_secs(10);
/// Each of those threads or retries gets a token, and the client may keep any of them.
const KEPT_PER_GRANT: i64 = 32;

pub async fn insert(tx: &mut Tx, grant: &Grant) -> Result<()> {
    let (now, connection_id) = (tx.now(), grant.connection.as_ref().map(|it| &it.id));
    let instances = Json(Vec::from_iter(grant.lineages.iter().map(|lineage| &lineage.own.id)));
    tx.execute(
        "INSERT INTO grants (id, client_id, connection_id, resource, scope, instances, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
        &[
            &grant.id,
            &grant.client_id,
            &connection_id,
            &grant.resource,
            &grant.scope,
            &instances,
            &now,
        ],
    )
    .await?;
    Ok(())
}

/// `None` once it or its connection has ended.
pub async fn live(sql: &mut Sql, id: String) -> Result<Option<Grant>> {
    let query = "SELECT client_id, connection_id, resource, scope, instances FROM grants
                 WHERE id = $1 AND ended_at IS NULL";
    let row: Option<((_, Option<String>), _, _, Json<Vec<_>>)> =
        sql.optional(query, &[&id]).await?;
    let Some(((client_id, connection_id), resource, scope, Json(instances))) = row else {
        return Ok(None);
    };
    let connection = match connection_id {
        None => None,
        Some(id) => match connections::live(sql, &id).await? {
            None => return Ok(None),
            live => live,
        },
    };
    let Some(lineages) = instances::all(sql, &instances).await? else { return Ok(None) };
    Ok(Some(Grant { id, client_id, connection, resource, scope, lineages }))
}

/// The scope of each live login through a connection.
pub async fn scopes_of(sql: &mut Sql, connection_id: &str) -> Result<Vec<Scope>> {
    let query = "SELECT scope FROM grants WHERE connection_id = $1 AND ended_at IS NULL";
    Ok(sql.all(query, &[&connection_id]).await?)
}

/// Also of a grant that has ended.
pub async fn connection_of(sql: &mut Sql, id: &str) -> Result<Option<String>> {
    let query = "SELECT connection_id FROM grants WHERE id = $1 AND connection_id IS NOT NULL";
    Ok(sql.optional(query, &[&id]).await?)
}

/// Gives its client, connection, resource and instances. `None` if it had ended already.
pub async fn end(
    tx: &mut Tx,
    id: &str,
) -> Result<Option<(String, Option<String>, Identifier, Json<Vec<String>>)>> {
    let end = "UPDATE grants SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL
               RETURNING client_id, connection_id, resource, instances";
    tx.execute("DELETE FROM refresh_tokens WHERE grant_id = $1", &[&id]).await?;
    let now = tx.now();
    Ok(tx.optional(end, &[&id, &now]).await?)
}

/// Returns the token, of which only hashes are kept. To replace one, lock the grant first.
pub async fn new_token(
    tx: &mut Tx,
    grant_id: &str,
    replaced: Option<&RefreshToken>,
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
pub async fn find_token(sql: &mut Sql, token: &str) -> Result<Option<RefreshToken>> {
    let (hash, family) = (secret::hash(token), family_of(token));
    let own = "SELECT grant_id, expires_at, bound_to, first_used_at FROM refresh_tokens
               WHERE token_hash = $1";
    let mut row: Option<(String, _, _, Option<Timestamp>)> = sql.optional(own, &[&hash]).await?;
    let is_used = row.as_ref().is_none_or(|(.., first_used_at)| first_used_at.is_some());
    if let (None, Some(family)) = (&row, family) {
        let latest = "SELECT grant_id, expires_at, bound_to, first_used_at FROM refresh_tokens
                      WHERE family_hash = $1 ORDER BY serial DESC LIMIT 1";
        row = sql.optional(latest, &[&secret::hash(family)]).await?;
    }
    let Some((grant_id, expires_at, bound_to, _)) = row else { return Ok(None) };
    // Retries of a token without a family must all start the same one.
    let family = family.map_or_else(|| secret::hash_parts(["family", token]), str::to_owned);
    let grant = live(sql, grant_id).await?;
    Ok(grant.map(|grant| RefreshToken { hash, family, grant, expires_at, bound_to, is_used }))
}

/// False if it was replaced too long ago for this to be a retry.
pub async fn use_token(tx: &mut Tx, token: &RefreshToken) -> Result<bool> {
    let now = tx.now();
    let use_up = "UPDATE refresh_tokens SET first_used_at = COALESCE(first_used_at, $2)
                  WHERE token_hash = $1 AND (first_used_at IS NULL OR first_used_at > $3)";
    Ok(tx.execute(use_up, &[&token.hash, &now, &(now - REUSE_GRACE)]).await? == 1)
}

fn with_check(start: &str) -> String {
    format!("{start}.{:.8}", secret::hash(start))
}

fn family_of(token: &str) -> Option<&str> {
    let (start, _) = token.rsplit_once('.').filter(|(start, _)| with_check(start) == token)?;
    start.split_once('.').map(|(family, _)| family)
}
