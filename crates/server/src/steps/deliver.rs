//! Handing over the token: what all three channels share, and polling.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use sayso_protocol::grant;
use sayso_protocol::token::TokenResponse;
use serde_json::json;

use crate::approvals::{self, Approval, DISCONNECTED, Kind, State, Step};
use crate::clients::AuthenticatedClient;
use crate::error::{Error, Result, invalid_grant, retry_after};
use crate::params::Params;
use crate::tokens::Authority;
use crate::works::{self, Line};
use crate::{Server, connections, retry};

pub async fn poll(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<Response> {
    let approval = find(server, client, params).await?;
    if let (Kind::Step(step), Some(_)) = (&approval.request.kind, &client.key) {
        client.require_key(step.key.as_deref(), "the request")?;
    }
    if let Some(token) = collect(server, client, &approval).await? {
        return Ok(Json(token).into_response());
    }
    let interval = server.lifetimes.poll_interval.get();
    server.pacing.poll(&approval.id, interval, server.now())?;
    let pending = Json(json!({"status": grant::PENDING_EVENT}));
    Ok((StatusCode::ACCEPTED, [(header::RETRY_AFTER, retry_after(interval))], pending)
        .into_response())
}

/// The client's own request, if it can still give a token.
pub(super) async fn find(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<Approval> {
    client.require_confidential()?;
    let request_code = params.require("request_code")?;
    let approval = approvals::by_handle(&mut server.db.read(), request_code, &client.id)
        .await?
        .filter(|approval| matches!(&approval.request.kind, Kind::Step(step) if !step.is_held))
        .ok_or_else(|| invalid_grant("this client has no request with that `request_code`"))?;
    approval.require_open()?;
    Ok(approval)
}

/// The token, for the one caller that gets there first. `None` while the person has not decided.
pub(super) async fn collect(
    server: &Server,
    client: &AuthenticatedClient,
    approval: &Approval,
) -> Result<Option<TokenResponse>> {
    approval.require_open()?;
    let (State::Approved, Kind::Step(step)) = (approval.state, &approval.request.kind) else {
        return Ok(None);
    };
    match retry::on_conflict(|| issue(server, client, approval, step)).await {
        // The draft has only a denial for this, and a denial must be the answer from then on.
        Err(refusal @ (Error::Refused(..) | Error::Ended(..) | Error::Denied(_))) => {
            let mut tx = server.db.write().await?;
            approvals::take_back(&mut tx, &approval.id).await?;
            tx.commit().await?;
            Err(if step.is_held { refusal } else { Error::Denied(DISCONNECTED) })
        }
        other => other,
    }
}

async fn issue(
    server: &Server,
    client: &AuthenticatedClient,
    approval: &Approval,
    step: &Step,
) -> Result<Option<TokenResponse>> {
    let mut tx = server.db.write().await?;
    approval.lock(&mut tx, None).await?;
    if !approvals::consume(&mut tx, &approval.id).await? {
        let current = approvals::by_id(&mut tx, &approval.id).await?;
        // Whoever won must be durable before anyone is told so.
        tx.commit().await?;
        return current.ok_or(Error::Expired)?.require_open().map(|()| None);
    }
    let connection = match &approval.connection_id {
        Some(id) => Some(connections::live(&mut tx, id).await?.ok_or(Error::Denied(DISCONNECTED))?),
        None => None,
    };
    let within = Line::all(&mut tx, step.instance_id.as_slice()).await?;
    let mut within = within.ok_or(Error::Denied(DISCONNECTED))?;
    if step.is_beyond_budget {
        within = works::create_approved(server, &mut tx, client, approval).await?;
    }
    if within.iter().any(|line| line.ending(server.now()).is_some()) {
        return Err(Error::Denied(DISCONNECTED));
    }
    let token = Authority::new(client, &approval.resource, approval.request.scope.clone())
        .through(connection.as_ref())
        .bounded_by(within)
        .for_step(step)
        .issue(server, &mut tx)
        .await?;
    tx.commit().await?;
    Ok(Some(token))
}
