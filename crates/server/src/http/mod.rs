//! The handlers. Each parses a request, calls a flow and renders the answer.

pub mod oauth;
pub mod pages;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, MatchedPath, Request};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use oauth::{channels, discovery, endings, reviews, steps};
use pages::{
    account, approval, authorize, budget, devices, history, home, invitation, limit, live, login,
    work,
};
use sayso_db::Db;
use sayso_net::{Handler, Outbound, RouteName, Shutdown, media_type, read_body};
use sayso_protocol::ErrorResponse;
use sayso_protocol::account::CONNECT_PATH;
use sayso_protocol::ending::EndReason;
use sayso_protocol::held::BUDGET_PATH;
use sayso_protocol::tools::TOOLS_PATH;
use serde::Serialize;
use tower::util::MapResponseLayer;

use crate::flows::accounts::unlink;
use crate::flows::admit::recheck::{self, Recheck};
use crate::flows::deliver;
use crate::flows::server::{Keys, Server, Settings};
use crate::model::error::{Error, RETRY_WHEN_UNAVAILABLE, Result, Waiting, invalid_request};
use crate::model::params::Params;
use crate::model::paths::{
    ACCOUNT, ACCOUNT_CALLBACK, ACCOUNT_CLIENTS, ACCOUNT_CREDENTIAL, ACCOUNTS, ACTIVITY,
    ACTIVITY_EXPORT, AGENT_AUTHORIZATION, AGENT_EVENTS, AGENT_SOCKET, AGENTS, ALLOWANCES,
    APPROVALS, AUTHORIZE, CALL_REVIEWS, CHARGES, COMPANY, COMPLETE, DEFAULT_WORK, DETAILS, DEVICES,
    ENDINGS, EVENTS, GUARDRAILS, HELD, HISTORY, INTROSPECT, INVITATION, JWKS, LIMITS, LOGIN, PLANS,
    PUSH, REGISTER, REVIEWS, REVOKE, STANDING, STOP, SURVEYS, TOKEN, TYPES, UNFINISHED, USAGE,
    WORKS,
};

const MAX_FORM_BYTES: usize = 128 * 1024;

pub type Shared = axum::extract::State<Arc<Server>>;

/// The whole server, ready to be put on a listener. Each client has `share` requests served at once.
pub fn handler(
    settings: Settings,
    db: Db,
    keys: Keys,
    outbound: &Outbound,
    shutdown: Shutdown,
    share: usize,
) -> (Handler, Recheck) {
    let has_aliases = settings.discovery_aliases;
    let server = Arc::new(Server::new(settings, db, keys, outbound, shutdown, share));
    let tasks = (deliver::start(&server), recheck::watch(&server), unlink::watch(&server));
    let routes = routes(Arc::clone(&server), has_aliases);
    let handler = Handler::new(move |request| {
        // The handler owns the tasks, so a reload stops them by replacing it.
        let _running = &tasks;
        routes.answer(request)
    });
    (handler, Recheck(server))
}

fn routes(server: Arc<Server>, discovery_aliases: bool) -> Handler {
    let at = |path: &str| format!("{}{path}", server.issuer.path());
    let protocol = Router::new()
        .without_v07_checks()
        .merge(discovery::routes(&server.issuer, discovery_aliases))
        .route(&at(REGISTER), post(oauth::register))
        .route(&at(JWKS), get(discovery::keys))
        .route(&at(TOKEN), post(oauth::token))
        .route(&at(INTROSPECT), post(oauth::introspect))
        .route(&at(REVOKE), post(oauth::revoke))
        .route(&at(ENDINGS), post(endings::stream))
        .route(&at(PUSH), post(oauth::push))
        .route(&at(TYPES), get(discovery::types))
        .route(&at(COMPLETE), post(oauth::complete))
        .route(&at(USAGE), post(oauth::ledgers::usage))
        .route(&at(STANDING), post(oauth::ledgers::standing))
        .route(&at(CHARGES), post(oauth::ledgers::charges))
        .route(&at(GUARDRAILS), post(oauth::propose))
        .route(&at(AGENT_AUTHORIZATION), post(steps::request))
        .route(&at(DETAILS), post(steps::leave_detail))
        .route(&at(HELD), post(steps::held))
        .route(&at(PLANS), post(oauth::plans::plans))
        .route(&at(CALL_REVIEWS), post(oauth::plans::review))
        .route(&at(SURVEYS), post(oauth::survey))
        .route(&at(ACCOUNT_CREDENTIAL), post(oauth::credential))
        .route(&at(&format!("{ACCOUNT_CLIENTS}/{{tag}}")), get(pages::accounts::client_document))
        .route(&at(DEFAULT_WORK), post(oauth::default_work))
        .route(&at(AGENT_EVENTS), get(channels::events))
        .route(&at(AGENT_SOCKET), get(channels::socket))
        .route(&at(&format!("{REVIEWS}/{{id}}")), get(reviews::show).post(reviews::answer))
        .method_not_allowed_fallback(async |method: Method, headers: HeaderMap| match method {
            Method::OPTIONS => sayso_net::preflight(&headers),
            _ => {
                (StatusCode::METHOD_NOT_ALLOWED, invalid_request("use the method named in `Allow`"))
                    .into_response()
            }
        })
        .layer(MapResponseLayer::new(sayso_net::for_any_origin));
    let at_issuer = Router::new()
        .without_v07_checks()
        .route(&at(AUTHORIZE), get(authorize::authorize))
        .route(&at(COMPANY), get(login::from_company))
        .route(&at(&format!("{ACCOUNT_CALLBACK}/{{tag}}")), get(pages::linking::come_back));
    finished(protocol.merge(page_routes(&server, at_issuer)), server)
}

