//! Rotating refresh tokens, with reuse detection (RFC 9700, section 4.14.2).

use std::time::Duration;

use sayso_protocol::secret;
use sayso_protocol::token::TokenResponse;

use super::grants::Grant;
use crate::clients::AuthenticatedClient;
use crate::error::{Result, invalid_grant, invalid_scope};
use crate::params::Params;
use crate::{Server, connections};

/// Real clients refresh from two threads at once, and retry when an answer is lost.
const REUSE_GRACE: Duration = Duration::from_secs(10);

pub(super) async fn rotate(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<TokenResponse> {
    let token = params.require("refresh_token")?;
    let mut tx = server.db.write().await?;
    let (grant, _) = Grant::of_refresh_token(&mut tx, token)
        .await?
        .filter(|(grant, _)| grant.connection.client_id == client.id)
        .ok_or_else(|| invalid_grant("the refresh token is unknown, expired or revoked"))?;

    let now = server.now();
    let use_up = "UPDATE refresh_tokens SET first_used_at = COALESCE(first_used_at, $2)
                  WHERE token_hash = $1 AND (first_used_at IS NULL OR first_used_at > $3)";
    if tx.execute(use_up, &[&secret::hash(token), &now, &(now - REUSE_GRACE)]).await? == 0 {
        // The refusal commits: either this caller or the last one stole the token.
        connections::end(&mut tx, &grant.connection.id).await?;
        tx.commit().await?;
        tracing::warn!(client = client.id, "a refresh token was reused; its connection is ended");
        return Err(invalid_grant(
            "the refresh token was used before; the person must log in again",
        ));
    }

    let scope = params.scope()?.unwrap_or_else(|| grant.scope.clone());
    if !grant.scope.covers(&scope) {
        return Err(invalid_scope("a refresh cannot add to the scope that was granted"));
    }
    let issued = grant.issue(server, &mut tx, client, scope, params.get("resource")).await?;
    tx.commit().await?;
    Ok(issued)
}
