//! Every path that the server answers, below the issuer's own.

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderValue, StatusCode, header};
use sayso_protocol::metadata::ServerMetadata;

use crate::error::invalid_request;
use crate::{Server, approvals, consent, discovery, endings, pages, people, steps, tokens};

pub const AGENT_AUTHORIZATION: &str = "/agent/authorize";
pub const AGENT_EVENTS: &str = "/agent/events";
pub const AGENT_SOCKET: &str = "/agent/socket";
pub const APPROVALS: &str = "/approvals";
pub const AUTHORIZE: &str = "/authorize";
pub const ENDINGS: &str = "/endings";
pub const INTROSPECT: &str = "/introspect";
pub const JWKS: &str = "/jwks";
pub const LOGIN: &str = "/login";
pub const REVOKE: &str = "/revoke";
pub const TOKEN: &str = "/token";

pub fn all(server: Arc<Server>) -> Router {
    let at = |path: &str| format!("{}{path}", server.issuer.path());
    let protocol = Router::new()
        .without_v07_checks()
        .route(&ServerMetadata::path(&server.issuer), get(discovery::metadata))
        .route(&at(JWKS), get(discovery::keys))
        .route(&at(TOKEN), post(tokens::token))
        .route(&at(INTROSPECT), post(tokens::introspect))
        .route(&at(REVOKE), post(tokens::revoke))
        .route(&at(ENDINGS), post(endings::stream))
        .route(&at(AGENT_AUTHORIZATION), post(steps::request))
        .route(&at(AGENT_EVENTS), get(steps::events))
        .route(&at(AGENT_SOCKET), get(steps::socket))
        .method_not_allowed_fallback(async || {
            (StatusCode::METHOD_NOT_ALLOWED, invalid_request("use the method named in `Allow`"))
        })
        .layer(sayso_net::any_origin());
    let mut pages = Router::new()
        .without_v07_checks()
        .route(&at("/"), get(pages::home))
        .route(&at(AUTHORIZE), get(consent::authorize))
        .route(&at(LOGIN), get(people::login_form).post(people::log_in))
        .route(&at("/logout"), post(people::log_out))
        .route(&at(&format!("{APPROVALS}/{{id}}")), get(approvals::show).post(approvals::decide))
        .route(&at("/assets/{name}"), get(pages::asset));
    if !server.issuer.path().is_empty() {
        pages = pages.route(&at(""), get(pages::home));
    }
    let pages = pages
        .fallback(async || pages::PageError::NotFound)
        .layer(axum::middleware::map_response_with_state(Arc::clone(&server), pages::finish));
    protocol.merge(pages).layer(map_response(no_store)).with_state(server)
}

/// Nothing may be cached unless its handler says so.
async fn no_store(mut response: Response) -> Response {
    response
        .headers_mut()
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
}
