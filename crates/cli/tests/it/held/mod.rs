//! Agents that speak neither draft, over plain HTTP: calls that are held, and default works.

mod budgets;
mod calls;

use crate::world::{Person, Reply, World, eventually};

/// Where a call that outlasted its hold is to be decided.
#[track_caller]
fn link(reply: &Reply) -> &str {
    reply.refused(403, "interaction_required");
    reply.text("interaction_uri")
}

/// The pages of the requests that wait for this person, as their home page links to them.
async fn waiting(world: &World, person: &Person) -> Vec<String> {
    let home = person.open(&world.url("/")).await;
    let ids = home.html.split("/approvals/").skip(1).filter_map(|rest| rest.split('"').next());
    let mut pages = Vec::from_iter(ids.map(|id| world.url(&format!("/approvals/{id}"))));
    pages.dedup();
    pages
}

pub async fn first_waiting(world: &World, person: &Person) -> String {
    eventually(async || !waiting(world, person).await.is_empty()).await;
    waiting(world, person).await.remove(0)
}
