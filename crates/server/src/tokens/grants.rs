//! A grant is one login of an agent: a line of refresh tokens, each replacing the last.

use jiff::Timestamp;
use sayso_db::{Sql, Tx};
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{Scope, secret};

use super::Authority;
use crate::clients::AuthenticatedClient;
use crate::connections::{self, Connection};
use crate::error::{Result, invalid_target};
use crate::{Server, endings};

pub struct Grant {
    pub id: String,
    pub connection: Connection,
    pub scope: Scope,
}

impl Grant {
    pub async fn insert(&self, tx: &mut Tx) -> Result<()> {
        let now = tx.now();
        let insert =
            "INSERT INTO grants (id, connection_id, scope, created_at) VALUES ($1, $2, $3, $4)";
        tx.execute(insert, &[&self.id, &self.connection.id, &self.scope, &now]).await?;
        Ok(())
    }

    /// The live grant behind a refresh token, used or not, and when that token expires.
    pub async fn of_refresh_token(sql: &mut Sql, token: &str) -> Result<Option<(Self, Timestamp)>> {
        let query = "SELECT grants.id, connection_id, scope, expires_at
                     FROM refresh_tokens JOIN grants ON grants.id = grant_id
                     WHERE token_hash = $1 AND expires_at > $2 AND ended_at IS NULL";
        let found: Option<(_, String, _, _)> =
            sql.optional(query, &[&secret::hash(token), &sql.now()]).await?;
        let Some((id, connection_id, scope, expires_at)) = found else { return Ok(None) };
        let connection = connections::live(sql, &connection_id).await?;
        Ok(connection.map(|connection| (Self { id, connection, scope }, expires_at)))
    }

    /// A new access token with `scope`, and a new refresh token.
    pub async fn issue(
        &self,
        server: &Server,
        tx: &mut Tx,
        client: &AuthenticatedClient,
        scope: Scope,
        named_resource: Option<&str>,
    ) -> Result<TokenResponse> {
        let resource = &self.connection.resource;
        if named_resource.is_some_and(|named| !resource.is(named)) {
            return Err(invalid_target("`resource` is not the one that the person consented to"));
        }
        let authority = Authority::new(client, resource, scope)
            .through(Some(&self.connection))
            .ending_with([self.id.clone()]);
        let mut issued = authority.issue(server, tx).await?;
        let token = secret::generate();
        let expires_at = server.now() + server.lifetimes.refresh_token.get();
        tx.execute(
            "INSERT INTO refresh_tokens (token_hash, grant_id, expires_at) VALUES ($1, $2, $3)",
            &[&secret::hash(&token), &self.id, &expires_at],
        )
        .await?;
        issued.refresh_token = Some(token);
        Ok(issued)
    }
}

/// Ends a grant with all of its tokens. A connection goes with its last grant.
pub async fn end(tx: &mut Tx, id: &str) -> Result<()> {
    let now = tx.now();
    let end = "UPDATE grants SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL
               RETURNING connection_id";
    let Some(connection_id) = tx.optional::<String>(end, &[&id, &now]).await? else {
        return Ok(());
    };
    let Some(connection) = connections::live(tx, &connection_id).await? else { return Ok(()) };
    endings::announce(tx, id, Some(&connection.resource), EndReason::Revoked);
    let others = "SELECT id FROM grants WHERE connection_id = $1 AND ended_at IS NULL LIMIT 1";
    if tx.optional::<String>(others, &[&connection_id]).await?.is_none() {
        connections::end(tx, &connection_id).await?;
    }
    Ok(())
}
