//! The endpoints of a step: for its agent, and for a resource that leaves a detail or holds a call.

use std::num::IntErrorKind;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, Uri, header};
use sayso_net::read_body;
use sayso_protocol::detail::{Detail, MAX_DETAIL_BYTES};
use sayso_protocol::held::Held;
use sayso_protocol::{grant, secret};
use serde_json::{Value, json};

use crate::flows::authenticate::{AuthenticatedClient, Presented};
use crate::flows::server::Server;
use crate::flows::{poll, steps};
use crate::http::{Shared, retry_after};
use crate::model::approval::{ApprovalState, Kind};
use crate::model::error::{Error, Result, invalid_request, unsupported_grant_type};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::requests;

/// Nobody reads and decides faster.
const MIN_TIMEOUT_SECONDS: u64 = 5;
const MAX_WAIT: Duration = Duration::from_secs(25);

pub async fn request(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let presented = Presented::read(&headers, &params)?;
    let client = presented.client(&server, paths::AGENT_AUTHORIZATION).await?;
    client.require_confidential()?;
    let client = client.with_proof(&server, &headers, paths::AGENT_AUTHORIZATION).await?;
    client.require_proof_if_registered()?;
    if params.require("grant_type")? != grant::AGENT_AUTHORIZATION {
        let description = format!("`grant_type` must be {}", grant::AGENT_AUTHORIZATION);
        return Err(unsupported_grant_type(description));
    }
    let compact = params.require("scope_challenge")?;
    let timeout = timeout(params.get("timeout"))?;
    let (approval, request_code) = steps::request(&server, &client, compact, timeout).await?;

    let issuer = &server.issuer;
    let mut response = json!({
        "request_code": request_code,
        "token_endpoint": issuer.join(paths::TOKEN),
        "expires_in": server.db.clock().until(approval.expires_at).as_millis().div_ceil(1000) as u64,
        "poll_interval": server.lifetimes.poll_interval.get().as_secs(),
        "poll_sse_endpoint": issuer.join(paths::AGENT_EVENTS),
        "poll_ws_endpoint": issuer.join(paths::AGENT_SOCKET).replacen("http", "ws", 1),
    });
    // A request that policy has approved needs nobody's attention.
    if let (Some(members), ApprovalState::Pending) = (response.as_object_mut(), approval.state)
        && let Some(url) = server.url_for_agent(&approval)
    {
        members.insert("user_approval_endpoint".to_owned(), url.into());
    }
    Ok(Json(response))
}

fn timeout(timeout: Option<&str>) -> Result<Option<Duration>> {
    match timeout.map(str::parse::<u64>) {
        None => Ok(None),
        Some(Ok(seconds @ MIN_TIMEOUT_SECONDS..)) => Ok(Some(Duration::from_secs(seconds))),
        Some(Err(error)) if *error.kind() == IntErrorKind::PosOverflow => Ok(None),
        Some(_) => Err(invalid_request(format!(
            "`timeout` must be a whole number of seconds; the minimum is {MIN_TIMEOUT_SECONDS}"
        ))),
    }
}

pub async fn poll(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<Response> {
    let approval = steps::find(&server.db, client, params).await?;
    if let (Kind::Step(step), Some(_)) = (&approval.request.kind, &client.key) {
        client.require_key(step.key.as_deref(), "the request")?;
    }
    if let Some(token) = steps::collect(server, client, &approval).await? {
        return Ok(Json(token).into_response());
    }
    let interval = poll::pace(server, &approval)?;
    let pending = Json(json!({"status": grant::PENDING_EVENT}));
    Ok((StatusCode::ACCEPTED, [(header::RETRY_AFTER, retry_after(interval))], pending)
        .into_response())
}

pub async fn leave_detail(
    State(server): Shared,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let (resource, params) =
        super::ledgers::sender_of_document(&server, &uri, &headers, paths::DETAILS).await?;
    let owner =
        requests::detail_owner(resource.id(), params.require("agent")?, params.require("subject")?);
    let body = read_body(body, MAX_DETAIL_BYTES).await?;
    let checked = tokio::task::spawn_blocking(move || {
        let unusable =
            |why: &dyn std::fmt::Display| invalid_request(format!("the body is no detail: {why}"));
        let content = String::from_utf8(body.into()).map_err(|why| unusable(&why))?;
        serde_json::from_str::<Detail>(&content).map_err(|why| unusable(&why))?;
        Ok::<_, Error>((secret::hash(&content), content))
    });
    let (hash, content) = checked.await.map_err(Error::internal)??;

    steps::leave_detail(&server.db, &owner, &hash, &content).await
}

pub async fn held(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, paths::HELD).await?;
    if let Some(id) = params.get("await") {
        let timeout = params.require("timeout")?.parse().map(Duration::from_secs);
        let timeout =
            timeout.map_err(|_| invalid_request("`timeout` must be a whole number of seconds"))?;
        let is_pending = steps::wait(&server, &resource, id, timeout.min(MAX_WAIT)).await?;
        return Ok(Json(json!({"pending": is_pending})).into_response());
    }
    let (token, challenge) = (params.require("token")?, params.require("scope_challenge")?);
    for_agent(steps::hold(&server, &resource, token, challenge, params.get("joined")).await)
}

pub fn for_agent(held: Result<Held>) -> Result<Response> {
    let answer = match held {
        Ok(answer) => answer,
        Err(Error::Consumed) => Held::Used,
        Err(Error::Expired) => Held::Denied { description: "nobody decided in time".to_owned() },
        // These are about the agent's call and not the resource's, so they are for it to pass on.
        Err(
            error @ (Error::Denied(_)
            | Error::Noted(..)
            | Error::Refused(..)
            | Error::Ended(..)
            | Error::SlowDown(..)),
        ) => Held::Denied { description: error.to_string() },
        Err(error) => return Err(error),
    };
    Ok(Json(answer).into_response())
}
