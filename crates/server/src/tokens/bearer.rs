//! The assertion of the JWT bearer grant (RFC 7523), by which a client names a connected person.

use http::HeaderMap;
use sayso_protocol::jose::{Assertion, Jwt};
use sayso_protocol::token::TokenResponse;

use super::direct;
use crate::approvals::GrantAssertion;
use crate::clients::{self, AuthenticatedClient, Presented};
use crate::error::{Error, Result, invalid_grant};
use crate::params::Params;
use crate::{Server, retry, routes};

/// The signature authenticates the client, so other credentials are optional. If they are sent,
/// they must hold.
pub(super) async fn grant(
    server: &Server,
    headers: &HeaderMap,
    params: &Params,
) -> Result<TokenResponse> {
    let jwt = Jwt::parse(params.require("assertion")?).map_err(bad)?;
    let claims: Assertion = jwt.unverified_claims().map_err(bad)?;
    if claims.iss == claims.sub || [&claims.iss, &claims.sub].iter().any(|it| it.contains('\0')) {
        return Err(bad("must have the client's id as `iss`, and a person as `sub`"));
    }
    let assertion =
        GrantAssertion::look_up(server, &claims.iss, claims.jti.clone(), claims.exp).await?;
    // A poll repeats the request as it was, with assertions that are by then used or expired.
    let is_poll = assertion.waiting_on.is_some();
    if !is_poll && Presented::has_proof(headers, params) {
        let caller = Presented::read(headers, params)?.client(server, routes::TOKEN).await?;
        if caller.id != claims.iss {
            return Err(bad("must have the client's id as `iss`"));
        }
    }
    if params.get("client_id").is_some_and(|named| named != claims.iss) {
        return Err(bad("must have the client's id as `iss`"));
    }
    let client = AuthenticatedClient::by_signature(server, &claims.iss, &jwt).await?;
    let client = client.map_err(bad)?.with_proof(server, headers, routes::TOKEN).await?;
    client.require_proof_if_registered()?;
    if !is_poll {
        clients::check_assertion(server, &claims, routes::TOKEN).map_err(bad)?;
    }
    let person = Some((claims.sub, assertion));
    retry::on_conflict(|| direct::grant(server, &client, person.clone(), params)).await
}

fn bad(problem: impl std::fmt::Display) -> Error {
    invalid_grant(format!("the assertion {problem}"))
}
