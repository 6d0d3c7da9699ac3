//! The grants that need no browser: client credentials and JWT bearer (RFC 7523).

use http::HeaderMap;
use sayso_protocol::jose::{Assertion, Jwt};
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{MINIMAL_SCOPE, Scope, secret};
use serde_json::Value;
use url::Url;

use crate::flows::authenticate::{AuthenticatedClient, Presented};
use crate::flows::interaction::Interaction;
use crate::flows::issue::Authority;
use crate::flows::server::Server;
use crate::flows::works::create::Basis;
use crate::flows::works::{Applicant, Proposal, create};
use crate::flows::{admit, approve, authenticate, issue, plans, resources, works};
use crate::model::approval::{Approval, Kind, Request};
use crate::model::error::{
    DISCONNECTED, Error, Result, invalid_grant, invalid_request, invalid_scope,
};
use crate::model::grant::{Grant, GrantAssertion};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::locks::{Locked, on_conflict};
use crate::store::{connections, grants, locks, requests};

/// With no `person`, the client acts as itself.
pub async fn grant(
    server: &Server,
    client: &AuthenticatedClient,
    person: Option<(String, GrantAssertion)>,
    params: &Params,
) -> Result<TokenResponse> {
    client.require_confidential()?;
    let (sub, assertion) = person.unzip();
    client.require_standing(sub.as_deref())?;
    let details = params.details()?;
    let resource = works::target(&server.resources, client, params, &details)?;
    let scope = client.direct_scope(params.scope()?, &resource)?;
    let subject = sub.as_deref().into();
    let applicant = Applicant { client, subject, resource: &resource, scope: &scope };

    let mut sql = server.db.read();
    let connection = match &sub {
        Some(sub) => Some(connections::require(&mut sql, sub, &client.id, resource.id()).await?),
        None => None,
    };
    let proposals = applicant.review(server, &mut sql, &details).await?;
    applicant.learn(server, &proposals).await?;
    if proposals.iter().any(Proposal::needs_consent) {
        let details = proposals.iter().map(Proposal::to_json).collect();
        return Box::pin(with_consent(
            server,
            client,
            &applicant,
            sub.clone(),
            assertion,
            details,
            params,
        ))
        .await;
    }

    if sub.is_none() && details.is_empty() {
        let connection = admit::connect_itself(server, client, &resource).await?;
        let authority = Authority::new(client, resource.id(), scope).ending_with([connection]);
        return authority.issue(server, &mut sql).await;
    }
    let mut tx = locks::client_for(&server.db, &client.id, applicant.person().as_slice()).await?;
    if let Some(assertion) = assertion {
        requests::use_assertion(&mut tx, &assertion, &client.id).await?;
    }
    let issued = match connection {
        Some(connection) if details.is_empty() => {
            as_connected(server, &mut tx, client, &connection, scope).await?
        }
        _ => {
            Box::pin(bounded(server, &mut tx, client, &applicant, &details, Basis::Inherited))
                .await?
        }
    };
    tx.commit().await?;
    Ok(issued)
}

/// A plain token for a person, with no more than they have consented to at a login.
async fn as_connected(
    server: &Server,
    tx: &mut Locked,
    client: &AuthenticatedClient,
    connection_id: &str,
    scope: Scope,
) -> Result<TokenResponse> {
    let connection = connections::live(tx, connection_id).await?;
    let connection = connection.ok_or_else(|| invalid_grant(DISCONNECTED))?;
    let consented = grants::scopes_of(tx, connection_id).await?;
    let is_consented = |name| name == MINIMAL_SCOPE || consented.iter().any(|it| it.contains(name));
    if !scope.iter().all(is_consented) {
        return Err(invalid_scope("`scope` must be no wider than what the person consented to"));
    }
    let authority = Authority::new(client, &connection.resource, scope.clone());
    authority.through(Some(&connection)).issue(server, tx).await
}

