use std::time::Duration;

use http::header;
use tower_http::cors::{AllowHeaders, AllowMethods, Any, CorsLayer};

/// Lets clients in a browser call endpoints that never read a cookie, from any origin.
pub fn any_origin() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(AllowMethods::mirror_request())
        // A wildcard would not cover `Authorization`.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::WWW_AUTHENTICATE, header::RETRY_AFTER, header::LOCATION])
        .max_age(Duration::from_secs(3600))
}
