//! Which headers cross the gateway.

use std::fmt::Display;

use http::header::AsHeaderName;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use sayso_guard::Refusal;
use sayso_protocol::held::PREFER_CHALLENGE;
use serde_json::{Map, Value};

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
const TRUSTED: [&str; 12] = [
    "authorization",
    "cookie",
    "dpop",
    "forwarded",
    "host",
    "proxy",
    "proxy-authorization",
    "sudo",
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
const HARMLESS: [&str; 11] = [
    "apollo-require-preflight",
    "x-apollo-operation-name",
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

/// These change an operation, and any request may have them.
const STANDARD: [&str; 15] = [
    "content-digest",
    "content-disposition",
    "content-language",
    "content-md5",
    "content-range",
    "digest",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    PREFER,
    "range",
    "repr-digest",
    "slug",
];
const PREFER: &str = "prefer";
const LISTS: [&str; 3] = ["if-match", "if-none-match", PREFER];
/// Browsers, proxies, tracers and SDKs add these by themselves, and they change no operation.
const INCIDENTAL: [&str; 19] = [
    "accept-charset",
    "b3",
    "baggage",
    "cache-control",
    "cdn-loop",
    "content-encoding",
    "content-length",
    "date",
    "dnt",
    "origin",
    "pragma",
    "priority",
    "referer",
    "sentry-trace",
    "time-zone",
    "via",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
];
const INCIDENTAL_PREFIXES: [&str; 17] = [
    "amz-sdk-",
    "uber-trace-",
    "x-azure-",
    "x-ms-client-request-",
    "apollographql-",
    "cf-",
    "cloudfront-",
    "fly-",
    "sec-",
    "x-b3-",
    "x-datadog-",
    "x-envoy-",
    "x-original-forwarded-",
    "x-request",
    "x-stainless-",
    "x-stripe-client-",
    "x-twilio-client",
];

/// Also the header by which a client picks a version of the API, such as `Stripe-Version`.
pub fn is_standard(name: &str) -> bool {
    STANDARD.contains(&name) || name.ends_with("-version")
}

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

/// For a request that is judged: the headers to forward, and those of them that are fields of the
/// request, since they could change what it does.
pub fn judged(
    headers: &HeaderMap,
    listed: &[HeaderName],
    ignored: &[HeaderName],
) -> Result<(HeaderMap, Map<String, Value>), Refusal> {
    let is_harmless = |name: &HeaderName| HARMLESS.contains(&name.as_str());
    let is_incidental = |name: &str| {
        INCIDENTAL.contains(&name) || INCIDENTAL_PREFIXES.iter().any(|it| name.starts_with(it))
    };
    let (mut forwarded, mut fields) = (filtered(headers, is_harmless), Map::new());
    let mut passing = all_but_trusted(headers);
    // What a rule lists is forwarded even if `Connection` names it.
    passing.extend(filtered(headers, |name| listed.contains(name)));
    for name in passing.keys().filter(|it| !ignored.contains(it)) {
        // A retry with a new key is still the request that was approved.
        let is_field =
            listed.contains(name) || !(is_harmless(name) || is_incidental(name.as_str()));
        if !is_field || name == IDEMPOTENCY_KEY {
            continue;
        }
        let value = match LISTS.contains(&name.as_str()) {
            true => joined(headers, name)?,
            false => single(headers, name)?.unwrap_or_default().to_owned(),
        };
        if name != PREFER || !value.is_empty() {
            forwarded.insert(name, value.parse().map_err(bad_request)?);
            fields.insert(name.to_string(), value.into());
        }
    }
    fields.sort_keys();
    Ok((forwarded, fields))
}

/// A list on one line, without the preference that is meant for the gateway.
fn joined(headers: &HeaderMap, name: &HeaderName) -> Result<String, Refusal> {
    let mut items = Vec::new();
    for line in headers.get_all(name) {
        let line = line.to_str().map_err(|_| bad_request(format!("send `{name}` in ASCII")))?;
        let is_ours =
            |it: &&str| name == PREFER && it.trim().eq_ignore_ascii_case(PREFER_CHALLENGE);
        items.extend(line.split(',').filter(|it| !is_ours(it)));
    }
    Ok(items.join(",").trim().to_owned())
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
