//! Pushing endings to a resource: first all that could affect a live token, then each new one.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use sayso_db::Subscription;
use sayso_protocol::Identifier;
use sayso_protocol::ending::{CURRENT_EVENT, ENDED_EVENT};

use crate::flows::admit;
use crate::flows::authenticate::Presented;
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::paths;
use crate::store::endings::{self, TOPIC};

const HEARTBEAT: Duration = Duration::from_secs(1);
const PAGE: i64 = 1000;
/// An answer may be as old as its read was slow, and a heartbeat is trusted from its arrival.
const PROMPT_READ: Duration = Duration::from_secs(1);

pub async fn stream(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, paths::ENDINGS).await?;
    admit::learn_anew(&server, &resource).await?;
    let stopping = server.shutdown.begun.clone().cancelled_owned();
    let follower = Follower {
        changes: server.db.subscribe(TOPIC, None),
        audiences: resource.with_members().map(|it| it.id().clone()).collect(),
        server: Arc::downgrade(&server),
        sent: 0,
        is_current: false,
    };
    let pages = stream::unfold(follower, async |mut follower| {
        // Without the database there is no heartbeat, and the resource stops relying on the stream.
        let events = follower.next().await?;
        Some((stream::iter(events), follower))
    });
    let events = pages.flatten().take_until(stopping);
    Ok(([sayso_net::UNBUFFERED], Sse::new(events)).into_response())
}

struct Follower {
    /// Gone after a reload. The resource then connects again, if it is still configured.
    server: Weak<Server>,
    /// The resource, and the servers of its group at which accounts can end.
    audiences: Vec<Identifier>,
    changes: Subscription,
    sent: i64,
    is_current: bool,
}

impl Follower {
    /// A heartbeat comes only straight after a prompt read that found nothing more.
    async fn next(&mut self) -> Option<Vec<Result<Event, axum::Error>>> {
        if self.is_current {
            let _ = tokio::time::timeout(HEARTBEAT, self.changes.changed()).await;
        }

        let mut sql = self.server.upgrade()?.db.read();
        let asked = Instant::now();
        let rows = endings::after(&mut sql, &self.audiences, self.sent, PAGE).await.ok()?;
        self.is_current = rows.len() < PAGE as usize;
        self.sent = rows.last().map_or(self.sent, |(seq, ..)| *seq);
        let endings =
            rows.into_iter().map(|(_, it)| Event::default().event(ENDED_EVENT).json_data(it));
        let heartbeat = (self.is_current && asked.elapsed() < PROMPT_READ)
            .then(|| Ok(Event::default().event(CURRENT_EVENT).data("{}")));
        Some(endings.chain(heartbeat).collect())
    }
}
