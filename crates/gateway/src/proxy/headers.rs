//! Which headers cross the gateway.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::Api;

/// These belong to one connection (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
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

/// These concern the gateway's credential. A cookie would be a session opened with it.
const FOR_THE_GATEWAY: [&str; 3] =
    ["access-control-allow-credentials", "set-cookie", "www-authenticate"];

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

fn remove_connection_options<'a>(
    headers: &mut HeaderMap,
    connection: impl IntoIterator<Item = &'a HeaderValue>,
) {
    for option in connection.into_iter().flat_map(|it| it.to_str().unwrap_or_default().split(',')) {
        headers.remove(option.trim());
    }
}

pub fn identify(
    headers: &mut HeaderMap,
    subject: &str,
    client_id: &str,
) -> Result<(), http::Error> {
    headers.insert(const { HeaderName::from_static("sayso-subject") }, subject.try_into()?);
    headers.insert(const { HeaderName::from_static("sayso-client-id") }, client_id.try_into()?);
    Ok(())
}

pub(super) fn clean_response(headers: &mut HeaderMap, api: &Api) {
    let connection: Vec<HeaderValue> =
        headers.get_all(header::CONNECTION).iter().cloned().collect();
    remove_connection_options(headers, &connection);
    let is_withheld = |name: &&HeaderName| {
        HOP_BY_HOP.contains(&name.as_str()) || FOR_THE_GATEWAY.contains(&name.as_str())
    };
    for name in Vec::from_iter(headers.keys().filter(is_withheld).cloned()) {
        headers.remove(name);
    }
    if let Some(credential) = &api.upstream.credential {
        headers.remove(&credential.name);
    }
    let public = |location: &HeaderValue| {
        let (location, base) = (location.to_str().ok()?, api.upstream.base.as_ref()?);
        let target = location.strip_prefix(&base.origin()).unwrap_or(location);
        let rest = crate::request::below(base, target)
            .filter(|it| it.starts_with('/') && !it.starts_with("//"))?;
        let origin = if target == location { String::new() } else { api.resource.origin() };
        HeaderValue::try_from(format!("{origin}{}{rest}", api.resource.path())).ok()
    };
    if let Some(location) = headers.get(header::LOCATION).and_then(public) {
        headers.insert(header::LOCATION, location);
    }
}
