//! Redeeming an authorization code.

use sayso_protocol::secret;
use sayso_protocol::token::TokenResponse;

use super::grants::{self, Grant};
use crate::approvals::{self, Kind, Request};
use crate::clients::AuthenticatedClient;
use crate::error::{Result, invalid_grant, invalid_request};
use crate::params::Params;
use crate::party::Party;
use crate::works::{self, Applicant, Decision, Proposal, Subject};
use crate::{Server, connections};

pub(super) async fn redeem(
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

    let mut tx = server.db.write().await?;
    approval.lock(&mut tx, None).await?;
    if !approvals::consume(&mut tx, &approval.id).await? {
        // A second use with the right verifier means that one of the two is a thief.
        grants::end(&mut tx, &approval.id, &Party::Server).await?;
        tx.commit().await?;
        return Err(unusable());
    }
    let connection = connections::live(&mut tx, connection_id).await?.ok_or_else(unusable)?;
    let Request { scope, instances, .. } = &approval.request;
    let resource = server.resources.choose(client, Some(approval.resource.as_str()))?;
    let subject = Subject::Person(&connection.sub);
    let applicant = Applicant { client, subject, resource: &resource, scope };
    // Some clients send the details again. Anything but the same would go unheeded.
    let repeated = applicant.review(server, &mut tx, &params.details()?).await?;
    if !repeated.is_empty() && !repeated.iter().map(Proposal::to_json).eq(instances.iter().cloned())
    {
        return Err(invalid_request(
            "`authorization_details` differs from what was approved; narrow by token exchange",
        ));
    }
    let lines =
        works::create(server, &mut tx, &applicant, instances, Decision::Consented(&approval));
    let grant = Grant {
        lines: lines.await?,
        id: approval.id.clone(),
        client_id: client.id.clone(),
        connection: Some(connection),
        resource: approval.resource.clone(),
        scope: scope.clone(),
    };
    grant.insert(&mut tx).await?;
    let issued = grant.issue(server, &mut tx, client, None, params.get("resource"), None).await?;
    tx.commit().await?;
    Ok(issued)
}
