//! An API's answer as bytes that can be stored, and as a response again.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, header};
use sayso_net::media_type;

const MAX_BODY_BYTES: usize = 256 * 1024;

/// A line of JSON with the status and headers, and then the body. `None` for an answer that is too
/// large, too slow or a stream. The response is as it was.
pub async fn copy(response: Response, patience: Duration) -> (Option<Vec<u8>>, Response) {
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
    let headers = head.headers.iter().filter(|(name, _)| **name != header::DATE);
    let headers = Vec::from_iter(headers.map(|(name, value)| (name.as_str(), value.as_bytes())));
    let line = serde_json::to_vec(&(head.status.as_u16(), headers)).ok();
    let kept = line.map(|line| [line.as_slice(), b"\n", &whole].concat());
    (kept, Response::from_parts(head, whole.into()))
}

pub fn read(kept: &[u8]) -> Option<Response> {
    let mut parts = kept.splitn(2, |byte| *byte == b'\n');
    let (status, headers): (u16, Vec<(String, Vec<u8>)>) =
        serde_json::from_slice(parts.next()?).ok()?;
    let response = Response::builder().status(status);
    let response = headers.into_iter().fold(response, |it, (name, value)| it.header(name, value));
    let mut response = response.body(parts.next()?.to_vec().into()).ok()?;
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Some(response)
}
