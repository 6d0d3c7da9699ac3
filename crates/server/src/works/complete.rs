//! A client's report that it has finished. That only removes authority, so it needs no consent.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use sayso_db::Sql;
use sayso_protocol::ending::EndReason;
use serde_json::{Value, json};

use super::Line;
use crate::clients::{AuthenticatedClient, Presented};
use crate::error::{Result, invalid_request};
use crate::params::Params;
use crate::party::Party;
use crate::{Server, Shared, locks, retry, routes, tokens};

pub async fn complete(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let client = Presented::read(&headers, &params)?.client(&server, routes::COMPLETE).await?;
    retry::on_conflict(|| end_named(&server, &client, &params)).await?;
    Ok(Json(json!({})))
}

async fn end_named(server: &Server, client: &AuthenticatedClient, params: &Params) -> Result<()> {
    let mut lines = named(server, &mut server.db.read(), client, params).await?;
    let work_id = params.get("work_id");
    lines.retain(|it| {
        it.own.client_id == client.id && work_id.is_none_or(|id| it.own.work_id == id)
    });
    let Some(first) = lines.first() else {
        return Err(invalid_request("`token` or `work_id` must name an instance of this client"));
    };
    let (mut tx, by) = (server.db.write().await?, Party::Client(client.id.clone()));
    locks::person(&mut tx, &first.own.principal).await?;
    for line in lines.iter().filter(|line| line.ending(server.now()).is_none()) {
        super::end(&mut tx, &line.own.outline(), EndReason::Completed, &by).await?;
    }
    Ok(tx.commit().await?)
}

async fn named(
    server: &Server,
    sql: &mut Sql,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<Vec<Line>> {
    match (params.get("token"), params.get("work_id")) {
        (Some(token), _) => tokens::instances_of(server, sql, token).await,
        // Anyone can claim to be a public client, and a `work_id` is no secret.
        (None, Some(work_id)) if !client.is_public() => {
            Ok(Line::find(sql, work_id).await?.into_iter().collect())
        }
        (None, _) => Err(invalid_request("`token` is required")),
    }
}
