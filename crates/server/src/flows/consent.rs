//! The authorization code flow, in which a person connects an agent.

use std::sync::Arc;
use std::time::Duration;

use sayso_net::Peer;
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{ErrorCode, Scope, secret};
use serde_json::Value;

use super::authenticate::AuthenticatedClient;
use super::resources;
use super::resources::Resource;
use super::server::Server;
use super::works::{Applicant, Proposal, Subject};
use super::{admit, approve, plans, works};
use crate::model::approval::{Approval, Kind, Request};
use crate::model::client::Client;
use crate::model::consent::{Callback, Consent};
use crate::model::error::{Error, Result, invalid_request, invalid_target};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::store::locks::Locked;
use crate::store::{approvals, attempts, clients, locks, requests};

const TIME_TO_DECIDE: Duration = Duration::from_secs(600);
const CODE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_EXAMPLES: usize = 4;
/// Long enough to log in, since the request is used up only after that.
pub const PUSH_LIFETIME: Duration = Duration::from_secs(600);
const PREFIX: &str = "urn:ietf:params:oauth:request_uri:";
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

pub struct AuthorizationRequest {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub code_challenge: String,
    pub key: Option<String>,
    pub instances: Vec<Value>,
}

impl AuthorizationRequest {
    pub async fn read(
        server: &Server,
        client: &Client,
        params: &Params,
        subject: Subject<'_>,
    ) -> Result<Self> {
        if params.require("response_type")? != "code" {
            let description = "`response_type` must be code".to_owned();
            return Err(Error::Refused(ErrorCode::UnsupportedResponseType, description));
        }
        let code_challenge = params.require("code_challenge")?.to_owned();
        if params.get("code_challenge_method") != Some("S256") || code_challenge.len() != 43 {
            return Err(invalid_request(
                "`code_challenge_method` must be S256, with an unpadded base64url `code_challenge`",
            ));
        }
        let key = params.get("dpop_jkt").map(str::to_owned);
        if key.as_ref().is_some_and(|it| it.len() != 43) {
            return Err(invalid_request("`dpop_jkt` must be a SHA-256 thumbprint in base64url"));
        }
        let details = params.details()?;
        let resource = works::target(&server.resources, client, params, &details)?;
        let scope = client.direct_scope(params.scope()?, &resource)?;
        let applicant = Applicant { client, subject, resource: &resource, scope: &scope };
        let proposals = applicant.review(server, &mut server.db.read(), &details).await?;
        if let Subject::Person(_) = subject {
            applicant.learn(server, &proposals).await?;
        }
        let instances = proposals.iter().map(Proposal::to_json).collect();
        Ok(Self { resource, scope, code_challenge, key, instances })
    }
}

pub async fn begin(
    server: &Server,
    client: &Client,
    session: &Session,
    request: AuthorizationRequest,
    callback: Callback,
    request_uri: Option<&str>,
) -> Result<Approval> {
    let AuthorizationRequest { resource, scope, code_challenge, key, instances } = request;
    let examples = examples(client, &resource, |name| !scope.contains(name)).await;
    let kind = Kind::Consent(Consent { callback, code_challenge, key, examples });
    let mut request =
        Request { instances, ..resources::request_at(client, &resource, &scope, kind).await? };
    plans::put_into_words(server, client, &mut request).await?;
    let (sub, expires_at) = (&session.person.sub, server.now() + TIME_TO_DECIDE);
    let (acts_for, standing) = (Some(sub.clone()), (sub.clone(), None));
    let approval = Approval::new(client, acts_for, standing, resource.id(), request, expires_at);
    let mut tx = locks::approval(&server.db, &approval, None).await?;
    clients::keep(&mut tx, client).await?;
    if let Some(request_uri) = request_uri {
        requests::use_pushed(&mut tx, request_uri).await?;
    }
    let (tx, approval) = approve::submit(server, tx, approval, None).await?;
    tx.commit().await?;
    Ok(approval)
}

/// The riskiest first. A resource that is down leaves the page with its general examples.
async fn examples(
    client: &Client,
    resource: &Arc<Resource>,
    needs_approval: impl Fn(&str) -> bool,
) -> Vec<ScopeDescription> {
    let names: Vec<&str> = resource.scopes().iter().collect();
    let mut examples = Vec::new();
    for name in names {
        if client.may_seek(name, resource) && needs_approval(name) {
            examples.extend(resource.description(name).await.ok().flatten());
        }
    }
    examples.sort_by_key(|example| std::cmp::Reverse(example.risk));
    examples.truncate(MAX_EXAMPLES);
    examples
}

/// Acts on the decision, and says where the person's browser goes next.
pub async fn conclude(
    server: &Server,
    tx: &mut Locked,
    session: &Session,
    approval: &Approval,
    consent: &Consent,
    (approved, note): (bool, Option<&str>),
) -> Result<String> {
    if !approved {
        return Ok(consent
            .callback
            .with_error(&server.issuer, &Error::Denied("the request was denied").noted(note)));
    }
    let Approval { id, principal, client_id, resource, .. } = approval;
    let resource = server.resources.find(resource.as_str());
    let resource = resource.ok_or_else(|| invalid_target("the resource is no longer served"))?;
    let connection_id = admit::connect(server, tx, principal, client_id, &resource).await?;
    // The same for a second tap in this browser.
    let code = secret::hash_parts(["code", &session.key.0, id]);
    if !approvals::attach_code(tx, id, &code, &connection_id, server.now() + CODE_LIFETIME).await? {
        return Err(Error::Consumed);
    }
    Ok(consent.callback.with(&server.issuer, &[("code", &code)]))
}

/// Stores a pushed request (RFC 9126), and gives its `request_uri`.
pub async fn push(
    server: &Server,
    client: AuthenticatedClient,
    peer: Peer,
    mut params: Params,
) -> Result<String> {
    if params.get("request_uri").is_some() {
        return Err(invalid_request("a pushed request cannot have a `request_uri`"));
    }

    if let Some(key) = &client.key {
        client.require_key(params.get("dpop_jkt"), "`dpop_jkt` says the code")?;
        params.set("dpop_jkt", key);
    }
    Callback::read(&client, &params)?;
    AuthorizationRequest::read(server, &client, &params, Subject::Unknown).await?;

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
    let expires_at = server.now() + PUSH_LIFETIME;
    requests::push(&mut tx, &request_uri, &client.id, params.only(&KEPT), expires_at).await?;
    Ok(tx.commit().await.map(|()| request_uri)?)
}
