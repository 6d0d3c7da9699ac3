use std::time::Duration;

use futures_util::FutureExt;
use http::{HeaderName, header};
use tower_http::cors::{AllowHeaders, AllowMethods, Any, CorsLayer};

use crate::Handler;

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
            header::LINK,
            header::ETAG,
            header::CONTENT_LOCATION,
            MCP_SESSION,
            // Also those of the API's own, such as a count of pages.
            HeaderName::from_static("*"),
        ])
        .max_age(Duration::from_secs(3600))
}

/// Takes back what [`any_origin`] or an upstream API allowed.
pub fn without_cors(handler: Handler) -> Handler {
    Handler::new(move |request| {
        Box::pin(handler.answer(request).map(|mut response| {
            response.headers_mut().remove(header::ACCESS_CONTROL_ALLOW_ORIGIN);
            response
        }))
    })
}
