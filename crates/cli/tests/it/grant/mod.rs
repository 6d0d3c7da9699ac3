//! The Agent Authorization Grant, against a resource that is not Sayso's own.

mod challenge;
pub mod channels;
mod descriptions;
mod endpoint;
mod failures;
mod keys;
mod page;
mod polling;
mod prompts;
mod push;
mod races;
mod sse;
mod websocket;

use std::time::Duration;

use crate::world::World;

/// Deletes all that the server would, had it been told to keep records for the shortest time.
async fn prune(world: &World) {
    world
        .db()
        .prune(&sayso_server::SCHEMA, world.clock.now(), Duration::from_secs(24 * 3600))
        .await
        .unwrap();
}
