//! Token exchange (RFC 8693), which here can only narrow.

use std::sync::Arc;

use sayso_db::Sql;
use sayso_protocol::ending::EndReason;
use sayso_protocol::grant::ACCESS_TOKEN_URN;
use sayso_protocol::token::{AccessClaims, TokenResponse};
use sayso_protocol::{ErrorCode, MINIMAL_SCOPE, Scope};
use serde_json::Value;

use super::direct;
use crate::flows::admit::Candidate;
use crate::flows::authenticate::AuthenticatedClient;
use crate::flows::issue::Authority;
use crate::flows::server::Server;
use crate::flows::works::create::Basis;
use crate::flows::works::{Applicant, Subject, create};
use crate::flows::{admit, tokens};
use crate::model::error::{
    Error, Result, invalid_request, invalid_scope, invalid_target, unauthorized_client,
};
use crate::model::params::Params;
use crate::store::{clients, endings, instances, locks};

pub async fn narrow(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<TokenResponse> {
    let mut sql = server.db.read();
    check_token_types(params)?;
    let subject = live(server, &mut sql, params, "subject_token").await?;
    if params.get("actor_token").is_some()
        && live(server, &mut sql, params, "actor_token").await?.client_id != client.id
    {
        return Err(invalid_request("`actor_token` must be the calling client's own"));
    }
    let is_handed_over = subject.client_id != client.id;
    if is_handed_over {
        require_delegate(&mut sql, client, &subject.client_id).await?;
    } else {
        // A delegate cannot have the key, and is known by its own credential instead.
        client.require_key(subject.key(), "`subject_token`")?;
    }
    if subject.step.is_some() {
        return Err(invalid_request("a token that was approved for one step cannot be exchanged"));
    }
    let held = instances::of_token(&mut sql, &subject).await?;
    if held.is_empty() {
        return Err(invalid_request("`subject_token` holds no instance, so it can give none"));
    }

    let mut details = params.details()?;
    let resource = server.resources.choose(client, target(params, &subject, &details)?)?;
    let held: Vec<_> = held.into_iter().filter(|lineage| lineage.is_at(resource.id())).collect();
    let Some(principal) = held.first().map(|lineage| lineage.own.principal.clone()) else {
        return Err(invalid_target("`resource` must be among the `locations` of the instance"));
    };
    admit::learn(server, Candidate::acting_for(&client.id, &principal), &resource).await?;
    let mut widest = subject.scope.clone();
    if !subject.aud.includes(resource.id()) {
        widest = if widest.contains(MINIMAL_SCOPE) { Scope::minimal() } else { Scope::default() };
    }
    let scope = params.scope()?.unwrap_or_else(|| widest.clone());
    if !widest.covers(&scope) {
        return Err(invalid_scope("`scope` must be no wider than that of `subject_token`"));
    }

    // Such a token is no way round refreshing, or revocation.
    let dependent = Authority::new(client, resource.id(), scope.clone())
        .ending_with(subject.descends_from.iter().chain([&subject.jti]).cloned())
        .not_after(subject.exp);
    let mut issued = if details.is_empty() && !is_handed_over {
        // The same instances at another location.
        dependent.bounded_by(held).issue(server, &mut sql).await?
    } else {
        if details.is_empty() {
            details = held.iter().map(|lineage| lineage.own.content.clone()).collect();
        }
        let scope = client.direct_scope(Some(scope), &resource)?;
        let subject = Subject::OfToken(&held);
        let applicant = Applicant { client, subject, resource: &resource, scope: &scope };
        let mut tx = locks::client_for(&server.db, &client.id, &[&principal]).await?;
        let decision = Basis::Inherited;
        let issued = if client.is_public() {
            // Whoever has seen the token can pass for this client, so it earns no refresh token.
            let mut lineages =
                create::create(server, &mut tx, &applicant, &details, decision).await?;
            lineages.retain(|lineage| lineage.is_at(resource.id()));
            dependent.bounded_by(lineages).issue(server, &mut tx).await?
        } else {
            direct::bounded(server, &mut tx, client, &applicant, &details, decision).await?
        };
        tx.commit().await?;
        issued
    };
    issued.issued_token_type = Some(ACCESS_TOKEN_URN.to_owned());
    Ok(issued)
}

fn check_token_types(params: &Params) -> Result<()> {
    params.require("subject_token_type")?;
    if params.get("actor_token").is_some() {
        params.require("actor_token_type")?;
    }
    for name in ["subject_token_type", "actor_token_type", "requested_token_type"] {
        if params.get(name).is_some_and(|kind| kind != ACCESS_TOKEN_URN) {
            return Err(invalid_request(format!("`{name}` must be {ACCESS_TOKEN_URN}")));
        }
    }
    Ok(())
}

async fn live(server: &Server, sql: &mut Sql, params: &Params, name: &str) -> Result<AccessClaims> {
    let unusable = || invalid_request(format!("`{name}` is unknown, expired or revoked"));
    let claims = tokens::verify(server, params.require(name)?).ok_or_else(unusable)?;
    match endings::of_token(sql, &claims).await? {
        None => Ok(Arc::unwrap_or_clone(claims)),
        Some(EndReason::Revoked) => Err(unusable()),
        Some(reason) => Err(Error::Ended(ErrorCode::InvalidRequest, reason)),
    }
}

async fn require_delegate(sql: &mut Sql, client: &AuthenticatedClient, of: &str) -> Result<()> {
    client.require_confidential()?;
    let first = clients::find(sql, of).await?;
    if !first.is_some_and(|first| first.registration.delegates.contains(&client.id)) {
        return Err(unauthorized_client(
            "`subject_token` is another client's, and this one is not listed as its delegate",
        ));
    }
    Ok(())
}

/// The resource named, or else the token's own, unless the new instances leave that out.
fn target<'a>(
    params: &'a Params,
    subject: &'a AccessClaims,
    details: &'a [Value],
) -> Result<Option<&'a str>> {
    let (resource, audience) = (params.get("resource"), params.get("audience"));
    if resource.zip(audience).is_some_and(|(resource, audience)| resource != audience) {
        return Err(invalid_target("a token is for one resource; name only one"));
    }
    let own = subject.aud.values().first().map(String::as_str);
    let lists = details.iter().map(|it| it.get("locations").and_then(Value::as_array));
    let elsewhere = lists.collect::<Option<Vec<_>>>().and_then(|lists| {
        let mut locations = lists.into_iter().flatten().filter_map(Value::as_str);
        let has_own =
            locations.clone().any(|it| it.parse().is_ok_and(|it| subject.aud.includes(&it)));
        locations.next().filter(|_| !has_own)
    });
    Ok(resource.or(audience).or(elsewhere).or(own))
}
