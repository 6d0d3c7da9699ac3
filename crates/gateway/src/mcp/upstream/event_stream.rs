//! The messages in a server's event stream. Their ids go no further, so that no client asks to
//! resume: replayed answers would not be filtered.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::HeaderValue;
use sayso_net::media_type;
use sse_stream::{Sse, SseByteStream};

use super::{MAX_MESSAGE_BYTES, parse};
use crate::mcp::wire::Event;

pub struct EventStream {
    blocks: BoxStream<'static, Sse>,
    /// Bytes read since the last whole event.
    unfinished: Arc<AtomicUsize>,
    last_id: Option<String>,
    /// How long the server asks for before it is resumed.
    pub retry: Duration,
}

pub fn is_stream(response: &Response) -> bool {
    media_type(response.headers()).is_some_and(|it| it.essence_str() == "text/event-stream")
}

impl EventStream {
    pub fn new(response: Response) -> Self {
        let unfinished = Arc::default();
        let blocks = blocks(response, Arc::clone(&unfinished));
        Self { blocks, unfinished, last_id: None, retry: Duration::from_secs(1) }
    }

    pub fn go_on(&mut self, response: Response) {
        self.unfinished.store(0, Ordering::Relaxed);
        self.blocks = blocks(response, Arc::clone(&self.unfinished));
    }

    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let Sse { id, retry, data, .. } = self.blocks.next().await?;
            self.unfinished.store(0, Ordering::Relaxed);
            self.last_id = id.or(self.last_id.take());
            self.retry = retry.map_or(self.retry, Duration::from_millis);
            if let Some(event) = data.and_then(|data| parse(data.as_bytes())) {
                return Some(event);
            }
        }
    }

    /// From which it can be resumed. Too large a message would only come again.
    pub fn last_id(&self) -> Option<HeaderValue> {
        let is_too_large = self.unfinished.load(Ordering::Relaxed) > MAX_MESSAGE_BYTES;
        self.last_id.as_ref().filter(|id| !id.is_empty() && !is_too_large)?.try_into().ok()
    }
}

fn blocks(response: Response, unfinished: Arc<AtomicUsize>) -> BoxStream<'static, Sse> {
    let bytes = response.into_body().into_data_stream().take_while(move |chunk| {
        let length = chunk.as_ref().map_or(0, |chunk| chunk.len());
        ready(unfinished.fetch_add(length, Ordering::Relaxed) <= MAX_MESSAGE_BYTES)
    });
    // The stream ends at its first error.
    SseByteStream::new(bytes).filter_map(|block| ready(block.ok())).boxed()
}