/// The person's pages alone, for their public address. It starts no task of its own.
pub fn public_handler(
    settings: Settings,
    db: Db,
    keys: Keys,
    outbound: &Outbound,
    shutdown: Shutdown,
) -> Handler {
    let Some(site) = settings.public_url.clone() else { return Handler::default() };
    let server =
        Arc::new(Server::new(settings, db, keys, outbound, shutdown, 1).in_public(site, outbound));
    finished(page_routes(&server, Router::new().without_v07_checks()), server)
}

fn page_routes(server: &Arc<Server>, more: Router<Arc<Server>>) -> Router<Arc<Server>> {
    let at = |path: &str| format!("{}{path}", server.site.path());
    let mut pages = more
        .route(&at("/"), get(home::home))
        .route(&at(EVENTS), get(live::events))
        .route(&at(ACTIVITY), get(pages::activity::show))
        .route(&at(ACTIVITY_EXPORT), get(pages::activity::export))
        .route(&at(ALLOWANCES), get(pages::allowances::show).post(pages::allowances::change))
        .route(&at(TOOLS_PATH), get(pages::tools::show).post(pages::tools::save))
        .route(&at(HISTORY), get(history::history))
        .route(&at(LIMITS), get(limit::limit_form).post(limit::set_limit))
        .route(&at(BUDGET_PATH), get(budget::show).post(budget::renew))
        .route(&at(STOP), post(pages::agents::stop_all))
        .route(&at(UNFINISHED), get(pages::unfinished::show))
        .route(&at(AGENTS), get(pages::agents::show))
        .route(&at(&format!("{AGENTS}/{{id}}")), post(pages::agents::change))
        .route(&at(LOGIN), get(login::form).post(login::log_in))
        .route(&at(&format!("{LOGIN}/passkey")), post(login::passkey_options))
        .route(&at("/logout"), post(login::log_out))
        .route(&at(ACCOUNT), get(account::show).post(account::change))
        .route(&at(&format!("{ACCOUNT}/passkey")), post(account::passkey_options))
        .route(&at(ACCOUNTS), get(pages::accounts::list).post(pages::accounts::change))
        .route(&at(CONNECT_PATH), get(pages::linking::form).post(pages::linking::link))
        .route(&at(INVITATION), get(invitation::show).post(invitation::accept))
        .route(&at(&format!("{INVITATION}/passkey")), post(invitation::passkey_options))
        .route(&at(&format!("{APPROVALS}/{{id}}")), get(approval::show).post(approval::answer))
        .route(&at(&format!("{APPROVALS}/{{id}}/detail")), get(approval::show_detail))
        .route(&at(&format!("{APPROVALS}/{{id}}/images/{{number}}")), get(approval::show_image))
        .route(
            &at(&format!("{APPROVALS}/{{id}}/narrow")),
            get(pages::narrow::form).post(pages::narrow::save),
        )
        .route(&at(&format!("{APPROVALS}/{{id}}/more")), post(pages::more::allow))
        .route(&at(&format!("{WORKS}/{{id}}")), get(work::show).post(work::withdraw))
        .route(&at(&format!("{GUARDRAILS}/{{id}}/remove")), post(limit::remove))
        .route(&at(DEVICES), get(devices::list).post(devices::subscribe))
        .route(&at(&format!("{DEVICES}/remove")), post(devices::unsubscribe))
        .route(&at("/worker.js"), get(pages::service_worker))
        .route(&at("/assets/{name}"), get(pages::asset));
    if !server.site.path().is_empty() {
        pages = pages.route(&at(""), get(home::home));
    }
    pages
        .fallback(pages::hosted)
        .layer(axum::middleware::map_response_with_state(Arc::clone(server), pages::finish))
}

fn finished(routes: Router<Arc<Server>>, server: Arc<Server>) -> Handler {
    let routes = routes.route_layer(map_response(name_route));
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

impl<S: Sync> FromRequest<S> for Params {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (head, body) = request.into_parts();
        let form = mime::APPLICATION_WWW_FORM_URLENCODED;
        let is_form = media_type(&head.headers).is_some_and(|it| it.essence_str() == form);
        let body = read_body(body, MAX_FORM_BYTES).await?;
        if !is_form && !body.is_empty() {
            return Err(invalid_request(format!("send the parameters as {form}")));
        }
        Self::parse(&body)
    }
}

#[derive(Serialize)]
struct ErrorBody<'a> {
    #[serde(flatten)]
    error: ErrorResponse,
    #[serde(flatten)]
    waiting: Option<&'a Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sayso_ended: Option<EndReason>,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, error) = self.to_wire();
        let mut body = ErrorBody { error, waiting: None, sayso_ended: None };
        match &self {
            Self::Waiting(_, waiting) => body.waiting = Some(waiting),
            Self::Ended(_, reason) => body.sayso_ended = Some(*reason),
            _ => {}
        }
        let mut response = (status, Json(body)).into_response();
        let headers = response.headers_mut();
        if let Self::SlowDown(_, wait) = self {
            headers.insert(header::RETRY_AFTER, retry_after(wait));
        } else if status.is_server_error() {
            headers.insert(header::RETRY_AFTER, retry_after(RETRY_WHEN_UNAVAILABLE));
        } else if status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static(r#"Basic realm="sayso""#);
            headers.insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

/// Rounded up, so that a caller who waits this long has waited enough.
pub fn retry_after(wait: Duration) -> HeaderValue {
    (wait.as_millis().div_ceil(1000).max(1) as u64).into()
}
