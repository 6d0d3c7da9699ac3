//! An ordinary API with one API key. It knows nothing of OAuth, agents or approval.

mod mcp;
mod orders;
mod products;
mod records;
mod reservations;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::{StatusCode, header};
use sayso_protocol::secret;
use serde_json::json;

pub fn router(api_key: &str) -> Router {
    let authorization: Arc<str> = format!("Bearer {api_key}").into();
    let shop = products::routes().merge(orders::routes()).merge(reservations::routes());
    mcp::routes(shop.clone())
        .merge(shop)
        .layer(from_fn_with_state(authorization, require_key_to_write))
}

struct Refusal(StatusCode, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

async fn require_key_to_write(
    State(expected): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    if request.method().is_safe() || given.is_some_and(|given| secret::equal(given, &expected)) {
        Ok(next.run(request).await)
    } else {
        Err(Refusal(StatusCode::UNAUTHORIZED, "the shop's API key is needed"))
    }
}
