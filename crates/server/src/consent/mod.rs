//! The authorization code flow, in which a person connects an agent.

mod callback;
mod pushed;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use callback::Callback;
use http::{HeaderMap, Uri};
pub use pushed::push;
use request::AuthorizationRequest;
use sayso_db::Tx;
use sayso_net::Peer;
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{ErrorCode, secret};
use serde::{Deserialize, Serialize};

use crate::approvals::{self, Approval, Kind, Request};
use crate::clients::{self, Client};
use crate::error::{Error, Result, invalid_target};
use crate::pages::{Page, PageError};
use crate::params::Params;
use crate::people::Session;
use crate::resources::Resource;
use crate::works::Subject;
use crate::{Server, Shared, connections, routes};

const TIME_TO_DECIDE: Duration = Duration::from_secs(600);
const CODE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_EXAMPLES: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Consent {
    pub callback: Callback,
    pub code_challenge: String,
    /// The thumbprint of the only key with which the code can be redeemed.
    pub key: Option<String>,
    /// Things that the agent will have to ask for one at a time.
    pub examples: Vec<ScopeDescription>,
}

pub async fn authorize(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let query = Params::from_query(&uri)?;
    // Until the callback is known to be the client's own, errors stay on our page.
    let client = clients::seeking_consent(&server, query.require("client_id")?, peer).await?;
    let request_uri = query.get("request_uri");
    let pushed = match request_uri {
        Some(request_uri) => Some(pushed::find(&server, request_uri, &client.id).await?),
        None => None,
    };
    let params = pushed.as_ref().unwrap_or(&query);
    let callback = Callback::read(&client, params)?;
    let refuse = |error| callback.refuse(&server, &client, error);
    let session = Session::find(&server, &headers).await?;
    let subject = session.as_ref().map_or(Subject::Unknown, |it| Subject::Person(&it.person.sub));
    let request = match AuthorizationRequest::read(&server, &client, params, subject).await {
        Ok(request) => request,
        Err(error) => return refuse(error),
    };
    let Some(session) = session else {
        let query = uri.query().unwrap_or_default();
        return Err(PageError::LoginNeeded(format!("{}?{query}", routes::AUTHORIZE)));
    };
    match begin(&server, &client, &session, request, callback.clone(), request_uri).await {
        Ok(approval) => Ok(Redirect::to(&approval.url(&server)).into_response()),
        // The agent can do nothing about this, and the person must read whom to ask.
        Err(error @ Error::Refused(ErrorCode::AccessDenied, _)) => Err(error.into()),
        Err(error) => refuse(error),
    }
}

async fn begin(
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
    let request =
        Request { instances, ..Request::describing(client, &resource, &scope, kind).await? };
    let (sub, expires_at) = (&session.person.sub, server.now() + TIME_TO_DECIDE);
    let (acts_for, standing) = (Some(sub.clone()), (sub.clone(), None));
    let approval = Approval::new(client, acts_for, standing, resource.id(), request, expires_at);
    let mut tx = server.db.write().await?;
    approval.lock(&mut tx, None).await?;
    clients::keep(&mut tx, client).await?;
    if let Some(request_uri) = request_uri {
        pushed::use_up(&mut tx, request_uri).await?;
    }
    let (tx, approval) = approvals::submit(server, tx, approval, None).await?;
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
    tx: &mut Tx,
    approval: &Approval,
    consent: &Consent,
    approved: bool,
) -> Result<String> {
    if !approved {
        return Ok(consent.callback.with_error(server, &Error::Denied("the request was denied")));
    }
    let Approval { id, principal, client_id, resource, .. } = approval;
    let resource = server.resources.find(resource.as_str());
    let resource = resource.ok_or_else(|| invalid_target("the resource is no longer served"))?;
    let connection_id = connections::open(server, tx, principal, client_id, &resource).await?;
    let code = secret::generate();
    if !approvals::attach_code(tx, id, &code, &connection_id, server.now() + CODE_LIFETIME).await? {
        return Err(Error::Consumed);
    }
    Ok(consent.callback.with(server, &[("code", &code)]))
}
