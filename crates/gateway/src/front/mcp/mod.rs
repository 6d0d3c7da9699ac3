//! An MCP server behind the gateway.
//!
//! A client's message is read strictly and written anew from the parts that are known, so the server
//! gets exactly what was judged. Revisions are passed through, never translated.

pub mod endpoint;
pub mod group;
pub mod handles;
pub mod patience;
pub mod relay;
pub mod session;
pub mod visible;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use endpoint::Endpoint;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode, header};
use relay::{Given, Turn, input};
use sayso_guard::{Caller, Refusal};
use sayso_net::{Slot, media_type, read_body};
use serde_json::Value;

use super::Gateway;
use super::lane::Lane;
use crate::upstream::Agent;
use crate::upstream::identity::Identity;
use crate::upstream::mcp::Peer;
use crate::upstream::wire::event::{Answer, Fault};
use crate::upstream::wire::message::{Incoming, Message};
use crate::upstream::wire::{STATELESS, headers, message};

const MAX_REQUEST_BYTES: usize = 4 * 1024 * 1024;

pub async fn answer(
    endpoint: &Arc<Endpoint>,
    request: Request,
    gateway: &Gateway,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    if let Err(fault) = check_address(endpoint, head.uri.path(), &head.headers) {
        return Ok(Answer::from(fault).into_response());
    }
    let caller = endpoint.guard.authenticate(&head).await?;
    tracing::Span::current().record("client_id", caller.client_id());
    let (slot, lane) = (gateway.admit(&caller).await?, gateway.lanes.for_body(&body, &caller));
    // Boxed, so that a safe route's requests do not pay for room they never use.
    lane.clone().run(Box::pin(serve(Arc::clone(endpoint), head, body, caller, slot, lane))).await
}

async fn serve(
    endpoint: Arc<Endpoint>,
    head: Parts,
    body: Body,
    caller: Caller,
    slot: Slot<Agent>,
    lane: Lane,
) -> Result<Response, Refusal> {
    let endpoint = &endpoint;
    let incoming = match head.method {
        Method::POST => read(&head.headers, body).await.map(Some),
        Method::GET | Method::DELETE => Ok(None),
        _ => Err(Fault::post_only()),
    };
    let id = incoming.as_ref().ok().and_then(|it| it.as_ref()?.request_id());
    // A call is left to its rule, which also takes a token that was approved for it.
    if !matches!(&incoming, Ok(Some(Incoming::Message(it))) if it.name().is_some()) {
        endpoint.enforcer.permit_safe(&caller)?;
    }
    let identity = Identity::of(&endpoint.server.api, &endpoint.enforcer, &caller).await?;
    let headers = &head.headers;
    let identity = match identity.with_account(endpoint.accounts.as_ref(), &caller).await {
        Ok(identity) => identity,
        Err(problem) => {
            return Ok(without_account(problem.into(), incoming.ok().flatten(), headers));
        }
    };
    let response = match incoming
        .and_then(|it| Ok((it, endpoint.peer(&caller, identity, headers)?)))
    {
        Ok((incoming, peer)) if endpoint.group.is_some() => {
            let visit = group::Visit { endpoint: Arc::clone(endpoint), peer, caller };
            Box::pin(visit.serve(incoming, &head, Turn { slot: Arc::new(slot), lane })).await
        }
        Ok((Some(incoming), peer)) => {
            post(endpoint, peer, incoming, headers, caller, slot, lane).await
        }
        Ok((None, peer)) => {
            Box::pin(session::listen_or_close(endpoint, peer, &head.method, headers, caller)).await
        }
        Err(fault) => Err(fault),
    };
    let mut response = response.unwrap_or_else(|fault| {
        let fault = if id.is_some() { fault } else { fault.in_status() };
        Answer::from(fault).to(id.as_ref()).into_response()
    });
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("POST"));
    }
    Ok(response)
}

