//! The token endpoint, and what can be done with a token afterwards.

mod access;
mod code;
mod grants;
mod introspect;
mod refresh;
mod revoke;

pub use access::Authority;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
pub use introspect::introspect;
pub use revoke::revoke;
use sayso_protocol::grant;
use sayso_protocol::token::TokenResponse;

use crate::clients::{AuthenticatedClient, Presented};
use crate::error::{Result, unsupported_grant_type};
use crate::params::Params;
use crate::{Server, Shared, routes, steps};

pub async fn token(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let client = Presented::read(&headers, &params)?.client(&server, routes::TOKEN).await?;
    let issued = match params.require("grant_type")? {
        "authorization_code" => code::redeem(&server, &client, &params).await?,
        "refresh_token" => refresh::rotate(&server, &client, &params).await?,
        "client_credentials" => client_credentials(&server, &client, &params).await?,
        grant::AGENT_AUTHORIZATION => return steps::poll(&server, &client, &params).await,
        _ => return Err(unsupported_grant_type("see `grant_types_supported` in the metadata")),
    };
    Ok(Json(issued).into_response())
}

async fn client_credentials(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<TokenResponse> {
    client.require_confidential()?;
    let resource = server.resources.choose(client, params.get("resource"))?;
    let scope = client.direct_scope(params.scope()?, &resource)?;
    Authority::new(client, resource.id(), scope).issue(server, &mut server.db.read()).await
}
