//! Waiting on Server-Sent Events.

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use sayso_protocol::grant::PendingAuthorization;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::state::{MAX_SILENCE, Push, final_message};
use crate::reply::Reply;
use crate::server::Server;
use crate::transport::MAX_DOCUMENT_BYTES;

const EVENT_STREAM: &str = "text/event-stream";

/// Follows one stream to its end. A `retry` field changes `reconnect_after`.
pub(super) async fn listen(
    server: &Server,
    pending: &PendingAuthorization,
    reconnect_after: &mut Duration,
) -> Push {
    let url = pending.poll_sse_endpoint.as_deref();
    let Ok(url) = server.transport.endpoint("poll_sse_endpoint", url) else {
        return Push::Unusable;
    };
    let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
    let Reply { response, secrets } =
        match server.subscribe(url, headers, &pending.request_code).await {
            Some(reply) if is_event_stream(&reply.response) => reply,
            Some(reply) => return Push::unopened(reply).await,
            None => return Push::Unusable,
        };

    // Silence, a failure or too many bytes all just end the stream.
    let chunks =
        stream::unfold((response, MAX_DOCUMENT_BYTES), |(mut response, room)| async move {
            let chunk = timeout(MAX_SILENCE, response.chunk()).await.ok()?.ok()??;
            let room = room.checked_sub(chunk.len())?;
            Some((Ok::<_, io::Error>(chunk), (response, room)))
        });
    let mut events = pin!(SseByteStream::new(chunks));
    while let Some(Ok(event)) = events.next().await {
        if let Some(milliseconds) = event.retry {
            *reconnect_after = Duration::from_millis(milliseconds);
        }
        if let (Some(kind), Some(data)) = (&event.event, &event.data)
            && let Some(ending) = final_message(kind, data, &secrets)
        {
            return ending;
        }
    }
    Push::Dropped
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status() == StatusCode::OK
        && content_type.is_some_and(|value| value.to_ascii_lowercase().starts_with(EVENT_STREAM))
}