fn without_account(fault: Fault, incoming: Option<Incoming>, headers: &HeaderMap) -> Response {
    let id = incoming.as_ref().and_then(Incoming::request_id);
    let mut answer = Answer::from(if id.is_some() { fault } else { fault.in_status() });
    if matches!(incoming, Some(Incoming::Message(it)) if it.method == "tools/call") {
        let is_stateless = headers::version(headers).is_ok_and(|it| it == Some(STATELESS));
        answer = answer.with_account_as_result(is_stateless);
    }
    answer.to(id.as_ref()).into_response()
}

fn check_address(endpoint: &Endpoint, path: &str, headers: &HeaderMap) -> Result<(), Fault> {
    let (resource, others) = (&endpoint.server.api.resource, &endpoint.server.settings.origins);
    let is_allowed = |origin: &header::HeaderValue| {
        *origin == resource.origin() || others.iter().any(|other| origin == other)
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_allowed) {
        let words = "pages from this origin may not call this MCP server";
        return Err(Fault::http(StatusCode::FORBIDDEN, words));
    }
    if path != resource.url().path() {
        let words = format!("the MCP server is at {resource}");
        return Err(Fault::http(StatusCode::NOT_FOUND, words));
    }
    Ok(())
}

async fn post(
    endpoint: &Arc<Endpoint>,
    mut peer: Peer,
    incoming: Incoming,
    headers: &HeaderMap,
    caller: Caller,
    slot: Slot<Agent>,
    lane: Lane,
) -> Result<Response, Fault> {
    let mut message = match incoming {
        Incoming::Message(message) => *message,
        Incoming::Response(message) => {
            session::join(endpoint, &mut peer, headers).await?;
            Box::pin(input::answer(endpoint, &peer, caller, message)).await?;
            return Ok(StatusCode::ACCEPTED.into_response());
        }
    };
    headers::check_mirrors(headers, peer.version, &mut message)?;
    message::admit(&mut message, peer.version == Some(STATELESS))?;
    if message.method == "initialize" {
        return Box::pin(session::initialize(endpoint, peer, message)).await;
    }
    session::join(endpoint, &mut peer, headers).await?;
    if message.id.is_none() {
        return Box::pin(notify(endpoint, &peer, &message))
            .await
            .map(|()| StatusCode::ACCEPTED.into_response());
    }
    let is_subscription = message.method == "subscriptions/listen";
    let slot = if is_subscription { endpoint.stream_slot(&caller)? } else { slot };
    let ended =
        Arc::clone(endpoint).access_ended(caller.clone(), peer.identity.clone(), !is_subscription);
    let hold = patience::hold(&endpoint.server.api, &peer, headers, &message);
    let (given, turn) = (Given { hold, ..Given::default() }, Turn { slot: Arc::new(slot), lane });
    relay::respond(relay::begin(endpoint, peer, caller, message, given, turn), ended).await
}

async fn notify(endpoint: &Endpoint, peer: &Peer, message: &Message) -> Result<(), Fault> {
    match message.method.as_str() {
        "notifications/cancelled" => {
            endpoint.running.cancel(peer, message.params.get("requestId").unwrap_or(&Value::Null));
            Ok(())
        }
        "notifications/roots/list_changed" => Ok(()),
        _ => peer.tell(message.line(None)).await,
    }
}

async fn read(headers: &HeaderMap, body: Body) -> Result<Incoming, Fault> {
    let is_json = media_type(headers).is_some_and(|it| it.essence_str() == "application/json");
    if !is_json || headers.get(header::CONTENT_ENCODING).is_some_and(|it| it != "identity") {
        let words = "send the body as application/json, without `Content-Encoding`";
        return Err(Fault::http(StatusCode::UNSUPPORTED_MEDIA_TYPE, words));
    }
    let bytes = read_body(body, MAX_REQUEST_BYTES).await;
    Incoming::parse(&bytes.map_err(|error| Fault::http(error.status(), error))?)
}
