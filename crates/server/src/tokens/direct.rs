//! The grants that need no browser: client credentials and JWT bearer (RFC 7523).

use sayso_db::Tx;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{MINIMAL_SCOPE, Scope, secret};
use serde_json::Value;
use url::Url;

use super::Authority;
use super::grants::{self, Grant};
use crate::approvals::{self, Approval, GrantAssertion, Interaction, Kind, Request};
use crate::clients::AuthenticatedClient;
use crate::error::{Result, invalid_grant, invalid_request, invalid_scope};
use crate::params::Params;
use crate::works::{self, Applicant, Decision, Proposal};
use crate::{Server, client_connections, connections, locks};

/// With no `person`, the client acts as itself.
pub(super) async fn grant(
    server: &Server,
    client: &AuthenticatedClient,
    person: Option<(String, GrantAssertion)>,
    params: &Params,
) -> Result<TokenResponse> {
    client.require_confidential()?;
    let (sub, assertion) = person.unzip();
    client.require_standing(sub.as_deref())?;
    let details = params.details()?;
    let resource = works::target(server, client, params, &details)?;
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
        return with_consent(server, client, &applicant, sub.clone(), assertion, details, params)
            .await;
    }

    if sub.is_none() && details.is_empty() {
        let connection = client_connections::open(server, client, &resource).await?;
        let authority = Authority::new(client, resource.id(), scope).ending_with([connection]);
        return authority.issue(server, &mut sql).await;
    }
    let mut tx = server.db.write().await?;
    locks::client_for(&mut tx, &client.id, applicant.person().as_slice()).await?;
    if let Some(assertion) = assertion {
        assertion.use_up(&mut tx, &client.id).await?;
    }
    let issued = match connection {
        Some(connection) if details.is_empty() => {
            as_connected(server, &mut tx, client, &connection, scope).await?
        }
        _ => bounded(server, &mut tx, client, &applicant, &details, Decision::Inherited).await?,
    };
    tx.commit().await?;
    Ok(issued)
}

/// A plain token for a person, with no more than they have consented to at a login.
async fn as_connected(
    server: &Server,
    tx: &mut Tx,
    client: &AuthenticatedClient,
    connection_id: &str,
    scope: Scope,
) -> Result<TokenResponse> {
    let connection = connections::live(tx, connection_id).await?;
    let connection = connection.ok_or_else(|| invalid_grant(approvals::DISCONNECTED))?;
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
            let request = Request::describing(client, resource, scope, kind).await?;
            let request = Request { instances: details, ..request };
            let (mut tx, resource) = (server.db.write().await?, resource.id());
            let standing =
                approvals::principal_for(&mut tx, client, sub.as_deref(), resource).await?;
            let expires_at = server.now() + server.lifetimes.approval.get();
            let approval = Approval::new(client, sub, standing, resource, request, expires_at);
            interaction.begin(server, tx, approval).await?
        }
    };
    let (shown, decision) = (&approval.request.instances, Decision::Consented(&approval));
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
pub(super) async fn bounded(
    server: &Server,
    tx: &mut Tx,
    client: &AuthenticatedClient,
    applicant: &Applicant<'_>,
    details: &[Value],
    decision: Decision<'_>,
) -> Result<TokenResponse> {
    let grant = Grant {
        id: secret::id(),
        client_id: client.id.clone(),
        connection: None,
        resource: applicant.resource.id().clone(),
        scope: applicant.scope.clone(),
        lines: works::create(server, tx, applicant, details, decision).await?,
    };
    grant.insert(tx).await?;
    grant.issue(server, tx, client, None, None, None).await
}
