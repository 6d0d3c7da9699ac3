//! Rotating refresh tokens, with reuse detection (RFC 9700, section 4.14.2).

use sayso_protocol::token::TokenResponse;

use super::grants::{self, Grant};
use super::refresh_token::RefreshToken;
use crate::admission::{self, Candidate};
use crate::clients::AuthenticatedClient;
use crate::error::{Result, invalid_grant, invalid_request};
use crate::params::Params;
use crate::party::Party;
use crate::{Server, connections, locks};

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
    let found = RefreshToken::find(&mut server.db.read(), token).await?;
    let token = found.filter(|it| it.grant.client_id == client.id).ok_or_else(unusable)?;
    let (grant, now) = (&token.grant, server.now());
    grant.require_active(now)?;
    if token.expires_at <= now {
        return Err(unusable());
    }
    // First, so that a thief without the key cannot end the grant either.
    client.require_key(token.bound_to.as_deref(), "the refresh token")?;
    let named = params.get("resource");
    if let Some(resource) = server.resources.find(named.unwrap_or(grant.resource.as_str())) {
        let candidate = Candidate { client_id: &client.id, person: grant.principal() };
        admission::learn(server, candidate, &resource).await?;
    }

    let mut tx = server.db.write().await?;
    locks::grant(&mut tx, &grant.id).await?;
    // It may have ended while this waited.
    let grant = Grant::live(&mut tx, grant.id.clone()).await?.ok_or_else(unusable)?;
    if !token.use_up(&mut tx).await? {
        // Ending needs the person's lock, which comes before the grant's.
        drop(tx);
        end_stolen(server, &grant).await?;
        tracing::warn!(client = client.id, "a refresh token was reused; all that it held is ended");
        return Err(invalid_grant(
            "the refresh token was used before; the person must consent again",
        ));
    }
    let issued = grant.issue(server, &mut tx, client, params.scope()?, named, Some(&token)).await?;
    tx.commit().await?;
    Ok(issued)
}

/// Either this caller or the last one stole the token.
async fn end_stolen(server: &Server, grant: &Grant) -> Result<()> {
    let mut tx = server.db.write().await?;
    if let Some(sub) = grant.principal() {
        locks::person(&mut tx, sub).await?;
    }
    grants::end(&mut tx, &grant.id, &Party::Server).await?;
    if let Some(connection) = &grant.connection {
        connections::end(&mut tx, &connection.id, &Party::Server).await?;
    }
    Ok(tx.commit().await?)
}
