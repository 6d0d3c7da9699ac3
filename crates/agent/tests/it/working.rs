//! Inside a work: requests, tasks, helpers and completion.

use sayso_agent::{EndReason, Error};
use sayso_protocol::grant::TOKEN_EXCHANGE;
use serde_json::json;

use crate::job::{granted, usd};
use crate::scripted::{Scripted, document, status};
use crate::world::{World, error};

#[tokio::test]
async fn each_location_gets_its_own_token_from_one_line_of_refresh_tokens() {
    let (world, other) = (World::start().await, Scripted::start().await);
    let mut bounds = world.bounds(100);
    bounds["locations"] = json!([world.shop.origin, other.origin]);
    world.server.on("/token", ["a", "b", "c"].map(|name| granted(name, bounds.clone())));
    world.shop.on("/orders", [world.invalid_token(), status(201)]);
    let agent = world.builder().on_refresh(|_, _| panic!("not a login's")).build().unwrap();
    let work = agent.work(bounds).start().await.unwrap();

    let get = async |url| work.send(agent.http().get::<String>(url)).await;
    get(other.url("/x")).await.unwrap();
    assert_eq!(world.order(&work).await.unwrap().status(), 201);
    get(other.url("/x")).await.unwrap();
    assert_eq!(other.tokens("/x"), ["Bearer b"; 2]);
    assert_eq!(world.shop.tokens("/orders"), ["Bearer a", "Bearer c"]);
    let seen = world.server.seen("/token");
    let refresh = |at: usize| (&*seen[at].form["refresh_token"], &seen[at].form["resource"]);
    assert_eq!(refresh(1), ("refresh-a", &other.origin));
    assert_eq!(refresh(2), ("refresh-b", &world.shop.origin));

    assert!(matches!(get(world.server.url("/x")).await, Err(Error::InvalidInput(_))));
    assert_eq!(world.server.count("/x"), 0);
}

#[tokio::test]
async fn a_step_above_a_threshold_is_approved_inside_the_call() {
    let world = World::start().await;
    world.shop.on("/orders", [world.challenged(), status(201)]);
    let work = world.work(&world.agent(), []).await;
    for _ in 0..2 {
        assert_eq!(world.order(&work).await.unwrap().status(), 201);
    }
    assert_eq!(world.shop.tokens("/orders"), ["Bearer work", "Bearer approved", "Bearer work"]);
}

#[tokio::test]
async fn a_task_states_only_what_is_narrower() {
    let world = World::start().await;
    let work = world.work(&world.agent(), [world.granted("task")]).await;
    let (parent, narrower) = (work.clone(), json!({"boundary": {"category": ["books"]}}));
    let task = tokio::spawn(async move { parent.task(narrower).await }).await.unwrap().unwrap();
    world.order(&task).await.unwrap();

    let form = &world.server.seen("/token")[1].form;
    assert_eq!((&*form["grant_type"], &*form["subject_token"]), (TOKEN_EXCHANGE, "work"));
    let boundary = json!({"category": ["books"], "total_amount_limit": usd(100)});
    assert_eq!(world.last_asked(), json!({"type": "transaction_authority", "boundary": boundary}));
    assert_eq!(world.shop.tokens("/orders"), ["Bearer task"]);
    assert!(matches!(work.task(json!([])).await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn a_helper_exchanges_a_fresh_token_for_its_own() {
    let world = World::start().await;
    let work = world.work(&world.agent(), ["fresh", "helpers"].map(|it| world.granted(it))).await;
    let accepted = world.agent().accept(&work.hand_over().await.unwrap()).await.unwrap();
    world.order(&accepted).await.unwrap();
    assert_eq!(world.server.seen("/token")[2].form["subject_token"], "fresh");
    assert_eq!(world.shop.tokens("/orders"), ["Bearer helpers"]);
}

#[tokio::test]
async fn a_completed_work_sends_nothing_more() {
    let world = World::start().await;
    world.server.on("/complete", [status(503), document(200, json!({}))]);
    let work = world.work(&world.agent(), []).await;
    assert!(matches!(work.complete().await, Err(Error::Unavailable { .. })));
    for _ in 0..2 {
        work.complete().await.unwrap();
    }
    assert_eq!(world.server.seen("/complete")[1].form["token"], "refresh-work");
    let outcome = world.order(&work).await;
    assert!(matches!(outcome, Err(Error::Ended { reason: EndReason::Completed, .. })));
    assert_eq!(world.shop.count("/orders"), 0);
}

#[tokio::test]
async fn a_work_whose_refresh_is_refused_has_ended_for_good() {
    let expired = document(400, json!({"error": "invalid_grant", "sayso_ended": "expired"}));
    let revoked = error(400, "invalid_grant");
    for (answer, expected) in [(expired, EndReason::Expired), (revoked, EndReason::Revoked)] {
        let world = World::start().await;
        world.shop.on("/orders", [world.invalid_token()]);
        let work = world.work(&world.agent(), [answer]).await;
        for _ in 0..2 {
            let outcome = world.order(&work).await;
            assert!(matches!(outcome, Err(Error::Ended { reason, .. }) if reason == expected));
        }
        assert_eq!((world.shop.count("/orders"), world.server.count("/token")), (1, 2));
    }
}
