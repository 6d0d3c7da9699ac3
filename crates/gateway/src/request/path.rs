//! Choosing the route for a path.

use std::borrow::Cow;

use http::StatusCode;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use sayso_guard::Refusal;
use sayso_protocol::Identifier;
use serde_json::{Map, Value};

use super::bad_request;
use crate::Api;
use crate::route::Route;

/// The part of `path` after the resource's own, if it is below it.
pub fn below<'a>(resource: &Identifier, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(resource.path()).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Also one that would appear if the upstream decoded again, or took `\` or `;` as a divider.
pub fn is_dot_segment(decoded: &str) -> bool {
    let again = percent_decode_str(decoded).decode_utf8_lossy();
    again.split(['/', '\\']).any(|part| matches!(part.split(';').next(), Some("." | "..")))
}

/// Routes are an allowlist. Gives the route, and the values of its named segments.
pub fn find_route<'a>(
    api: &'a Api,
    head: &Parts,
) -> Result<(&'a Route, Map<String, Value>), Refusal> {
    let decoded = segments(below(&api.resource, head.uri.path()).unwrap_or_default())?;
    let path: Vec<&str> = decoded.iter().map(Cow::as_ref).collect();
    let route = api.routes.iter().find(|route| route.pattern.matches(&head.method, &path));
    let route = route.ok_or_else(|| {
        Refusal::new(StatusCode::FORBIDDEN, "no route of this API allows that method and path")
    })?;

    let loose: Vec<&str> =
        path.iter().flat_map(|it| it.split(['/', '\\'])).filter(|it| !it.is_empty()).collect();
    let fits = |other: &Route| other.pattern.matches_loosely(&head.method, &loose);
    // Any route is a rival if this one stops matching once `%2F` divides segments.
    let would_win =
        |other: &Route| other.pattern.precedence() < route.pattern.precedence() || !fits(route);
    if api.routes.iter().any(|other| other.inspection.is_some() && fits(other) && would_win(other))
    {
        return Err(bad_request(
            "the API could take this path for another route; spell it exactly",
        ));
    }
    Ok((route, route.pattern.values(&path)))
}

fn segments(path: &str) -> Result<Vec<Cow<'_, str>>, Refusal> {
    if path.contains("//") || path.contains(['\\', ';']) {
        return Err(bad_request("the path has an empty segment, a backslash or a semicolon"));
    }
    let decode = |segment| match percent_decode_str(segment).decode_utf8() {
        Ok(text) if is_dot_segment(&text) => Err(bad_request("the path has a dot segment")),
        Ok(text) if !text.contains(char::is_control) => Ok(text),
        _ => Err(bad_request("the path has a control character, or is not UTF-8")),
    };
    path.strip_prefix('/').unwrap_or(path).split('/').map(decode).collect()
}
