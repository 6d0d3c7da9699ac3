//! Answers as the pipeline reads them, and adds to them.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use sayso_guard::internal::tell_remaining;
use sayso_net::media_type;
use sayso_protocol::json;
use serde_json::Value;

use crate::members::set;
use crate::pipeline::Answered;
use crate::pipeline::reader::Content;
use crate::upstream::mcp::queries::content_of;
use crate::upstream::wire::event::Answer;

const MAX_BODY_BYTES: usize = 256 * 1024;

/// The agent must not be able to ask for an answer that does not say what was billed.
pub fn make_readable(headers: &mut HeaderMap) {
    let lines = headers.get_all(header::ACCEPT).iter().filter_map(|it| it.to_str().ok());
    let mut types = lines.flat_map(|it| it.split(',')).map(str::trim);
    let json = types
        .find(|it| it.starts_with("application/") && it.ends_with("json"))
        .and_then(|it| it.parse().ok());
    headers.insert(header::ACCEPT, json.unwrap_or(HeaderValue::from_static("application/json")));
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::RANGE);
    if crate::rules::api::preferences(headers).any(|it| it.to_lowercase().contains("minimal")) {
        headers.remove("prefer");
    }
}

impl Answered for Response {
    async fn content(self, patience: Duration) -> (Self, Content) {
        let is_final = self.status().is_success() && self.status() != StatusCode::ACCEPTED;
        let (body, response) = buffered(self, patience).await;
        let is_empty = body.as_ref().is_some_and(|it| it.is_empty());
        let json = body.and_then(|it| json::parse(json::mend(&it).as_bytes()).ok());
        let is_final = is_final && (is_empty || json.is_some());
        (response, Content { json: json.unwrap_or_default(), is_final })
    }

    fn tell(&mut self, remaining: &Value) {
        tell_remaining(self, Some(remaining.clone()));
    }
}

impl Answered for Answer {
    async fn content(self, _: Duration) -> (Self, Content) {
        let result = self.event.raw("result").and_then(|raw| json::parse(raw.as_bytes()).ok());
        let json = result.and_then(content_of);
        (self, Content { is_final: json.is_some(), json: json.unwrap_or_default() })
    }

    fn tell(&mut self, remaining: &Value) {
        self.event.edit("result", |result| {
            let mut meta = result
                .get("_meta")
                .cloned()
                .filter(Value::is_object)
                .unwrap_or_else(|| serde_json::json!({}));
            set(&mut meta, "sayso/remaining", remaining.clone());
            set(result, "_meta", meta);
        });
    }
}

/// For a client's reply to a question, which has no answer.
impl Answered for () {
    async fn content(self, _: Duration) -> (Self, Content) {
        ((), Content::default())
    }

    fn tell(&mut self, _: &Value) {}
}

/// A copy of the body, unless it is too large, too slow or a stream. The response is as it was.
pub async fn buffered(response: Response, patience: Duration) -> (Option<Bytes>, Response) {
    if media_type(response.headers()).is_some_and(|it| it.essence_str() == "text/event-stream") {
        return (None, response);
    }
    let (head, body) = response.into_parts();
    let (mut chunks, mut read) = (body.into_data_stream(), Vec::new());
    let mut whole = Vec::new();
    let reading = async {
        while let Some(chunk) = chunks.next().await {
            let is_broken = chunk.as_ref().map(|it| whole.extend_from_slice(it)).is_err();
            read.push(chunk);
            if is_broken || whole.len() > MAX_BODY_BYTES {
                return false;
            }
        }
        true
    };
    if tokio::time::timeout(patience, reading).await != Ok(true) {
        let body = Body::from_stream(stream::iter(read).chain(chunks));
        return (None, Response::from_parts(head, body));
    }
    let whole = Bytes::from(whole);
    (Some(whole.clone()), Response::from_parts(head, whole.into()))
}
