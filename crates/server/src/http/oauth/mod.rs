//! The endpoints for clients and resources.

pub mod channels;
pub mod discovery;
pub mod endings;
pub mod ledgers;
pub mod plans;
pub mod reviews;
pub mod steps;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{HeaderMap, StatusCode};
use sayso_net::Peer;
use sayso_protocol::grant;
use sayso_protocol::tools::{MAX_SURVEY_BYTES, Verdicts};
use serde_json::{Value, json};

use super::Shared;
use crate::flows::accounts::lend;
use crate::flows::authenticate::Presented;
use crate::flows::grants::direct;
use crate::flows::tools;
use crate::flows::{budgets, consent, grants, propose, register, tokens};
use crate::model::error::invalid_request;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::locks::on_conflict;

pub async fn token(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    if params.get("grant_type") == Some(grant::JWT_BEARER) {
        return Ok(
            Json(Box::pin(direct::by_assertion(&server, &headers, &params)).await?).into_response()
        );
    }
    let client = Presented::read(&headers, &params)?.client(&server, paths::TOKEN).await?;
    let client = client.with_proof(&server, &headers, paths::TOKEN).await?;
    let grant_type = params.require("grant_type")?;
    if grant_type == grant::AGENT_AUTHORIZATION {
        return Box::pin(steps::poll(&server, &client, &params)).await;
    }
    client.require_proof_if_registered()?;
    let issued = on_conflict(|| grants::grant(&server, &client, grant_type, &params)).await?;
    Ok(Json(issued).into_response())
}

pub async fn introspect(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Response> {
    let presented = Presented::read(&headers, &params)?;
    let caller = presented.client_or_resource(&server, paths::INTROSPECT).await?;
    Ok(Json(tokens::introspect(&server, &caller, &params).await?).into_response())
}

pub async fn revoke(State(server): Shared, headers: HeaderMap, params: Params) -> Result<()> {
    let client = Presented::read(&headers, &params)?.client(&server, paths::REVOKE).await?;
    tokens::revoke(&server, &client, params.require("token")?).await
}

pub async fn register(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    Ok((StatusCode::CREATED, Json(register::register(&server, peer, body).await?)))
}

pub async fn push(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    params: Params,
) -> Result<(StatusCode, Json<Value>)> {
    register::read_document(&server, params.get("client_id").unwrap_or_default(), peer).await?;
    let client = Presented::read(&headers, &params)?.client(&server, paths::PUSH).await?;
    let client = client.with_proof(&server, &headers, paths::PUSH).await?;
    let request_uri = consent::push(&server, client, peer, params).await?;
    let body = json!({"request_uri": request_uri, "expires_in": consent::PUSH_LIFETIME.as_secs()});
    Ok((StatusCode::CREATED, Json(body)))
}

pub async fn complete(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Response> {
    let client = Presented::read(&headers, &params)?.client(&server, paths::COMPLETE).await?;
    tokens::complete(&server, &client, &params).await?;
    Ok(Json(json!({})).into_response())
}

pub async fn propose(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Response> {
    let client = Presented::read(&headers, &params)?.client(&server, paths::GUARDRAILS).await?;
    let id = propose::propose(&server, &client, &params).await?;
    Ok(Json(json!({"guardrail_id": id})).into_response())
}

pub async fn default_work(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let presented = Presented::read(&headers, &params)?;
    let resource = presented.resource(&server, paths::DEFAULT_WORK).await?;
    Ok(Json(match budgets::token(&server, &resource, params.require("token")?).await {
        Err(Error::Denied(_) | Error::Refused(..)) => budgets::no_token(),
        other => other?,
    }))
}

pub async fn credential(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Response> {
    let presented = Presented::read(&headers, &params)?;
    let resource = presented.resource(&server, paths::ACCOUNT_CREDENTIAL).await?;
    let resource = match params.get("server") {
        Some(name) => resource.member(name).cloned().ok_or_else(|| {
            Error::Unavailable(format!(
                "the server's [[resource]] for {} needs a [[resource.server]] named {name}",
                resource.id()
            ))
        })?,
        None => resource,
    };
    let (id, destination) = (resource.id(), params.require("destination")?);
    if resource.account.as_ref().is_none_or(|it| it.destination != destination) {
        return Err(Error::Unavailable(format!(
            "the server's [[resource]] for {id} needs an `account` with the gateway's `upstream` or `command`"
        )));
    }
    let loan = lend::lend(&server, &resource, params.require("sub")?, params.get("rejected"));
    Ok(Json(loan.await?).into_response())
}

pub async fn survey(
    State(server): Shared,
    uri: http::Uri,
    headers: HeaderMap,
    body: axum::body::Body,
) -> Result<Json<Verdicts>> {
    let (resource, _) =
        ledgers::sender_of_document(&server, &uri, &headers, paths::SURVEYS).await?;
    let survey = serde_json::from_slice(&sayso_net::read_body(body, MAX_SURVEY_BYTES).await?);
    let survey = survey.map_err(|why| invalid_request(format!("the body is no survey: {why}")))?;
    tools::note(&server.db, resource.id(), survey).await.map(Json)
}
