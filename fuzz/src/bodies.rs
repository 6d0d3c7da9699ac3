//! An input is a request's head, its body, and a `Link` header of the answer.

use std::sync::LazyLock;

use axum::body::{Body, Bytes, to_bytes};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, header};
use sayso_gateway::Api;
use sayso_gateway::fuzzing::{Mask, Reading, call, graphql, rewrite_links};
use serde_json::{Value, json};

use crate::routing::{RUNTIME, Routed, api, route};
use crate::text::parts;

const SECRET: &str = "s3cr3t/s3cr3t";

static API: LazyLock<Api> = LazyLock::new(|| {
    let rules = r#"
        route = [{ match = "POST /files", body = "multipart", ask = { scope = "write", reason = "Upload" } }]
        graphql = [{ match = "query *", safe = true }, { match = "mutation *", ask = { scope = "write", reason = "Change" } }]"#;
    api(rules).expect("valid rules")
});

pub fn check(input: &str) {
    let [head, body, link] = parts(input);
    check_link(link);
    check_mask(body);
    let Some(Routed { head, body, .. }) = route(&API, head, body) else { return };
    let Some(Reading { call, request, .. }) = read(head, body) else { return };
    let judged = |parts: &[(_, sayso_gateway::fuzzing::Inspected)]| {
        Value::from_iter(parts.iter().map(|(_, it)| json!([it.name, it.body, it.query])))
    };
    let (head, body) = request.into_parts();
    let again = read(head, bytes_of(body).into()).expect("what is forwarded can be read");
    assert_eq!(judged(&again.call.parts), judged(&call.parts), "the upstream gets what was judged");
}

fn read(head: Parts, body: Body) -> Option<Reading> {
    let (route, values) = sayso_gateway::fuzzing::route(&API, &head).ok()?;
    match route.treatment.inspection() {
        Some(inspection) => RUNTIME.block_on(call(&API, inspection, values, head, body)).ok(),
        None => RUNTIME.block_on(graphql(&API, head, body)).ok(),
    }
}

fn bytes_of(body: Body) -> Bytes {
    RUNTIME.block_on(to_bytes(body, usize::MAX)).expect("a body")
}

/// Only URLs change.
fn check_link(link: &str) {
    let Ok(value) = link.parse() else { return };
    let mut headers = HeaderMap::from_iter([(header::LINK, value)]);
    rewrite_links(&mut headers, &API, "/files");
    let rewritten = String::from_utf8_lossy(headers[header::LINK].as_bytes());
    assert_eq!(rewritten.matches('>').count(), link.matches('>').count());
    assert!(link.contains('<') || rewritten == link);
}

/// However the answer is divided, which each `|` does.
fn check_mask(divided: &str) {
    static MASK: LazyLock<std::sync::Arc<Mask>> =
        LazyLock::new(|| Mask::new([SECRET.to_owned()]).expect("a mask").expect("a secret"));
    let chunks =
        Vec::from_iter(divided.split('|').map(|it| Ok::<_, std::io::Error>(it.to_owned())));
    let answer = Response::new(Body::from_stream(futures_util::stream::iter(chunks)));
    let (passed, whole) =
        (bytes_of(MASK.response(answer).expect("an answer").into_body()), divided.replace('|', ""));
    assert_eq!(passed, MASK.apply(whole.as_bytes()).unwrap_or(whole.into()));
    assert!(!String::from_utf8_lossy(&passed).contains(SECRET));
}
