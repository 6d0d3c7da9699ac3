//! Dynamic client registration (RFC 7591).

use axum::body::Body;
use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use sayso_net::{Peer, read_body};
use sayso_protocol::{grant, json, secret};
use serde_json::{Value, json};

use super::metadata::{Metadata, bad_redirect, invalid};
use super::{MAX_METADATA_BYTES, count_for_address, count_in_all};
use crate::Shared;
use crate::clients::StoredCredential;
use crate::error::{Error, Result};

pub async fn register(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let settings = &server.registrar.settings;
    if !settings.dynamic {
        return Err(Error::Denied("dynamic registration is off; ask the operator for a client id"));
    }
    let written = json::parse(&read_body(body, MAX_METADATA_BYTES).await?);
    let metadata = Metadata::new(written.map_err(|why| invalid(format!("the body {why}")))?)?;
    let registration = metadata.registration()?;
    settings.admit_dynamic(&registration).map_err(bad_redirect)?;
    let method = metadata.text("token_endpoint_auth_method")?.unwrap_or("client_secret_basic");
    let (credential, client_secret) = match method {
        "none" => (StoredCredential::None, None),
        "client_secret_basic" | "client_secret_post" => StoredCredential::new_secret(),
        "private_key_jwt" => (metadata.keys(settings)?, None),
        _ => {
            return Err(invalid(
                "`token_endpoint_auth_method` must be none, client_secret_basic, \
                 client_secret_post or private_key_jwt",
            ));
        }
    };
    let grant_types = usable_grants(&metadata.list("grant_types")?, method);

    let mut tx = server.db.write().await?;
    count_for_address(&server, &mut tx, peer).await?;
    count_in_all(&server, &mut tx).await?;
    let (id, now) = (secret::id(), tx.now());
    let unused_until = now + server.lifetimes.unused_registration.get();
    tx.execute(
        "INSERT INTO clients (id, credential, registration, created_at, unused_until)
         VALUES ($1, $2, $3, $4, $5)",
        &[&id, &sayso_db::Json(&credential), &sayso_db::Json(&registration), &now, &unused_until],
    )
    .await?;
    tx.commit().await?;
    tracing::Span::current().record("client_id", &id);

    let mut reply = json!({
        "client_id": id,
        "client_id_issued_at": now.as_second(),
        "client_secret": client_secret,
        "client_secret_expires_at": client_secret.as_ref().map(|_| 0),
        "client_name": registration.name,
        "redirect_uris": registration.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": grant_types,
        "dpop_bound_access_tokens": registration.requires_dpop.then_some(true),
        "response_types": ["code"],
        "scope": registration.direct_scopes,
        "jwks": metadata.get("jwks").filter(|_| method == "private_key_jwt"),
        "jwks_uri": metadata.get("jwks_uri").filter(|_| method == "private_key_jwt"),
    });
    if let Some(members) = reply.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    Ok((StatusCode::CREATED, Json(reply)))
}

/// The two that every client has, and those of the others that its credential allows.
fn usable_grants(asked: &[&str], method: &str) -> Vec<&'static str> {
    let others = [
        (grant::TOKEN_EXCHANGE, true),
        (grant::AGENT_AUTHORIZATION, method != "none"),
        (grant::JWT_BEARER, method == "private_key_jwt"),
    ];
    let others = others.into_iter().filter(|(name, is_usable)| *is_usable && asked.contains(name));
    ["authorization_code", "refresh_token"].into_iter().chain(others.map(|it| it.0)).collect()
}
