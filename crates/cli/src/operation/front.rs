//! What every request from outside passes: admission, then its log line and its metrics.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::Request;
use axum::response::Response;
use sayso_net::{Handler, Peer, REQUEST_ID, RouteName};
use tracing::Instrument;
use tracing::field::Empty;

use super::{Node, health};

#[derive(Clone, Copy)]
pub enum Part {
    Server,
    /// The pages at their public address.
    Public,
    Gateway,
}

/// `inner` for a public listener. Probes go round the front, so that load cannot fail them.
pub fn front(node: &Arc<Node>, part: Part, inner: Handler) -> Handler {
    let (node, probes) = (Arc::clone(node), Handler::from(health::probes(node)));
    Handler::new(move |request| match request.uri().path() {
        health::LIVE | health::READY if !matches!(part, Part::Public) => probes.answer(request),
        _ => Box::pin(observe(Arc::clone(&node), part, request, inner.clone())),
    })
}

async fn observe(node: Arc<Node>, part: Part, request: Request, next: Handler) -> Response {
    let is_urgent = !matches!(part, Part::Gateway) && can_stop_agents(request.uri().path());
    let (part, admission) = match part {
        Part::Server | Part::Public => ("server", &node.server_admission),
        Part::Gateway => ("gateway", &node.gateway_admission),
    };
    let (started, method) = (Instant::now(), standard(request.method().as_str()));
    let peer = request.extensions().get::<Peer>().copied();
    let id = request.headers().get(REQUEST_ID).cloned();
    let request_id = id.as_ref().and_then(|id| id.to_str().ok());
    // At this level the span is there for whatever is logged inside it.
    let span = tracing::error_span!("request", request_id, client_id = Empty);
    let answer = admission.admit(peer, request, &next).instrument(span.clone());
    let mut response = if is_urgent { sayso_db::urgently(answer).await } else { answer.await };

    // A path or a query can hold a secret, so only the route's name is recorded.
    let route =
        response.extensions_mut().remove().map_or_else(|| "-".into(), |RouteName(name)| name);
    let (status, took) = (response.status().as_u16(), started.elapsed());
    let (peer, micros) = (peer.map(|it| tracing::field::display(it.0)), took.as_micros() as u64);
    tracing::info!(parent: &span, part, method, route = &*route, status, micros, peer, "answered");
    node.metrics.answered(part, route, status, took);
    response.headers_mut().extend(id.map(|id| (REQUEST_ID, id)));
    response
}

/// The pages on which a person logs in, withdraws, disconnects and stops.
fn can_stop_agents(path: &str) -> bool {
    let mut segments = path.rsplit('/');
    matches!(segments.next(), Some("login" | "stop"))
        || matches!(segments.next(), Some("agents" | "approvals" | "login" | "works"))
}

/// Any other method is the caller's own text.
fn standard(method: &str) -> &'static str {
    let known = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY"];
    known.into_iter().find(|name| *name == method).unwrap_or("other")
}
