//! Which headers cross the gateway.

use std::fmt::Display;

use http::header::AsHeaderName;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use sayso_guard::Refusal;

/// These belong to one connection (RFC 9110, section 7.6.1).
pub const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// An upstream may believe these, so an agent never gets to write them.
const TRUSTED: [&str; 11] = [
    "authorization",
    "cookie",
    "dpop",
    "forwarded",
    "host",
    "proxy",
    "proxy-authorization",
    "true-client-ip",
    "x-api-key",
    "x-email",
    "x-real-ip",
];
const TRUSTED_PREFIXES: [&str; 9] = [
    "sayso-",
    "remote-",
    "x-auth-",
    "x-authenticated-",
    "x-client-",
    "x-forwarded-",
    "x-remote-",
    "x-user",
    "x-webauth-",
];
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// These cannot make an operation do more.
const HARMLESS: [&str; 9] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    IDEMPOTENCY_KEY,
    "traceparent",
    "tracestate",
    "user-agent",
    "x-request-id",
];

/// A name with an underscore is too, because CGI-style servers read it as a hyphen.
pub fn is_reserved(name: &HeaderName) -> bool {
    let name = name.as_str();
    HOP_BY_HOP.contains(&name)
        || TRUSTED.contains(&name)
        || TRUSTED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.contains('_')
}

/// For a safe route.
pub fn all_but_trusted(headers: &HeaderMap) -> HeaderMap {
    let mut kept = filtered(headers, |name| !is_reserved(name));
    remove_connection_options(&mut kept, headers.get_all(header::CONNECTION));
    kept
}

/// For a route that asks or is bounded: the upstream must act on what the guard judged.
pub fn only_judged(headers: &HeaderMap, listed: &[HeaderName]) -> HeaderMap {
    filtered(headers, |name| HARMLESS.contains(&name.as_str()) || listed.contains(name))
}

fn filtered(headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    // With room for those that the gateway adds.
    let mut kept = HeaderMap::with_capacity(headers.len() + 4);
    for (name, value) in headers.iter().filter(|(name, _)| keep(name)) {
        kept.append(name, value.clone());
    }
    kept
}

pub fn remove_connection_options<'a>(
    headers: &mut HeaderMap,
    connection: impl IntoIterator<Item = &'a HeaderValue>,
) {
    for option in connection.into_iter().flat_map(|it| it.to_str().unwrap_or_default().split(',')) {
        headers.remove(option.trim());
    }
}

pub fn bad_request(description: impl Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, description)
}

/// The value of a header that may come once at most.
pub fn single(
    headers: &HeaderMap,
    name: impl AsHeaderName + Display + Copy,
) -> Result<Option<&str>, Refusal> {
    let mut values = headers.get_all(name).into_iter().map(|value| value.to_str());
    match (values.next().transpose(), values.next()) {
        (Ok(value), None) => Ok(value),
        _ => Err(bad_request(format!("send `{name}` once, in ASCII"))),
    }
}
