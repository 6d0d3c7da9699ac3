//! The token endpoint, and what can be done with a token afterwards.

mod access;
mod bearer;
mod code;
mod direct;
mod exchange;
mod grants;
mod introspect;
mod present;
mod refresh;
mod refresh_token;
mod revoke;
mod verified;

pub use access::{Authority, audience};
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
pub use introspect::introspect;
pub use present::{instances_of, person_of, shown_at};
pub use revoke::revoke;
use sayso_protocol::grant;
use sayso_protocol::token::TokenResponse;
pub use verified::Verified;

use crate::clients::{AuthenticatedClient, Presented};
use crate::error::{Result, unsupported_grant_type};
use crate::params::Params;
use crate::{Server, Shared, retry, routes, steps};

pub async fn token(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    if params.get("grant_type") == Some(grant::JWT_BEARER) {
        return Ok(Json(bearer::grant(&server, &headers, &params).await?).into_response());
    }
    let client = Presented::read(&headers, &params)?.client(&server, routes::TOKEN).await?;
    let client = client.with_proof(&server, &headers, routes::TOKEN).await?;
    let grant_type = params.require("grant_type")?;
    if grant_type == grant::AGENT_AUTHORIZATION {
        return steps::poll(&server, &client, &params).await;
    }
    client.require_proof_if_registered()?;
    let issued = retry::on_conflict(|| issue(&server, &client, grant_type, &params)).await?;
    Ok(Json(issued).into_response())
}

async fn issue(
    server: &Server,
    client: &AuthenticatedClient,
    grant_type: &str,
    params: &Params,
) -> Result<TokenResponse> {
    match grant_type {
        "authorization_code" => code::redeem(server, client, params).await,
        "refresh_token" => refresh::rotate(server, client, params).await,
        "client_credentials" => direct::grant(server, client, None, params).await,
        grant::TOKEN_EXCHANGE => exchange::narrow(server, client, params).await,
        _ => Err(unsupported_grant_type("`grant_type` must be one of `grant_types_supported`")),
    }
}
