//! Every path that the server answers, below the issuer's own.

use std::sync::Arc;

use axum::Router;
use axum::extract::MatchedPath;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, header};
use sayso_net::{Handler, RouteName};
use sayso_protocol::held::BUDGET_PATH;

use crate::error::invalid_request;
use crate::{
    Server, approvals, budgets, clients, consent, discovery, endings, guardrails, notifications,
    pages, people, reviews, schema_types, steps, tokens, works,
};

pub const ACCOUNT: &str = "/account";
pub const AGENT_AUTHORIZATION: &str = "/agent/authorize";
pub const AGENT_EVENTS: &str = "/agent/events";
pub const AGENT_SOCKET: &str = "/agent/socket";
pub const AGENTS: &str = "/agents";
pub const APPROVALS: &str = "/approvals";
pub const AUTHORIZE: &str = "/authorize";
pub const COMPANY: &str = "/login/company";
pub const COMPLETE: &str = "/complete";
pub const DEFAULT_WORK: &str = "/default-work";
pub const DETAILS: &str = "/details";
pub const DEVICES: &str = "/devices";
pub const ENDINGS: &str = "/endings";
pub const EVENTS: &str = "/events";
pub const GUARDRAILS: &str = "/guardrails";
pub const HELD: &str = "/held";
pub const HISTORY: &str = "/history";
pub const INTROSPECT: &str = "/introspect";
pub const INVITATION: &str = "/invitation";
pub const JWKS: &str = "/jwks";
pub const LIMITS: &str = "/limits";
pub const LOGIN: &str = "/login";
pub const PUSH: &str = "/par";
pub const REGISTER: &str = "/register";
pub const REVIEWS: &str = "/reviews";
pub const REVOKE: &str = "/revoke";
pub const STOP: &str = "/stop";
pub const TOKEN: &str = "/token";
pub const TYPES: &str = "/authorization-details-types";
pub const USAGE: &str = "/usage";
pub const WORKS: &str = "/works";

pub fn all(server: Arc<Server>, discovery_aliases: bool) -> Handler {
    let at = |path: &str| format!("{}{path}", server.issuer.path());
    let protocol = Router::new()
        .without_v07_checks()
        .merge(discovery::routes(&server.issuer, discovery_aliases))
        .route(&at(REGISTER), post(clients::register))
        .route(&at(JWKS), get(discovery::keys))
        .route(&at(TOKEN), post(tokens::token))
        .route(&at(INTROSPECT), post(tokens::introspect))
        .route(&at(REVOKE), post(tokens::revoke))
        .route(&at(ENDINGS), post(endings::stream))
        .route(&at(PUSH), post(consent::push))
        .route(&at(TYPES), get(schema_types::metadata))
        .route(&at(COMPLETE), post(works::complete))
        .route(&at(USAGE), post(works::usage))
        .route(&at(GUARDRAILS), post(guardrails::propose))
        .route(&at(AGENT_AUTHORIZATION), post(steps::request))
        .route(&at(DETAILS), post(steps::leave_detail))
        .route(&at(HELD), post(steps::held))
        .route(&at(DEFAULT_WORK), post(budgets::token))
        .route(&at(AGENT_EVENTS), get(steps::events))
        .route(&at(AGENT_SOCKET), get(steps::socket))
        .route(&at(&format!("{REVIEWS}/{{id}}")), get(reviews::show).post(reviews::answer))
        .method_not_allowed_fallback(async || {
            (StatusCode::METHOD_NOT_ALLOWED, invalid_request("use the method named in `Allow`"))
        })
        .layer(sayso_net::any_origin());
    let mut pages = Router::new()
        .without_v07_checks()
        .route(&at("/"), get(pages::home))
        .route(&at(EVENTS), get(pages::events))
        .route(&at(HISTORY), get(pages::history))
        .route(&at(LIMITS), get(guardrails::limit_form).post(guardrails::set_limit))
        .route(&at(BUDGET_PATH), get(budgets::show).post(budgets::renew))
        .route(&at(STOP), post(pages::stop_all))
        .route(&at(&format!("{AGENTS}/{{id}}")), post(pages::change_agent))
        .route(&at(AUTHORIZE), get(consent::authorize))
        .merge(people::routes(at))
        .route(&at(&format!("{APPROVALS}/{{id}}")), get(approvals::show).post(approvals::answer))
        .route(&at(&format!("{APPROVALS}/{{id}}/detail")), get(approvals::show_detail))
        .route(&at(&format!("{WORKS}/{{id}}")), get(works::show).post(works::withdraw))
        .route(&at(&format!("{GUARDRAILS}/{{id}}/remove")), post(guardrails::remove))
        .route(&at(DEVICES), get(notifications::list_devices).post(notifications::subscribe))
        .route(&at(&format!("{DEVICES}/remove")), post(notifications::unsubscribe))
        .route(&at("/worker.js"), get(notifications::service_worker))
        .route(&at("/assets/{name}"), get(pages::asset));
    if !server.issuer.path().is_empty() {
        pages = pages.route(&at(""), get(pages::home));
    }
    let pages = pages
        .fallback(schema_types::hosted)
        .layer(axum::middleware::map_response_with_state(Arc::clone(&server), pages::finish));
    let routes = protocol.merge(pages).route_layer(map_response(name_route));
    let routes = Handler::from(routes.with_state(server));
    Handler::new(move |request| routes.answer(request).map(no_store).boxed())
}

async fn name_route(path: MatchedPath, mut response: Response) -> Response {
    response.extensions_mut().insert(RouteName(path.as_str().into()));
    response
}

/// Nothing may be cached unless its handler says so.
fn no_store(mut response: Response) -> Response {
    response
        .headers_mut()
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
}
