//! An input is lines of `KIND PATTERN`, then a request's head, then its body. A kind is `safe`, or
//! the body format of a route that asks.

use std::collections::HashSet;

use axum::body::to_bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use sayso_gateway::fuzzing::{BodyFormat, call, safe_body};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::routing::{RUNTIME, Routed, api, route};
use crate::text::{decoded, has_dot_segment, parts};

pub fn check(input: &str) {
    let [patterns, head, sent] = parts(input);
    let Some(api) = api(&String::from_iter(patterns.lines().filter_map(table))) else { return };
    let Some(routed) = route(&api, head, sent) else { return };
    check_path(&routed);
    let Routed { route, values, head, body } = routed;
    let query = head.uri.query().unwrap_or_default().to_owned();
    assert!(pairs(&query).iter().all(|(name, _)| name != "_method"));
    let has_override = has_override(&head, sent);

    let Some(inspection) = route.treatment.inspection() else {
        let passed = RUNTIME.block_on(safe_body(&api, &head.method, &head.headers, body));
        return assert!(passed.is_err() || !has_override);
    };
    let Ok(read) = RUNTIME.block_on(call(&api, inspection, values, head, body)) else { return };
    let inspected = &read.call.parts[0].1;
    let forwarded =
        RUNTIME.block_on(to_bytes(read.request.into_body(), usize::MAX)).expect("a body");
    assert!(!has_override);
    assert_eq!(forwarded, sent, "the upstream gets the body that was judged");
    assert_same(&inspected.query, &query);
    if inspection.body == BodyFormat::Form {
        assert_same(&inspected.body, sent);
    }
    let top_level = [&inspected.query, &inspected.body].into_iter().filter_map(Value::as_object);
    assert_distinct(top_level.flat_map(|members| members.keys()));
    assert_distinct_below(&inspected.body);
}

fn table(line: &str) -> Option<String> {
    let (kind, pattern) = line.split_once(' ')?;
    let need = match kind {
        "json" | "form" | "opaque" => {
            format!("body = '{kind}'\nask = {{ scope = 'write', reason = 'Write' }}")
        }
        _ => "safe = true".to_owned(),
    };
    Some(format!("[[route]]\nmatch = {}\n{need}\n", toml::Value::from(pattern)))
}

fn check_path(Routed { route, values, head, .. }: &Routed<'_>) {
    let path = head.uri.path();
    let once = decoded(path);
    assert!(!once.contains(char::is_control));
    assert!(!has_dot_segment(&once) && !has_dot_segment(&decoded(&once)));
    let resolved = Url::parse(&format!("https://upstream.example{path}")).expect("a URL");
    let rooted = if path.is_empty() { "/" } else { &once };
    assert_eq!(decoded(resolved.path()), rooted, "a URL parser reads the same path");

    let shape = route.pattern.shape();
    let (method, segments) = shape.split_once(' ').expect("a method and a path");
    assert!(head.method == method || (head.method == Method::HEAD && method == "GET"));
    let mut named = route.pattern.names().map(|name| values[name].as_str().expect("text"));
    let filled = segments.split('/').map(|segment| match segment {
        "{}" | "{*}" => named.next().expect("a value for each name"),
        literal => literal,
    });
    assert_eq!(
        Vec::from_iter(filled).join("/"),
        rooted,
        "the pattern and its values give the path"
    );
}

/// Whether a framework that goes by the declared type would find `_method` in the body.
fn has_override(head: &Parts, body: &str) -> bool {
    let declared = head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let essence = declared.unwrap_or_default().split(';').next().unwrap_or_default();
    head.method == Method::POST
        && match essence.trim().to_lowercase().as_str() {
            "" | "application/x-www-form-urlencoded" => {
                pairs(body).iter().any(|(name, _)| name == "_method")
            }
            "application/json" => {
                serde_json::from_str::<Value>(body).is_ok_and(|it| it.get("_method").is_some())
            }
            "multipart/form-data" => body.contains(r#"; name="_method""#),
            _ => false,
        }
}

fn pairs(encoded: &str) -> Vec<(String, String)> {
    form_urlencoded::parse(encoded.as_bytes()).into_owned().collect()
}

/// Whether the upstream takes the first or the last of a name, and whether it divides at `;`.
fn assert_same(judged: &Value, encoded: &str) {
    let all = pairs(&encoded.replace(';', "&"));
    for (name, _) in &all {
        let values = Vec::from_iter(all.iter().filter(|it| it.0 == *name).map(|it| it.1.as_str()));
        assert_eq!(
            judged[name],
            if let [only] = values[..] { only.into() } else { Value::from(values) }
        );
    }
}

fn assert_distinct<'a>(names: impl Iterator<Item = &'a String>) {
    let mut seen = HashSet::new();
    for name in names {
        assert!(seen.insert(name.to_lowercase()), "{name:?} differs from another only in case");
    }
}

fn assert_distinct_below(value: &Value) {
    if let Some(members) = value.as_object() {
        assert_distinct(members.keys());
        members.values().for_each(assert_distinct_below);
    }
    value.as_array().into_iter().flatten().for_each(assert_distinct_below);
}
