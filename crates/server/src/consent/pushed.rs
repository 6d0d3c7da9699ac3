//! Pushed authorization requests (RFC 9126), which keep a request out of the browser's URL.

use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use http::{HeaderMap, StatusCode};
use sayso_db::Tx;
use sayso_net::Peer;
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::{AuthorizationRequest, Callback};
use crate::clients::{self, Presented};
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;
use crate::works::Subject;
use crate::{Server, Shared, attempts, routes};

const PREFIX: &str = "urn:ietf:params:oauth:request_uri:";

/// Long enough to log in, since the request is used up only after that.
const LIFETIME: Duration = Duration::from_secs(600);

/// Anyone can push as a public client or register one of their own, and each push is stored.
const PUBLIC_PUSHES_PER_MINUTE: u32 = 120;

const KEPT: [&str; 9] = [
    "authorization_details",
    "code_challenge",
    "code_challenge_method",
    "dpop_jkt",
    "redirect_uri",
    "resource",
    "response_type",
    "scope",
    "state",
];

pub async fn push(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    mut params: Params,
) -> Result<(StatusCode, Json<Value>)> {
    clients::read_document(&server, params.get("client_id").unwrap_or_default(), peer).await?;
    let client = Presented::read(&headers, &params)?.client(&server, routes::PUSH).await?;
    if params.get("request_uri").is_some() {
        return Err(invalid_request("a pushed request cannot have a `request_uri`"));
    }
    let client = client.with_proof(&server, &headers, routes::PUSH).await?;
    if let Some(key) = &client.key {
        client.require_key(params.get("dpop_jkt"), "`dpop_jkt` says the code")?;
        params.set("dpop_jkt", key);
    }
    Callback::read(&client, &params)?;
    AuthorizationRequest::read(&server, &client, &params, Subject::Unknown).await?;

    let mut tx = server.db.write().await?;
    // Many registrations must not add up to many allowances.
    let pusher = match client.registration.self_registered {
        true => peer.network().to_string(),
        false => client.id.clone(),
    };
    let (name, minute) = (["push", &pusher], Duration::from_secs(60));
    if (client.is_public() || client.registration.self_registered)
        && let Some(wait) =
            attempts::count(&mut tx, &name, PUBLIC_PUSHES_PER_MINUTE, minute).await?
    {
        return Err(Error::SlowDown("this client has pushed too many requests", wait));
    }
    let request_uri = format!("{PREFIX}{}", secret::generate());
    let (kept, expires_at) = (sayso_db::Json(params.only(&KEPT)), server.now() + LIFETIME);
    tx.execute(
        "INSERT INTO pushed_requests (handle_hash, client_id, params, expires_at)
         VALUES ($1, $2, $3, $4)",
        &[&secret::hash(&request_uri), &client.id, &kept, &expires_at],
    )
    .await?;
    tx.commit().await?;
    let body = json!({"request_uri": request_uri, "expires_in": LIFETIME.as_secs()});
    Ok((StatusCode::CREATED, Json(body)))
}

/// The parameters that this client pushed. Any others in the browser's URL are ignored.
pub(super) async fn find(server: &Server, request_uri: &str, client_id: &str) -> Result<Params> {
    let query = "SELECT params FROM pushed_requests
                 WHERE handle_hash = $1 AND client_id = $2 AND expires_at > $3";
    let (mut sql, hash) = (server.db.read(), secret::hash(request_uri));
    let found = sql.optional(query, &[&hash, &client_id, &server.now()]).await?;
    found.map(|sayso_db::Json(params)| params).ok_or_else(unusable)
}

pub(super) async fn use_up(tx: &mut Tx, request_uri: &str) -> Result<()> {
    let delete = "DELETE FROM pushed_requests WHERE handle_hash = $1";
    if tx.execute(delete, &[&secret::hash(request_uri)]).await? == 0 {
        return Err(unusable());
    }
    Ok(())
}

fn unusable() -> Error {
    invalid_request("`request_uri` is unknown, expired or already used; start again from the agent")
}
