//! The endpoints at which a resource learns of an agent's plans, and proposes or completes one for it.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Uri};
use sayso_net::read_body;
use sayso_protocol::detail::MAX_DETAIL_BYTES;
use sayso_protocol::plan::Cover;
use serde_json::{Value, json};

use super::{ledgers, steps};
use crate::flows::authenticate::Presented;
use crate::flows::plans::{cover, held};
use crate::http::Shared;
use crate::model::error::{Error, Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths;
use crate::store::locks::on_conflict;

pub async fn plans(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, paths::PLANS).await?;
    let token = params.require("token")?;
    if let Some(id) = params.get("complete") {
        return steps::for_agent(held::complete(&server, &resource, token, id).await);
    }
    if params.get("propose").is_none() {
        return Ok(Json(match cover::of_token(&server, &resource, token).await {
            Err(Error::Denied(_) | Error::Refused(..)) => Cover::default(),
            other => other?,
        })
        .into_response());
    }
    let glossary = serde_json::from_value(params.require_json("glossary")?);
    let glossary =
        glossary.map_err(|why| invalid_request(format!("`glossary` is malformed: {why}")))?;
    let (plan, joined) = (params.require_json("propose")?, params.get("joined"));
    steps::for_agent(
        on_conflict(|| held::propose(&server, &resource, token, (&plan, &glossary), joined)).await,
    )
}

pub async fn review(
    State(server): Shared,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let (resource, _) =
        ledgers::sender_of_document(&server, &uri, &headers, paths::CALL_REVIEWS).await?;
    let review = serde_json::from_slice(&read_body(body, MAX_DETAIL_BYTES).await?);
    let review = review.map_err(|why| invalid_request(format!("the body is no step: {why}")))?;
    Ok(Json(json!({"allowed": match cover::review(&server, &resource, review).await {
        Err(Error::Denied(_) | Error::Refused(..)) => false,
        other => other?,
    }})))
}
