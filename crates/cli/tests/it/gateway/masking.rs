//! An API that echoes its credential.

use std::convert::Infallible;
use std::io::Write;

use axum::body::Body;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::visit::{Visit, call};
use super::{API, CREDENTIAL, ROUTES, start_with};
use crate::world::World;

fn stars(text: &str) -> String {
    "*".repeat(text.len())
}

#[tokio::test]
async fn it_is_masked_in_headers_bodies_and_looked_up_reasons() {
    let echo = async || {
        ([("x-debug", format!("got Key {CREDENTIAL}!"))], Json(json!({"title": CREDENTIAL})))
    };
    let visit = start_with("", Router::new().fallback(echo)).await;
    let reply = visit.send(&call("GET /notes").header("accept-encoding", "br")).await.ok();
    assert_eq!(reply.header("x-debug"), format!("got Key {}!", stars(CREDENTIAL)));
    assert_eq!(reply.json, json!({"title": stars(CREDENTIAL)}));
    assert_eq!(visit.last_received().headers["accept-encoding"], "identity");
    let reason = format!("Delete the note “{}”", stars(CREDENTIAL));
    assert_eq!(visit.challenge(&call("DELETE /notes/1")).await["reason"], reason);
}

#[tokio::test]
async fn it_is_masked_in_a_stream_however_that_is_divided() {
    let text = format!("data: the-key{CREDENTIAL}{CREDENTIAL}\n\nthe-key-of");
    for size in [1, 7, 30] {
        let chunks = Vec::from_iter(text.as_bytes().chunks(size).map(<[u8]>::to_vec));
        let slowly = async |chunk| {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            Ok::<_, Infallible>(chunk)
        };
        let echo = async move || Body::from_stream(stream::iter(chunks).then(slowly));
        let reply =
            start_with("", Router::new().fallback(echo)).await.send(&call("GET /notes")).await;
        assert_eq!(reply.body, text.replace(CREDENTIAL, &stars(CREDENTIAL)));
    }
}

#[tokio::test]
async fn a_body_that_is_compressed_unasked_is_read_or_else_withheld() {
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(format!("<{CREDENTIAL}>").as_bytes()).unwrap();
    let body = gzip.finish().unwrap();
    let echo = async move |axum::extract::RawQuery(coding): axum::extract::RawQuery| {
        ([("content-encoding", coding.unwrap())], body)
    };
    let visit = start_with("", Router::new().fallback(echo)).await;
    assert_eq!(visit.send(&call("GET /notes?gzip")).await.body, format!("<{}>", stars(CREDENTIAL)));
    visit.send(&call("GET /notes?br")).await.refused(502, "server_error");
}

#[tokio::test]
async fn it_is_masked_when_it_is_escaped_or_encoded() {
    let password = "Zx9/kQ2mVb7TnR4wLp8sYd+=";
    let basic = STANDARD.encode(format!("shop:{password}"));
    let spellings = [
        basic.clone(),
        password.to_owned(),
        r"Zx9\/kQ2mVb7TnR4wLp8sYd\u002B\u003d".to_owned(),
        "Zx9%2fkQ2mVb7TnR4wLp8sYd%2b%3d".to_owned(),
        STANDARD.encode(format!("a{password}")),
    ];
    let body = spellings.join("\n");
    let toml = format!("{}{ROUTES}", API.replace("Key \"", "Basic \""));
    let setup = World::setup().toml(&toml).file("api.key", &basic);
    let visit =
        Visit::begin(setup.upstream(Router::new().fallback(async move || body)).start().await)
            .await;
    let reply = visit.send(&call("GET /notes")).await.ok();
    assert_eq!(
        reply.body.lines().filter(|it| it.contains(&"*".repeat(16))).count(),
        5,
        "{reply:?}"
    );
}

#[tokio::test]
async fn it_cannot_be_fetched_in_ranges() {
    let visit = start_with("", Router::new().fallback(async || CREDENTIAL)).await;
    visit.send(&call("GET /notes").header("range", "bytes=0-4").header("if-range", "\"a\"")).await;
    let headers = visit.last_received().headers;
    assert!(!headers.contains_key("range") && !headers.contains_key("if-range"));
}

#[tokio::test]
async fn its_parts_are_masked_when_it_is_escaped_for_html() {
    let (key, api) = ("sk_9fA3kLm2/Qp+7Zx81BvC", format!("{API}{ROUTES}"));
    let echo = Router::new().fallback(async move || key.replace('/', "&#x2F;"));
    let world = World::setup().toml(&api).file("api.key", key).upstream(echo).start().await;
    let reply = Visit::begin(world).await.send(&call("GET /notes")).await;
    assert_eq!(reply.body, "***********&#x2F;Qp+********");
}
