//! What all pages share: the frame around them, their headers, and their errors.

pub mod account;
pub mod accounts;
pub mod activity;
pub mod agents;
pub mod allowances;
pub mod approval;
mod approval_page;
pub mod authorize;
pub mod boundary_form;
pub mod budget;
pub mod cookie;
pub mod devices;
pub mod error;
pub mod fields;
pub mod history;
pub mod home;
pub mod invitation;
pub mod limit;
pub mod linking;
pub mod live;
pub mod login;
pub mod more;
pub mod narrow;
pub mod outcome;
pub mod plan_form;
pub mod tools;
pub mod unfinished;
pub mod views;
pub mod work;

use std::borrow::Borrow;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{Html, IntoResponse, Response};
use error::PageError;
use http::{HeaderMap, HeaderValue, Uri, header};
use sayso_net::public_document;
use sayso_protocol::Identifier;

use super::Shared;
use crate::flows::server::Server;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::session::Session;

/// There is no `form-action`: browsers apply it to the redirect to a client's callback too.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
     img-src 'self'; connect-src 'self'; manifest-src 'self'; worker-src 'self'; \
     base-uri 'none'; frame-ancestors 'none'";

pub type Page = Result<Response, PageError>;

/// What the base template needs.
#[derive(Clone)]
pub struct Frame {
    pub root: String,
    pub account: Option<Visitor>,
    /// The page follows a tap, so it takes no other for a moment: that would be the second of a double tap.
    pub follows_tap: bool,
}

#[derive(Clone)]
pub struct Visitor {
    pub username: String,
    pub csrf: String,
    /// Where to return after logging in as somebody else.
    pub page: String,
}

impl Frame {
    pub fn anonymous(issuer: &Identifier) -> Self {
        Self { root: issuer.path().to_owned(), account: None, follows_tap: false }
    }

    pub fn after(self, query: &Params) -> Self {
        Self { follows_tap: ["done", "after"].iter().any(|it| query.get(it).is_some()), ..self }
    }

    pub fn of(issuer: &Identifier, session: &Session, page: &str) -> Self {
        let username = session.person.username.clone();
        let account = Visitor { username, csrf: session.csrf_token(), page: page.to_owned() };
        Self { account: Some(account), ..Self::anonymous(issuer) }
    }
}

/// The session of whoever opens the page for `id` in `folder`, who must first log in.
pub async fn session_for(
    server: &Server,
    headers: &HeaderMap,
    folder: &str,
    id: &str,
) -> Result<Session, PageError> {
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(PageError::NotFound);
    }
    let session = Session::find(server, headers).await?;
    session.ok_or_else(|| PageError::LoginNeeded(format!("{folder}/{id}")))
}

/// The session of whoever opens `uri`, who must first log in.
pub async fn session_at(
    server: &Server,
    headers: &HeaderMap,
    uri: &Uri,
) -> Result<Session, PageError> {
    let here = uri.path_and_query().and_then(|it| it.as_str().strip_prefix(server.site.path()));
    Session::find(server, headers)
        .await?
        .ok_or_else(|| PageError::LoginNeeded(here.unwrap_or("/").to_owned()))
}

pub fn encoded(value: &str) -> String {
    url::form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

pub fn render(template: &impl Template) -> Page {
    Ok(Html(template.render().map_err(Error::internal)?).into_response())
}

/// Turns an error into its page, and adds the headers that every page has.
pub async fn finish(
    State(server): Shared,
    method: http::Method,
    mut response: Response,
) -> Response {
    if let Some(error) = response.extensions_mut().remove::<PageError>() {
        response = error.into_page(&server.site, method == http::Method::POST);
    }
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // With `no-referrer`, browsers send a null `Origin` on our own forms.
            (header::REFERRER_POLICY, "same-origin"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

pub async fn asset(Path(name): Path<String>) -> Page {
    let (media_type, content) = match name.as_str() {
        "sayso.css" => ("text/css; charset=utf-8", include_str!("../../../assets/sayso.css")),
        "sayso.js" => ("text/javascript; charset=utf-8", include_str!("../../../assets/sayso.js")),
        "push.js" => ("text/javascript; charset=utf-8", include_str!("../../../assets/push.js")),
        "login.css" => ("text/css; charset=utf-8", include_str!("../../../assets/login.css")),
        "login.js" => ("text/javascript; charset=utf-8", include_str!("../../../assets/login.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../../../assets/icon.svg")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../../../assets/live.js")),
        "manifest.webmanifest" => {
            ("application/manifest+json", include_str!("../../../assets/manifest.webmanifest"))
        }
        "icon-192.png" => {
            return cached("image/png", include_bytes!("../../../assets/icon-192.png"));
        }
        "icon-512.png" => {
            return cached("image/png", include_bytes!("../../../assets/icon-512.png"));
        }
        _ => return Err(PageError::NotFound),
    };
    cached(media_type, content.as_bytes())
}

fn cached(media_type: &str, content: &'static [u8]) -> Page {
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")];
    Ok((headers, content).into_response())
}

/// The browser's languages, best first.
pub fn languages(headers: &HeaderMap) -> Vec<String> {
    let is_tag = |tag: &String| {
        (2..=35).contains(&tag.len())
            && tag.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    let header = headers.get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
    // The parser's sort panics on a weight of NaN, which can be spelled in many ways.
    let may_be_nan = |range: &str| range.split(';').skip(1).any(|it| it.contains(['n', 'N']));
    let header = header.filter(|it| it.len() <= 256 && !it.split(',').any(may_be_nan));
    let weighted = header.map(accept_language::parse_with_quality).unwrap_or_default();
    weighted
        .into_iter()
        .filter(|(_, weight)| *weight > 0.0)
        .map(|(tag, _)| tag)
        .filter(is_tag)
        .collect()
}

/// Like 4:05, or 2:04:05.
pub fn countdown(seconds: impl Borrow<u64>) -> String {
    let seconds = seconds.borrow();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

/// Not among the assets: a worker's scope is the folder that it is served from.
pub async fn service_worker() -> impl IntoResponse {
    let media_type = [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")];
    (media_type, include_str!("../../../assets/worker.js"))
}

/// Any path that no route has: the JSON Schema of the type whose URI it is, or else nothing.
pub async fn hosted(State(server): Shared, uri: Uri) -> Page {
    let hosted = server.types.get(&format!("{}{}", server.issuer.origin(), uri.path()));
    hosted.map(|it| public_document(it.json_schema())).ok_or(PageError::NotFound)
}
