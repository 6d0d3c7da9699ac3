//! The grants of the token endpoint, and those that continue a login: the code, and the refresh token.

pub mod direct;
pub mod exchange;

use sayso_protocol::token::TokenResponse;
use sayso_protocol::{grant, secret};

use super::admit::Candidate;
use super::authenticate::AuthenticatedClient;
use super::server::Server;
use super::works::create::Basis;
use super::works::{Applicant, Proposal, Subject, create};
use super::{admit, end, issue, poll};
use crate::model::approval::{Kind, Request};
use crate::model::error::{Result, invalid_grant, invalid_request, unsupported_grant_type};
use crate::model::grant::Grant;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::store::{approvals, connections, grants, locks};

pub async fn grant(
    server: &Server,
    client: &AuthenticatedClient,
    grant_type: &str,
    params: &Params,
) -> Result<TokenResponse> {
    match grant_type {
        "authorization_code" => Box::pin(redeem(server, client, params)).await,
        "refresh_token" => Box::pin(rotate(server, client, params)).await,
        "client_credentials" => direct::grant(server, client, None, params).await,
        grant::TOKEN_EXCHANGE => Box::pin(exchange::narrow(server, client, params)).await,
        _ => Err(unsupported_grant_type("`grant_type` must be one of `grant_types_supported`")),
    }
}

pub async fn redeem(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<TokenResponse> {
    let unusable = || invalid_grant("the code is unknown, expired or already used");
    let (code, verifier) = (params.require("code")?, params.require("code_verifier")?);
    let approval = approvals::by_handle(&mut server.db.read(), code, &client.id).await?;
    let approval = approval.ok_or_else(unusable)?;
    let (Kind::Consent(consent), Some(connection_id)) =
        (&approval.request.kind, &approval.connection_id)
    else {
        return Err(unusable());
    };
    if !(43..=128).contains(&verifier.len()) {
        return Err(invalid_grant("`code_verifier` must have 43 to 128 characters"));
    }
    if !secret::equal(&secret::hash(verifier), &consent.code_challenge) {
        return Err(invalid_grant("`code_verifier` must match the `code_challenge`"));
    }
    if params.get("redirect_uri").is_some_and(|uri| !consent.callback.is(uri)) {
        return Err(invalid_grant("`redirect_uri` must be the one that the code was sent to"));
    }
    client.require_key(consent.key.as_deref(), "the code")?;

    let (mut tx, lost) = poll::consume(&server.db, &approval).await?;
    if lost.is_some() {
        // A second use with the right verifier means that one of the two is a thief.
        drop(tx);
        end::grant(&server.db, &approval.id, Some(&approval.principal), &Party::Server, false)
            .await?;
        return Err(unusable());
    }
    let connection = connections::live(&mut tx, connection_id).await?.ok_or_else(unusable)?;
    let Request { scope, instances, .. } = &approval.request;
    let resource = server.resources.choose(client, Some(approval.resource.as_str()))?;
    let subject = Subject::Person(&connection.sub);
    let applicant = Applicant { client, subject, resource: &resource, scope };
    // Some clients send the details again. Anything but the same would go unheeded.
    let repeated = applicant.review(server, &mut tx, &params.details()?).await?;
    let asked = approval.request.narrowed.as_ref().map_or(instances, |it| &it.asked);
    if !repeated.is_empty() && !repeated.iter().map(Proposal::to_json).eq(asked.iter().cloned()) {
        return Err(invalid_request(
            "`authorization_details` differs from what was approved; narrow by token exchange",
        ));
    }
    let lineages =
        create::create(server, &mut tx, &applicant, instances, Basis::Consented(&approval));
    let grant = Grant {
        lineages: lineages.await?,
        id: approval.id.clone(),
        client_id: client.id.clone(),
        connection: Some(connection),
        resource: approval.resource.clone(),
        scope: scope.clone(),
    };
    grants::insert(&mut tx, &grant).await?;
    let issued =
        issue::for_grant(server, &grant, &mut tx, client, None, params.get("resource"), None)
            .await?;
    tx.commit().await?;
    Ok(issued)
}

/// Rotates a refresh token, with reuse detection (RFC 9700, section 4.14.2).
pub async fn rotate(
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
    let found = grants::find_token(&mut server.db.read(), token).await?;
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
        admit::learn(server, candidate, &resource).await?;
    }

    let mut tx = locks::record(&server.db, &grant.id, None).await?;
    // It may have ended while this waited.
    let grant = grants::live(&mut tx, grant.id.clone()).await?.ok_or_else(unusable)?;
    if !grants::use_token(&mut tx, &token).await? {
        // Either this caller or the last one stole the token. Ending needs the person's lock too.
        drop(tx);
        end::grant(&server.db, &grant.id, grant.principal(), &Party::Server, true).await?;
        tracing::warn!(client = client.id, "a refresh token was reused; all that it held is ended");
        return Err(invalid_grant(
            "the refresh token was used before; the person must consent again",
        ));
    }
    let issued =
        issue::for_grant(server, &grant, &mut tx, client, params.scope()?, named, Some(&token))
            .await?;
    tx.commit().await?;
    Ok(issued)
}
