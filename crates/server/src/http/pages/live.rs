//! Telling a person's open pages to look again. The stream says nothing of what has changed, so
//! all that a person sees still comes from a page's own handler.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use futures_util::{StreamExt, future, stream};
use http::{HeaderMap, StatusCode};
use sayso_db::Subscription;

use super::Page;
use crate::flows::pacing::StreamPlace;
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::party::Party;
use crate::model::session::Session;
use crate::store::{PAGE_TOPIC, people};

const STREAMS_PER_PERSON: u32 = 16;
/// For what writes no event, such as spending and tasks.
const TICK: Duration = Duration::from_secs(10);

pub async fn events(State(server): Shared, headers: HeaderMap) -> Page {
    let Some(Session { person, .. }) = Session::find(&server, &headers).await? else {
        return Ok(StatusCode::FORBIDDEN.into_response());
    };
    let place = match server.pacing.open_stream(&person.sub, STREAMS_PER_PERSON) {
        Ok(place) => place,
        Err(full) => return Ok(full.into_response()),
    };
    let groups = people::groups(&mut server.db.read(), &person.sub).await?;
    let parties = groups.into_iter().map(Party::Group).chain([Party::Person(person.sub)]);
    let changes =
        parties.map(|it| server.db.subscribe(PAGE_TOPIC, Some(&it.to_string()))).collect();
    let stopping = server.shutdown.begun.clone().cancelled_owned();
    let viewer = Viewer { server, headers, changes, _place: place };
    let later = stream::unfold(viewer, async |mut viewer| Some((viewer.next().await?, viewer)));
    // The first covers whatever happened between the page and its stream.
    let names = stream::iter(["changed"]).chain(later).take_until(stopping);
    let events = names.map(|name| Ok::<_, Infallible>(Event::default().event(name).data("{}")));
    Ok(([sayso_net::UNBUFFERED], Sse::new(events)).into_response())
}

struct Viewer {
    server: Arc<Server>,
    headers: HeaderMap,
    changes: Vec<Subscription>,
    _place: StreamPlace,
}

impl Viewer {
    /// `None` once the session is over.
    async fn next(&mut self) -> Option<&'static str> {
        let changes = self.changes.iter_mut().map(|it| Box::pin(it.changed()));
        let name = tokio::select! {
            _ = future::select_all(changes) => "changed",
            () = self.server.db.clock().sleep_until(self.server.now() + TICK) => "tick",
        };
        Session::find(&self.server, &self.headers).await.ok()?.map(|_| name)
    }
}
