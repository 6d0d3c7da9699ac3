//! The endpoints for a resource's ledger: what it must keep to, and what it has charged.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Uri};
use sayso_net::read_body;
use sayso_protocol::allowance::Standing;
use sayso_protocol::detail::ASSERTION_HEADER;
use sayso_protocol::jose::ASSERTION_TYPE;

use crate::flows::authenticate::Presented;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::flows::{allowances, charges, usage};
use crate::http::Shared;
use crate::model::error::{Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::instances;

const MAX_REPORT_BYTES: usize = 1024 * 1024;
const MAX_AGENTS: usize = 32;

pub async fn usage(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, paths::USAGE).await?;
    if params.get("refs").is_none() {
        usage::report(&server.db, resource.id(), params.require("usage")?).await?;
        return Ok(().into_response());
    }
    let references: Vec<String> = serde_json::from_value(params.require_json("refs")?)
        .map_err(|_| invalid_request("`refs` must be an array of strings"))?;
    let totals = instances::reported(&mut server.db.read(), resource.id(), &references).await?;
    Ok(Json(totals).into_response())
}

pub async fn standing(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Standing>> {
    let resource = Presented::read(&headers, &params)?.resource(&server, paths::STANDING).await?;
    let agents = serde_json::from_value::<Vec<String>>(params.require_json("agents")?).ok();
    let agents =
        agents.filter(|all| all.len() <= MAX_AGENTS && all.iter().all(|it| !it.contains('\0')));
    let agents = agents.ok_or_else(|| {
        invalid_request(format!("`agents` must be an array of up to {MAX_AGENTS} client ids"))
    })?;
    let before = params.get("before").map(str::parse).transpose();
    let before = before.map_err(|_| invalid_request("`before` must be a time, as in RFC 3339"))?;
    allowances::standing(&server, &resource, params.require("sub")?, &agents, before)
        .await
        .map(Json)
}

pub async fn charges(
    State(server): Shared,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let (resource, _) = sender_of_document(&server, &uri, &headers, paths::CHARGES).await?;
    let report = serde_json::from_slice(&read_body(body, MAX_REPORT_BYTES).await?);
    let report = report.map_err(|why| invalid_request(format!("the body is no report: {why}")))?;
    charges::report(&server, &resource, report).await
}

/// The resource that sends a document, checked before that is read, and the query.
pub async fn sender_of_document(
    server: &Server,
    uri: &Uri,
    headers: &HeaderMap,
    path: &str,
) -> Result<(Arc<Resource>, Params)> {
    let mut params = Params::from_query(uri)?;
    if let Some(assertion) = headers.get(ASSERTION_HEADER).and_then(|it| it.to_str().ok()) {
        params.set("client_assertion_type", ASSERTION_TYPE);
        params.set("client_assertion", assertion);
    }
    Ok((Presented::read(headers, &params)?.resource(server, path).await?, params))
}
