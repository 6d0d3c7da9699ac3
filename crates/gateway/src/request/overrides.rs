//! Ways in which frameworks let a request replace the method or path that its route was chosen by.

use std::collections::BTreeMap;

use axum::body::{Body, HttpBody};
use http::request::Parts;
use http::{HeaderMap, Method, header};
use sayso_guard::Refusal;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{bad_request, refuse_encoding, single, whole};

const OVERRIDE_HEADERS: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// What can be refused on every route without reading the body.
pub fn refuse_overrides(head: &Parts, body: &Body) -> Result<(), Refusal> {
    if let Some(name) = head.headers.keys().find(|name| OVERRIDE_HEADERS.contains(&name.as_str())) {
        return Err(bad_request(format!("`{name}` is not allowed; use the real method and path")));
    }
    // A server that expects no body leaves it on the connection, and reads it as the next request.
    if [Method::GET, Method::HEAD].contains(&head.method) && !body.is_end_stream() {
        return Err(bad_request(format!("send {} without a body", head.method)));
    }
    refuse_in_form(head.uri.query().unwrap_or_default().as_bytes())
}

/// A safe route's body streams through, unless it could hold `_method`. `headers` are those that the
/// upstream will get, since they decide how it reads the body.
pub async fn safe_body(method: &Method, headers: &HeaderMap, body: Body) -> Result<Body, Refusal> {
    let Some(refuse) = check_for(method, headers)? else { return Ok(body) };
    refuse_encoding(headers)?;
    let body = whole(body).await?;
    refuse(&body).map(|()| body.into())
}

pub(super) fn refuse_in_body(head: &Parts, body: &[u8]) -> Result<(), Refusal> {
    check_for(&head.method, &head.headers)?.map_or(Ok(()), |refuse| refuse(body))
}

type Check = fn(&[u8]) -> Result<(), Refusal>;

/// Goes by words in the type, as lenient frameworks do.
fn check_for(method: &Method, headers: &HeaderMap) -> Result<Option<Check>, Refusal> {
    if method != Method::POST {
        return Ok(None);
    }
    let media_type = single(headers, &header::CONTENT_TYPE)?.unwrap_or_default().to_lowercase();
    let is_read = ["urlencoded", "multipart", "json"].iter().any(|word| media_type.contains(word));
    Ok(match media_type.split([';', ',']).next().unwrap_or_default().trim() {
        essence if essence.starts_with("multipart/") => Some(refuse_in_multipart),
        essence if essence.contains("json") => Some(refuse_in_json),
        // Rack reads a POST with no type as a form.
        essence if is_read || !essence.contains('/') => {
            Some(|body| refuse_in_form(body).and(refuse_in_json(body)))
        }
        _ => None,
    })
}

fn refuse_in_form(encoded: &[u8]) -> Result<(), Refusal> {
    let mut pairs = encoded.split(|byte| *byte == b';').flat_map(form_urlencoded::parse);
    pairs.try_for_each(|(name, _)| refuse_method_name(&name))
}

/// Laravel takes `_method` from JSON too.
fn refuse_in_json(body: &[u8]) -> Result<(), Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Also in UTF-16 or UTF-32.
    if body.iter().find(|byte| byte.is_ascii_graphic()) != Some(&b'{') {
        return Ok(());
    }
    // An object that cannot be read here may be read by a more lenient upstream.
    let members: BTreeMap<String, IgnoredAny> =
        Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(body))
            .map_err(|error| bad_request(format!("the body is not JSON in UTF-8: {error}")))?;
    members.keys().try_for_each(|name| refuse_method_name(name))
}

/// Parsers differ on quoting and folding a part's name, so this looks past both.
fn refuse_in_multipart(body: &[u8]) -> Result<(), Refusal> {
    let mut text = String::from_utf8_lossy(body).to_lowercase();
    text.retain(|it| !it.is_whitespace() && !"\"'\\".contains(it));
    match [";name=_method", ";name=.method"].iter().any(|part| text.contains(part)) {
        true => refuse_method_name("_method"),
        false => Ok(()),
    }
}

/// PHP reads a leading dot as an underscore, and drops leading spaces.
fn refuse_method_name(name: &str) -> Result<(), Refusal> {
    let name = name.trim_start().split(['[', '\0']).next().unwrap_or_default();
    match name.strip_prefix(['_', '.']) {
        Some(rest) if rest.eq_ignore_ascii_case("method") => {
            Err(bad_request("`_method` is not allowed; use the real method"))
        }
        _ => Ok(()),
    }
}
