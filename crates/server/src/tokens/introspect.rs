//! Token introspection (RFC 7662). A resource learns of tokens for itself, a client of its own.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use sayso_protocol::token::AccessClaims;
use serde_json::{Value, json};

use super::access;
use super::grants::Grant;
use crate::clients::{Caller, Presented};
use crate::error::{Error, Result};
use crate::params::Params;
use crate::{Server, Shared, endings, routes};

pub async fn introspect(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let presented = Presented::read(&headers, &params)?;
    let caller = presented.client_or_resource(&server, routes::INTROSPECT).await?;
    if matches!(&caller, Caller::Client(client) if client.is_public()) {
        return Err(Error::Unauthenticated("a public client cannot introspect".to_owned()));
    }
    let token = params.require("token")?;
    let answer = match access::read(&server, token) {
        Some(claims) => access_token(&server, &caller, claims).await?,
        None => refresh_token(&server, &caller, token).await?,
    };
    Ok(Json(answer.unwrap_or_else(|| json!({"active": false}))))
}

async fn access_token(
    server: &Server,
    caller: &Caller,
    claims: AccessClaims,
) -> Result<Option<Value>> {
    let concerns_caller = match caller {
        Caller::Client(client) => claims.client_id == client.id,
        Caller::Resource(resource) => claims.aud.includes(resource.id()),
    };
    if !concerns_caller || endings::of_token(&mut server.db.read(), &claims).await?.is_some() {
        return Ok(None);
    }
    let mut answer = json!(claims);
    if let Some(members) = answer.as_object_mut() {
        members.insert("active".to_owned(), true.into());
        members.insert("token_type".to_owned(), "Bearer".into());
    }
    Ok(Some(answer))
}

async fn refresh_token(server: &Server, caller: &Caller, token: &str) -> Result<Option<Value>> {
    let Caller::Client(client) = caller else { return Ok(None) };
    let mut sql = server.db.read();
    let unused =
        "SELECT grant_id FROM refresh_tokens WHERE token_hash = $1 AND first_used_at IS NULL";
    if sql.optional::<String>(unused, &[&sayso_protocol::secret::hash(token)]).await?.is_none() {
        return Ok(None);
    }
    let found = Grant::of_refresh_token(&mut sql, token).await?;
    let own = found.filter(|(grant, _)| grant.connection.client_id == client.id);
    Ok(own.map(|(grant, expires_at)| {
        json!({
            "active": true,
            "iss": server.issuer,
            "client_id": client.id,
            "sub": grant.connection.sub,
            "scope": grant.scope,
            "exp": expires_at.as_second(),
        })
    }))
}
