//! Reading a request into calls for the pipeline, and writing the answer.

pub mod answers;
pub mod errors;
pub mod explain;
pub mod graphql;
pub mod hosts;
pub mod http;
pub mod idempotency;
pub mod import;
pub mod lane;
pub mod mcp;
pub mod reading;
pub mod upload;

use std::sync::Arc;

use ::http::StatusCode;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hosts::{is_for_host, share_origin};
use lane::Lanes;
use mcp::endpoint::Endpoint;
use sayso_db::{Expired, Schema};
use sayso_guard::internal::{Parts, assemble, enforcer};
use sayso_guard::{Caller, Guard, Refusal, StartError};
use sayso_net::{Handler, KeyedLimiter, RouteName, Slot, for_any_origin, preflight};
use tokio_util::sync::DropGuard;

use crate::pipeline::reconcile::{Place, Reconciler};
use crate::rules::api::Api;
use crate::upstream::Agent;
use crate::upstream::account::Accounts;

pub const SCHEMA: Schema = Schema {
    name: "gateway",
    steps: &[include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")],
    expired: &[
        Expired { table: "mcp_handles", key: "hash", condition: "expires_at < $1" },
        Expired { table: "idempotency_keys", key: "hash", condition: "expires_at < $1" },
    ],
    records: &[],
};

pub struct Gateway {
    /// The longest resource path first, so that the nearest one takes a request.
    apis: Vec<Served>,
    has_one_origin: bool,
    pub parts: Parts,
    pub agents: KeyedLimiter<Agent>,
    pub lanes: Lanes,
    pub uploads: KeyedLimiter<Agent>,
    /// For each `Idempotency-Key`.
    pub keys: KeyedLimiter<String>,
    /// Ends the streams and processes of MCP servers when a reload replaces this gateway.
    _open: DropGuard,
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
            let guard = assemble(api.guard_settings(&parts.issuer), parts).await?;
            let mcp = Endpoint::of(&api, &guard, parts, &closing);
            let accounts = Accounts::of(&api, enforcer(&guard), parts).filter(|_| mcp.is_none());
            if api.branches().any(|(_, it)| it.settlement.reconcile.is_some()) {
                let reconciler = Reconciler {
                    api: Arc::clone(&api),
                    db: parts.db.clone(),
                    outbound: parts.outbound.clone(),
                    places: mcp.as_ref().map_or_else(
                        || vec![Place { accounts: accounts.clone(), mcp: None }],
                        |it| it.places(),
                    ),
                };
                parts
                    .shutdown
                    .tasks
                    .spawn(closing.clone().run_until_cancelled_owned(reconciler.run()));
            }
            served.push(Served { api, guard, accounts, mcp });
        }
        Ok(Arc::new(Self {
            apis: served,
            has_one_origin,
            parts: parts.clone(),
            agents: KeyedLimiter::new(share),
            lanes: Lanes::default(),
            uploads: KeyedLimiter::new(upload::AT_ONCE),
            keys: KeyedLimiter::new(1),
            _open: closing.drop_guard(),
        }))
    }

    pub fn handler(self: &Arc<Self>) -> Handler {
        let gateway = Arc::clone(self);
        Handler::new(move |request| Box::pin(answer(Arc::clone(&gateway), request)))
    }

    /// Starts calling the server, which will ask the handler for each API's keys.
    pub fn connect(&self) {
        self.apis.iter().for_each(|it| enforcer(&it.guard).connect());
    }

    pub fn can_sign(&self) -> bool {
        self.apis.iter().all(|it| enforcer(&it.guard).can_sign())
    }

    /// How many APIs lack the stream of endings.
    pub fn introspecting(&self) -> usize {
        self.apis.iter().filter(|it| !enforcer(&it.guard).is_following_endings()).count()
    }

    /// Waits for one of the agent's slots.
    async fn admit(&self, caller: &Caller) -> Result<Slot<Agent>, Refusal> {
        let slot = self.agents.wait(Agent::of(caller)).await;
        slot.map_err(|busy| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, busy))
    }
}

pub struct Served {
    api: Arc<Api>,
    guard: Guard,
    accounts: Option<Arc<Accounts>>,
    mcp: Option<Arc<Endpoint>>,
}

async fn answer(gateway: Arc<Gateway>, request: Request) -> Response {
    if request.method() == ::http::Method::OPTIONS {
        return for_any_origin(preflight(request.headers()));
    }
    let mut name = None;
    let mut response = handle(&gateway, request, &mut name).await.into_response();
    if let Some(name) = name {
        response.extensions_mut().insert(RouteName(name));
    }
    for_any_origin(response)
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
    let served @ Served { api, mcp, .. } = on_host()
        .find(|it| it.api.takes(path))
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no API is served at this address"))?;

    *name = Some(api.name.as_str().into());
    if let Some(endpoint) = mcp {
        return mcp::answer(endpoint, request, gateway).await;
    }
    let shape = errors::shape_for(api, &request);
    let response = http::answer(gateway, served, request, name).await.into_response();
    Ok(errors::reshaped(response, shape))
}

/// For a restored database: a call that was continued after the backup could be continued again.
pub async fn end_mcp_handles(tx: &mut sayso_db::Tx) -> sayso_db::Result<()> {
    tx.execute("DELETE FROM mcp_handles", &[]).await.map(drop)
}
