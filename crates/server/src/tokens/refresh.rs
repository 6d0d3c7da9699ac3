//! Rotating refresh tokens, with reuse detection (RFC 9700, section 4.14.2).

use std::time::Duration;

use sayso_protocol::secret;
use sayso_protocol::token::TokenResponse;

use super::grants::{self, Grant};
use crate::clients::AuthenticatedClient;
use crate::error::{Result, invalid_grant, invalid_request};
use crate::params::Params;
use crate::party::Party;
use crate::{Server, connections};

/// Real clients refresh from two threads at once, and retry when an answer is lost.
const REUSE_GRACE: Duration = Duration::from_secs(10);

pub(super) async fn rotate(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<TokenResponse> {
    let token = params.require("refresh_token")?;
    if params.get("authorization_details").is_some() {
        return Err(invalid_request(
            "a refresh cannot change `authorization_details`; narrow by token exchange",
        ));
    }
    let unusable = || invalid_grant("the refresh token is unknown, expired or revoked");
    let mut tx = server.db.write().await?;
    let found = Grant::of_refresh_token(&mut tx, token).await?;
    let (grant, expires_at) =
        found.filter(|(grant, _)| grant.client_id == client.id).ok_or_else(unusable)?;
    let now = server.now();
    grant.require_active(now)?;
    if expires_at <= now {
        return Err(unusable());
    }

    // First, so that a thief without the key cannot end the grant either.
    let bound_to = "SELECT bound_to FROM refresh_tokens WHERE token_hash = $1";
    let bound_to: Option<String> = tx.one(bound_to, &[&secret::hash(token)]).await?;
    client.require_key(bound_to.as_deref(), "the refresh token")?;

    let use_up = "UPDATE refresh_tokens SET first_used_at = COALESCE(first_used_at, $2)
                  WHERE token_hash = $1 AND (first_used_at IS NULL OR first_used_at > $3)";
    if tx.execute(use_up, &[&secret::hash(token), &now, &(now - REUSE_GRACE)]).await? == 0 {
        // The refusal commits: either this caller or the last one stole the token.
        grants::end(&mut tx, &grant.id, &Party::Server).await?;
        if let Some(connection) = &grant.connection {
            connections::end(&mut tx, &connection.id, &Party::Server).await?;
        }
        tx.commit().await?;
        tracing::warn!(client = client.id, "a refresh token was reused; all that it held is ended");
        return Err(invalid_grant(
            "the refresh token was used before; the person must consent again",
        ));
    }

    let issued =
        grant.issue(server, &mut tx, client, params.scope()?, params.get("resource")).await?;
    tx.commit().await?;
    Ok(issued)
}
