//! A request's way through the gateway.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;
use sayso_guard::internal::Parts;
use sayso_guard::{Guard, Refusal, StartError};
use sayso_net::{Handler, RouteName, Turn, Turns};
use tokio_util::sync::DropGuard;
use tower::{Layer, Service, service_fn};

use crate::agent::Agent;
use crate::judged::Judged;
use crate::lane::Lanes;
use crate::proxy::{self, Link};
use crate::request::{self, Inspected, is_for_host, share_origin};
use crate::{Api, mcp};

pub struct Gateway {
    /// The longest resource path first, so that the nearest one takes a request.
    apis: Vec<Served>,
    has_one_origin: bool,
    pub(crate) parts: Parts,
    pub(crate) agents: Turns<Agent>,
    pub(crate) lanes: Lanes,
    /// For each `Idempotency-Key`.
    pub(crate) keys: Turns<String>,
    /// Ends the streams and processes of MCP servers when a reload replaces this gateway.
    _open: DropGuard,
}

struct Served {
    api: Arc<Api>,
    guard: Guard,
    mcp: Option<Arc<mcp::Endpoint>>,
}

impl Gateway {
    /// Each agent has `share` requests served at once.
    pub async fn new(
        mut apis: Vec<Api>,
        parts: &Parts,
        share: usize,
    ) -> Result<Arc<Self>, StartError> {
        apis.sort_by_key(Api::precedence);
        let has_one_origin = share_origin(apis.iter().map(Api::resource));
        let closing = parts.shutdown.begun.child_token();
        let mut served = Vec::new();
        for api in apis.into_iter().map(Arc::new) {
            let guard = api.guard(&parts.issuer).assemble(parts).await?;
            let mcp = mcp::Endpoint::of(&api, &guard, parts, &closing);
            served.push(Served { api, guard, mcp });
        }
        Ok(Arc::new(Self {
            apis: served,
            has_one_origin,
            parts: parts.clone(),
            agents: Turns::new(share),
            lanes: Lanes::default(),
            keys: Turns::new(1),
            _open: closing.drop_guard(),
        }))
    }

    pub fn handler(self: &Arc<Self>) -> Handler {
        let gateway = Arc::clone(self);
        let service = service_fn(move |request| answer(Arc::clone(&gateway), request));
        let service = sayso_net::any_origin().layer(service);
        Handler::new(move |request| service.clone().call(request).map(|Ok(answer)| answer).boxed())
    }

    /// Starts calling the server, which will ask the handler for each API's keys.
    pub fn connect(&self) {
        self.apis.iter().for_each(|it| it.guard.connect());
    }

    pub fn can_sign(&self) -> bool {
        self.apis.iter().all(|it| it.guard.can_sign())
    }

    /// How many APIs lack the stream of endings.
    pub fn introspecting(&self) -> usize {
        self.apis.iter().filter(|it| !it.guard.is_following_endings()).count()
    }
}

async fn answer(gateway: Arc<Gateway>, request: Request) -> Result<Response, Infallible> {
    let mut name = None;
    let response = handle(&gateway, request, &mut name).await;
    Ok((name.map(|name| Extension(RouteName(name))), response).into_response())
}

async fn handle(
    gateway: &Arc<Gateway>,
    request: Request,
    name: &mut Option<Arc<str>>,
) -> Result<Response, Refusal> {
    let is_here = |it: &&Served| gateway.has_one_origin || is_for_host(&it.api.resource, &request);
    let here = Vec::from_iter(gateway.apis.iter().filter(is_here));
    let on_host = || here.iter().copied();
    if let Some(document) = on_host().find_map(|it| it.guard.document(&request)) {
        return Ok(document);
    }
    let path = request.uri().path();
    let Served { api, guard, mcp } = on_host()
        .find(|it| it.api.takes(path))
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no API is served at this address"))?;

    *name = Some(api.name.as_str().into());
    if let Some(endpoint) = mcp {
        // Boxed here and below, so that a safe route's requests do not pay for room they never use.
        return Box::pin(mcp::answer(endpoint, request, gateway)).await;
    }
    let (head, body) = request.into_parts();
    let caller = guard.authenticate(&head).await?;
    tracing::Span::current().record("client_id", caller.client_id());
    let (route, path_values) = request::find_route(api, &head)?;
    *name = Some(Arc::clone(&route.name));
    let turn = gateway.agents.wait(Agent::of(&caller));
    let turn = turn.await.map_err(|busy| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, busy))?;
    request::refuse_overrides(&head, &body)?;
    let link = Link {
        api: Arc::clone(api),
        outbound: gateway.parts.outbound.clone(),
        caller: caller.clone(),
    };

    let lane = gateway.lanes.for_body(&body, || Agent::of(&caller));
    let Some(inspection) = route.inspection.clone() else {
        guard.allow_safe(&caller)?;
        let (method, headers) = (head.method.clone(), proxy::all_but_trusted(&head.headers));
        let checked = async move { (request::safe_body(&method, &headers, body).await, headers) };
        let (body, headers) = lane.run(checked).await;
        let (_, response) = link.forward(Request::from_parts(head, body?), headers, &[]).await;
        return Ok(with_turn(response, turn));
    };
    let (gateway, guard) = (Arc::clone(gateway), guard.clone());
    let judged = async move {
        let (request, inspected) = Inspected::read(&inspection, path_values, head, body).await?;
        Judged { gateway: &gateway, guard: &guard, link, inspection, request, inspected }
            .answer(turn)
            .await
    };
    lane.run(Box::pin(judged)).await
}

/// The turn lasts until the body ends, as does the connection to the API.
pub fn with_turn(response: Response, turn: Turn<Agent>) -> Response {
    response.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &turn;
            error
        }))
    })
}
