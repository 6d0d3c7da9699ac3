//! A ledger's reports of what has been spent. They are displayed, and given back to a ledger that
//! has lost its totals.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use sayso_protocol::Identifier;
use sayso_protocol::usage::Usage;

use crate::clients::Presented;
use crate::error::{Result, invalid_request};
use crate::params::Params;
use crate::{Server, Shared, routes};

/// It is part of a key, and PostgreSQL refuses an index entry of more than 2,704 bytes.
const MAX_FIELD_BYTES: usize = 1024;

pub async fn usage(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, routes::USAGE).await?;
    if params.get("refs").is_some() {
        let references: Vec<String> = serde_json::from_value(params.require_json("refs")?)
            .map_err(|_| invalid_request("`refs` must be an array of strings"))?;
        return Ok(Json(reported(&server, resource.id(), &references).await?).into_response());
    }
    let mut reports: Vec<Usage> = serde_json::from_str(params.require("usage")?)
        .map_err(|error| invalid_request(format!("`usage` must be an array of totals: {error}")))?;
    if reports
        .iter()
        .any(|it| it.spent < 0 || it.reference.contains('\0') || it.field.contains('\0'))
    {
        return Err(invalid_request("`usage` must have no negative total, and no NUL in a name"));
    }
    if reports.iter().any(|it| it.field.len() > MAX_FIELD_BYTES) {
        return Err(invalid_request(format!("a `field` must be at most {MAX_FIELD_BYTES} bytes")));
    }
    // Two resources with one ledger may report at once, so both lock in one order.
    reports.sort_by(|a, b| (&a.reference, &a.field).cmp(&(&b.reference, &b.field)));
    let mut tx = server.db.write().await?;
    for Usage { reference, field, spent, version, .. } in &reports {
        tx.execute(
            "INSERT INTO reported_totals (reference, field, spent, version, instance_id)
             SELECT reference, $3, $4, $5, instance_id FROM instance_references
             WHERE reference = $1 AND resource = $2
             ON CONFLICT (reference, field) DO UPDATE SET spent = $4, version = $5
                 WHERE reported_totals.version < $5",
            &[reference, resource.id(), field, spent, version],
        )
        .await?;
    }
    Ok(tx.commit().await?.into_response())
}

async fn reported(
    server: &Server,
    resource: &Identifier,
    references: &[String],
) -> Result<Vec<Usage>> {
    let query = "SELECT reference, field, spent, version FROM reported_totals
                 WHERE reference = $1
                     AND EXISTS (SELECT 1 FROM instance_references WHERE reference = $1 AND resource = $2)";
    let mut totals = Vec::new();
    for reference in references.iter().filter(|it| !it.contains('\0')) {
        let rows = server.db.read().all(query, &[reference, resource]).await?.into_iter();
        totals.extend(rows.map(|(reference, field, spent, version)| {
            Usage::new(reference, field, spent, version)
        }));
    }
    Ok(totals)
}
