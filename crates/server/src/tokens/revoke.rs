//! Token revocation (RFC 7009).

use std::time::Duration;

use axum::extract::State;
use http::HeaderMap;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::AccessClaims;

use super::refresh_token::RefreshToken;
use super::{access, grants, verified};
use crate::clients::{Client, Presented};
use crate::error::{Error, Result};
use crate::params::Params;
use crate::party::Party;
use crate::{Server, Shared, attempts, endings, locks, retry, routes};

const RATE_WINDOW: Duration = Duration::from_secs(3600);

/// A token that is unknown or another client's gets 200 too, and nothing happens to it.
pub async fn revoke(State(server): Shared, headers: HeaderMap, params: Params) -> Result<()> {
    let client = Presented::read(&headers, &params)?.client(&server, routes::REVOKE).await?;
    let token = params.require("token")?;
    match verified::read(&server, token) {
        Some(claims) if claims.client_id == client.id => access_token(&server, &claims).await,
        Some(_) => Ok(()),
        None => retry::on_conflict(|| refresh_token(&server, &client, token)).await,
    }
}

async fn access_token(server: &Server, claims: &AccessClaims) -> Result<()> {
    let mut tx = server.db.write().await?;
    if endings::of_token(&mut tx, claims).await?.is_none() {
        // Tokens cost an agent nothing, and every guard must remember each one that is revoked.
        let name = ["revoked", &claims.client_id, &claims.sub];
        let limit = server.limits.revocations_per_client;
        if let Some(wait) = attempts::count(&mut tx, &name, limit, RATE_WINDOW).await? {
            let advice = "this client has revoked too many access tokens, and this one stays \
                          valid; revoke its refresh token, or let it expire";
            return Err(Error::SlowDown(advice, wait));
        }
        // A token with instances may have been exchanged for one at another location.
        let resource = access::audience(claims).filter(|_| claims.chains.is_empty());
        let (id, resource) = (&claims.jti, resource.as_ref());
        endings::announce_until(&mut tx, id, resource, EndReason::Revoked, claims.exp);
    }
    Ok(tx.commit().await?)
}

async fn refresh_token(server: &Server, client: &Client, token: &str) -> Result<()> {
    let mut tx = server.db.write().await?;
    if let Some(RefreshToken { grant, .. }) = RefreshToken::find(&mut tx, token).await?
        && grant.client_id == client.id
    {
        if let Some(sub) = grant.principal() {
            locks::person(&mut tx, sub).await?;
        }
        grants::end(&mut tx, &grant.id, &Party::Client(client.id.clone())).await?;
    }
    Ok(tx.commit().await?)
}
