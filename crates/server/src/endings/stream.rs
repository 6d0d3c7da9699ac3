//! Pushing endings to a resource: first all that could affect a live token, then each new one.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use jiff::Timestamp;
use sayso_db::{Json, Subscription};
use sayso_protocol::Identifier;
use sayso_protocol::ending::{CURRENT_EVENT, ENDED_EVENT, EndReason, Ending};

use super::TOPIC;
use crate::clients::Presented;
use crate::error::Result;
use crate::params::Params;
use crate::{Server, Shared, admission, routes};

const HEARTBEAT: Duration = Duration::from_secs(1);
const PAGE: i64 = 1000;

/// An answer may be as old as its read was slow, and a heartbeat is trusted from its arrival.
const PROMPT_READ: Duration = Duration::from_secs(1);

pub async fn stream(State(server): Shared, headers: HeaderMap, params: Params) -> Result<Response> {
    let resource = Presented::read(&headers, &params)?.resource(&server, routes::ENDINGS).await?;
    admission::learn_anew(&server, &resource).await?;
    let stopping = server.shutdown.begun.clone().cancelled_owned();
    let follower = Follower {
        changes: server.db.subscribe(TOPIC, None),
        resource: resource.id().clone(),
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
    resource: Identifier,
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
        // Also those that look over, since the clock may be ahead and each is sent only once.
        let query = "SELECT seq, subject, detail, keep_until FROM events
                     WHERE topic = $1 AND seq > $2 AND detail IS NOT NULL
                         AND (audience IS NULL OR audience = $3)
                     ORDER BY seq LIMIT $4";
        let mut sql = self.server.upgrade()?.db.read();
        let asked = Instant::now();
        let rows: Vec<(i64, String, Json<EndReason>, Timestamp)> =
            sql.all(query, &[&TOPIC, &self.sent, &self.resource, &PAGE]).await.ok()?;
        self.is_current = rows.len() < PAGE as usize;
        self.sent = rows.last().map_or(self.sent, |(seq, ..)| *seq);
        let endings = rows.into_iter().map(|(_, id, Json(reason), until)| {
            Event::default().event(ENDED_EVENT).json_data(Ending::new(id, reason, until))
        });
        let heartbeat = (self.is_current && asked.elapsed() < PROMPT_READ)
            .then(|| Ok(Event::default().event(CURRENT_EVENT).data("{}")));
        Some(endings.chain(heartbeat).collect())
    }
}
