//! Reading a request in the one way that every upstream would. What two parsers could read
//! differently is refused.

mod inspect;
mod path;
mod pattern;

use std::fmt::Display;

use axum::body::Body;
use http::StatusCode;
use http::request::Parts;
pub use inspect::{BodyFormat, Inspected};
pub use path::{below, find_route, is_dot_segment};
pub use pattern::Pattern;
use sayso_guard::Refusal;
use sayso_net::{media_type, read_body};

const MAX_INSPECTED_BYTES: usize = 1024 * 1024;

const OVERRIDE_HEADERS: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub fn bad_request(description: impl Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, description)
}

/// Frameworks let these replace the method or path that the route was chosen by.
pub fn refuse_overrides(head: &Parts) -> Result<(), Refusal> {
    if let Some(name) = OVERRIDE_HEADERS.iter().find(|name| head.headers.contains_key(**name)) {
        return Err(bad_request(format!("`{name}` is not allowed; use the real method and path")));
    }
    refuse_method_parameter(head.uri.query().unwrap_or_default().as_bytes())
}

fn refuse_method_parameter(encoded: &[u8]) -> Result<(), Refusal> {
    let mut pairs = encoded.split(|byte| *byte == b';').flat_map(form_urlencoded::parse);
    pairs.try_for_each(|(name, _)| refuse_method_name(&name))
}

/// PHP reads a leading dot as an underscore, and drops leading spaces.
fn refuse_method_name(name: &str) -> Result<(), Refusal> {
    let name = name.trim_start().split('[').next().unwrap_or_default();
    match name.strip_prefix(['_', '.']) {
        Some(rest) if rest.eq_ignore_ascii_case("method") => {
            Err(bad_request("`_method` is not allowed; use the real method"))
        }
        _ => Ok(()),
    }
}

/// A safe route's body streams through, unless it is a form, which could override the method.
pub async fn uninspected_body(head: &Parts, body: Body) -> Result<Body, Refusal> {
    let form = mime::APPLICATION_WWW_FORM_URLENCODED;
    // Rack reads a POST with no type as a form.
    let may_be_form = media_type(&head.headers).is_none_or(|it| it.essence_str() == form);
    if head.method != http::Method::POST || !may_be_form {
        return Ok(body);
    }
    let body = whole(body).await?;
    refuse_method_parameter(&body).map(|()| body.into())
}

async fn whole(body: Body) -> Result<bytes::Bytes, Refusal> {
    read_body(body, MAX_INSPECTED_BYTES).await.map_err(|error| Refusal::new(error.status(), error))
}
