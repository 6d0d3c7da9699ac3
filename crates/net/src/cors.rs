use std::time::Duration;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use http::{HeaderName, header};
use tower_http::cors::{AllowHeaders, AllowMethods, Any, CorsLayer};

const MCP_SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// Lets clients in a browser call endpoints that never read a cookie, from any origin.
pub fn any_origin() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(AllowMethods::mirror_request())
        // A wildcard would not cover `Authorization`.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            header::WWW_AUTHENTICATE,
            header::RETRY_AFTER,
            header::LOCATION,
            MCP_SESSION,
        ])
        .max_age(Duration::from_secs(3600))
}

/// Takes back what [`any_origin`] or an upstream API allowed.
pub fn without_cors(router: Router) -> Router {
    router.layer(map_response(async |mut response: Response| {
        response.headers_mut().remove(header::ACCESS_CONTROL_ALLOW_ORIGIN);
        response
    }))
}