async fn with_consent(
    server: &Server,
    client: &AuthenticatedClient,
    applicant: &Applicant<'_>,
    sub: Option<String>,
    assertion: Option<GrantAssertion>,
    details: Vec<Value>,
    params: &Params,
) -> Result<TokenResponse> {
    let Applicant { resource, scope, .. } = *applicant;
    let mut asked = Value::from(details.clone());
    // A field that the server filled in makes the same request as one that the client wrote.
    asked.sort_all_objects();
    let (asked, scope_text) = (asked.to_string(), scope.to_string());
    let who = [client.id.as_str(), sub.as_deref().unwrap_or_default(), resource.id().canonical()];
    // A copy of the request, with its assertion, must not collect a token for another key.
    let key = assertion.as_ref().and(client.key.as_deref());
    let request = who.into_iter().chain([&*scope_text, &*asked]).chain(key);
    let interaction = Interaction::new(client, request);
    let interaction = interaction.asserted(assertion).only(params.get("sayso_interaction"));
    let (mut tx, approval) = match interaction.resume(server).await? {
        Some(granted) => granted,
        None => {
            let kind = Kind::Work { return_to: return_to(client, params)? };
            let request = resources::request_at(client, resource, scope, kind).await?;
            let mut request = Request { instances: details, ..request };
            plans::put_into_words(server, client, &mut request).await?;
            let (principal, resource) = (applicant.person(), resource.id());
            let mut tx = locks::client_for(&server.db, &client.id, principal.as_slice()).await?;
            let standing =
                approve::principal_for(&mut tx, client, sub.as_deref(), resource).await?;
            let expires_at = server.now() + server.lifetimes.approval.get();
            let approval = Approval::new(client, sub, standing, resource, request, expires_at);
            interaction.begin(server, tx, approval).await?
        }
    };
    let (shown, decision) = (&approval.request.instances, Basis::Consented(&approval));
    let issued = bounded(server, &mut tx, client, applicant, shown, decision).await?;
    tx.commit().await?;
    Ok(issued)
}

fn return_to(client: &AuthenticatedClient, params: &Params) -> Result<Option<Url>> {
    let unregistered =
        || invalid_request("`redirect_uri` must be one that is registered for this client");
    let named = params.get("redirect_uri");
    named.map(|uri| client.callback(Some(uri)).ok_or_else(unregistered)).transpose()
}

/// Makes the instances, and the first tokens of a grant that holds them.
pub async fn bounded(
    server: &Server,
    tx: &mut Locked,
    client: &AuthenticatedClient,
    applicant: &Applicant<'_>,
    details: &[Value],
    decision: Basis<'_>,
) -> Result<TokenResponse> {
    let grant = Grant {
        id: secret::id(),
        client_id: client.id.clone(),
        connection: None,
        resource: applicant.resource.id().clone(),
        scope: applicant.scope.clone(),
        lineages: create::create(server, tx, applicant, details, decision).await?,
    };
    grants::insert(tx, &grant).await?;
    issue::for_grant(server, &grant, tx, client, None, None, None).await
}

/// The signature authenticates the client, so other credentials are optional. If they are sent,
/// they must hold.
pub async fn by_assertion(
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
        requests::assertion(&mut server.db.read(), &claims.iss, claims.jti.clone(), claims.exp)
            .await?;
    // A poll repeats the request as it was, with assertions that are by then used or expired.
    let is_poll = assertion.waiting_on.is_some();
    if !is_poll && Presented::has_proof(headers, params) {
        let caller = Presented::read(headers, params)?.client(server, paths::TOKEN).await?;
        if caller.id != claims.iss {
            return Err(bad("must have the client's id as `iss`"));
        }
    }
    if params.get("client_id").is_some_and(|named| named != claims.iss) {
        return Err(bad("must have the client's id as `iss`"));
    }
    let client = AuthenticatedClient::by_signature(server, &claims.iss, &jwt).await?;
    let client = client.map_err(bad)?.with_proof(server, headers, paths::TOKEN).await?;
    client.require_proof_if_registered()?;
    if !is_poll {
        authenticate::check_assertion(server, &jwt, &claims, paths::TOKEN).map_err(bad)?;
    }
    let person = Some((claims.sub, assertion));
    on_conflict(|| grant(server, &client, person.clone(), params)).await
}

fn bad(problem: impl std::fmt::Display) -> Error {
    invalid_grant(format!("the assertion {problem}"))
}
