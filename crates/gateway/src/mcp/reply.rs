//! Answering in JSON, or as a stream once there is more to say than the answer.

use std::convert::Infallible;
use std::future::ready;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use sayso_net::UNBUFFERED;

use super::queue::Receiver;
use super::wire::{Answer, Event, Fault};

pub enum Outgoing {
    Event(Event),
    Last(Answer),
    /// The guard's own response, such as a challenge.
    Refusal(Response),
}

/// A stream is cut off when `ended` returns.
pub async fn respond(
    mut outgoing: Receiver<Outgoing>,
    ended: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Fault> {
    let first = match outgoing.recv().await {
        Some(Outgoing::Event(event)) => event,
        Some(Outgoing::Last(answer)) => return Ok(answer.into_response()),
        Some(Outgoing::Refusal(response)) => return Ok(response),
        None => return Err(Fault::unanswered("the request was cut off")),
    };
    let rest = outgoing.into_stream().filter_map(|next| {
        ready(match next {
            Outgoing::Event(event) | Outgoing::Last(Answer { event, .. }) => Some(event),
            Outgoing::Refusal(_) => None,
        })
    });
    Ok(stream_until(stream::iter([first]).chain(rest), ended))
}

pub fn stream_until(
    events: impl Stream<Item = Event> + Send + 'static,
    ended: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let written = |event: Event| {
        Ok::<_, Infallible>(sse::Event::default().event("message").data(event.line()))
    };
    let stream = Sse::new(events.take_until(ended).map(written)).keep_alive(KeepAlive::new());
    ([UNBUFFERED], stream).into_response()
}
