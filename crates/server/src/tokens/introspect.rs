//! Token introspection (RFC 7662). A resource learns of tokens for itself, a client of its own.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::AccessClaims;
use serde_json::{Value, json};

use super::access;
use super::grants::Grant;
use crate::clients::{Caller, Presented};
use crate::error::{Error, Result};
use crate::params::Params;
use crate::works::Line;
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
    mut claims: AccessClaims,
) -> Result<Option<Value>> {
    let concerns_caller = match caller {
        Caller::Client(client) => claims.client_id == client.id,
        Caller::Resource(resource) => claims.aud.includes(resource.id()),
    };
    let Some(resource) = access::audience(&claims).filter(|_| concerns_caller) else {
        return Ok(None);
    };
    let (mut sql, is_resource) = (server.db.read(), matches!(caller, Caller::Resource(_)));
    if let Some(reason) = endings::of_token(&mut sql, &claims).await? {
        // A resource must answer 403 for an instance that has ended, and 401 for anything else.
        let is_told = is_resource && reason != EndReason::Revoked;
        return Ok(is_told.then(|| json!({"active": false, "sayso_ended": reason})));
    }
    let lines = Line::of_token(&mut sql, &claims).await?;
    claims.authorization_details = lines.iter().filter_map(|it| it.details(&resource)).collect();
    let mut answer = json!(claims);
    if let Some(members) = answer.as_object_mut() {
        members.insert("active".to_owned(), true.into());
        members.insert("token_type".to_owned(), claims.token_type().into());
        if is_resource && !lines.is_empty() {
            let instances = lines.iter().flat_map(|line| line.instances(&resource));
            members.insert("sayso_instances".to_owned(), instances.collect());
        }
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
    let now = server.now();
    let own = found.filter(|(grant, expires_at)| {
        grant.client_id == client.id && now < *expires_at && grant.require_active(now).is_ok()
    });
    Ok(own.map(|(grant, expires_at)| {
        json!({
            "active": true,
            "iss": server.issuer,
            "client_id": client.id,
            "sub": grant.subject(),
            "scope": grant.scope,
            "exp": expires_at.as_second(),
        })
    }))
}
