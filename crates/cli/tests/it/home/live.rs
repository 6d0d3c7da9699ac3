//! The stream that tells open pages to look again.

use super::form_to;
use crate::review::{EXAMPLE, shop_under};
use crate::works::shop::*;
use crate::world::{Events, Person, World, eventually};

async fn follow(world: &World, person: &Person) -> Events {
    person.open(&world.url("/")).await;
    let mut events = Events::open(person.browser.get(world.url("/events"))).await;
    changed(&mut events).await;
    events
}

async fn changed(events: &mut Events) {
    for _ in 0..3 {
        if events.event().await.unwrap().0 == "changed" {
            return;
        }
    }
    panic!("only ticks came");
}

#[tokio::test]
async fn a_request_and_its_decision_reach_the_person_and_their_managers_alone() {
    let mut shop = shop_under(EXAMPLE).await;
    let world = &shop.world;
    let (bob, carol) =
        (world.member("bob", "managers").await, world.member("carol", "managers").await);
    let eve = world.person("eve").await;
    for person in [&shop.person, &carol, &eve] {
        person.open(&world.url("/")).await;
    }
    // A login wakes pages too, and that may still be on its way when a stream opens.
    shop.world.restart().await;
    let world = &shop.world;
    let (mut own, mut hers) = (follow(world, &shop.person).await, follow(world, &carol).await);
    let mut strangers = follow(world, &eve).await;

    let asked = shop.request(&budget(2000)).await;
    changed(&mut own).await;
    changed(&mut hers).await;
    shop.home().await.shows("Waiting for somebody else").shows("with the group managers");
    carol.open(&world.url("/")).await.shows("2,000.00 USD").shows("for alice");
    bob.approve(prompt(&asked)).await;
    changed(&mut own).await;
    changed(&mut hers).await;
    carol.open(&world.url("/")).await.shows("Nothing needs your say-so");
    world.advance(10);
    assert_eq!(strangers.event().await.unwrap().0, "tick");
}

#[tokio::test]
async fn the_stream_needs_a_login_and_ends_at_logout_and_at_shutdown() {
    let mut world = World::start().await;
    assert_eq!(world.get(&world.url("/events")).await.status, 403);
    let alice = world.person("alice").await;
    let mut events = follow(&world, &alice).await;
    alice.submit(form_to(&alice.open(&world.url("/")).await, "/logout"), &[]).await;
    while events.event().await.is_some() {}

    let mut events = follow(&world, &alice).await;
    world.stop().await;
    while events.event().await.is_some() {}
}

#[tokio::test]
async fn a_person_has_only_so_many_streams() {
    let world = World::start().await;
    let (alice, mut open) = (world.person("alice").await, Vec::new());
    for _ in 0..16 {
        open.push(follow(&world, &alice).await);
    }
    let another = async || Events::try_open(alice.browser.get(world.url("/events"))).await;
    assert_eq!(another().await.err().unwrap().status, 429);
    follow(&world, &world.person("bob").await).await;
    open.pop();
    eventually(async || another().await.is_ok()).await;
}
