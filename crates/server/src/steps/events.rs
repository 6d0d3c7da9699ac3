//! Delivery by Server-Sent Events.

use std::convert::Infallible;

use axum::extract::State;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Uri, header};

use super::waiter::{Message, Waiter, Wake};
use crate::error::Result;
use crate::{Shared, routes};

pub async fn events(State(server): Shared, headers: HeaderMap, uri: Uri) -> Result<Response> {
    let (waiter, pending) = Waiter::open(server, routes::AGENT_EVENTS, &headers, &uri).await?;
    let events = stream::iter([event(&pending)]).chain(stream::unfold(Some(waiter), next));
    let headers = [(header::CACHE_CONTROL, "no-store"), (header::CONNECTION, "close")];
    Ok((headers, [sayso_net::UNBUFFERED], Sse::new(events.map(Ok::<_, Infallible>)))
        .into_response())
}

async fn next(waiter: Option<Waiter>) -> Option<(Event, Option<Waiter>)> {
    let mut waiter = waiter?;
    loop {
        match waiter.wait().await {
            Wake::Shutdown => return None,
            Wake::KeepAlive => return Some((Event::default().comment("waiting"), Some(waiter))),
            Wake::Look => {
                if let Some(last) = waiter.look().await.ok()? {
                    return Some((event(&last), None));
                }
            }
        }
    }
}

fn event(message: &Message) -> Event {
    Event::default().event(message.name).data(message.data.to_string())
}
