//! Recovering from a denial, within the caller's ceiling.

use sayso_agent::Error;
use serde_json::json;

use crate::job::{ended, pointing_at, suggesting, with_ceiling};
use crate::scripted::{Answer, Scripted, document, status};
use crate::world::{SERVER_METADATA, World, error, token};

fn profile(auth_server: &str) -> Answer {
    let profile = json!({
        "schema_type": "transaction_authority", "auth_server": auth_server,
        "required_scope": ["orders.read"], "confirmation_required": true,
        "constraints": {"boundary.category": {"type": "array", "enum": ["books", "cars"]}},
    });
    document(200, profile)
}

#[tokio::test]
async fn exact_bounds_are_asked_for_at_that_resource_alone_used_once_and_completed() {
    let world = World::start().await;
    let mut ceiling = world.bounds(500);
    ceiling.as_object_mut().unwrap().remove("locations");
    let mut greedy = world.bounds(500);
    greedy["locations"] = json!([world.shop.origin, world.server.url("/bank")]);
    greedy["work_id"] = "another".into();
    let needs = suggesting(json!({"authorization_details": [greedy]}));
    world.shop.on("/orders", [needs, status(201)]);
    let work = world.work(&with_ceiling(world.builder(), &ceiling), [world.granted("more")]).await;

    for _ in 0..2 {
        assert_eq!(world.order(&work).await.unwrap().status(), 201);
    }
    assert_eq!(world.last_asked(), world.bounds(500));
    assert_eq!(world.shop.tokens("/orders"), ["Bearer work", "Bearer more", "Bearer work"]);
    assert_eq!(world.server.seen("/complete")[0].form["token"], "refresh-more");
}

#[tokio::test]
async fn a_denial_is_remediated_at_most_once() {
    let world = World::start().await;
    world.shop.on("/orders", [world.needs(10, None), world.needs(20, None)]);
    let work = world.work(&world.agent_up_to(500), [world.granted("more")]).await;
    assert_eq!(world.denied_order(&work).await.suggested(), [world.bounds(20)]);
    assert_eq!((world.shop.count("/orders"), world.server.count("/token")), (2, 2));
}

#[tokio::test]
async fn a_reference_gets_one_kept_token_then_one_new_authorization_then_nothing() {
    let world = World::start().await;
    let more = ["first", "second", "third"].map(|name| world.granted(name));
    let work = world.work(&world.agent_up_to(500), more).await;
    let tokens_sent = async |answers: Vec<Answer>| {
        let before = world.shop.count("/orders");
        world.shop.on("/orders", answers);
        let _ = world.order(&work).await;
        world.shop.tokens("/orders").split_off(before).join(" ").replace("Bearer ", "")
    };
    let needs = |reference| world.needs(10, Some(reference));
    assert_eq!(tokens_sent(vec![needs("r"), status(201)]).await, "work first");
    assert_eq!(tokens_sent(vec![needs("r"), status(201)]).await, "work first");
    assert_eq!(tokens_sent(vec![needs("r")]).await, "work first second");
    assert_eq!(tokens_sent(vec![needs("other"), status(201)]).await, "work third");
    assert_eq!(tokens_sent(vec![needs("r"), ended("withdrawn")]).await, "work second");
    assert_eq!(tokens_sent(vec![needs("r"), status(201)]).await, "work third");
}

#[tokio::test]
async fn a_profile_narrows_the_ceiling_and_the_person_confirms_at_the_server() {
    let world = World::start().await;
    let mut ceiling = world.bounds(500);
    ceiling["boundary"]["category"] = json!(["books", "computers"]);
    let agent = with_ceiling(world.builder(), &ceiling);
    let denied = pointing_at(&world.shop.url("/profile"));
    let asking = world.undecided("interaction_required");
    world.shop.on("/profile", [profile(&world.server.origin)]);

    world.shop.on("/book", [world.no_token(), denied.clone()]);
    world.server.on("/token", [token("minimal"), asking.clone(), error(400, "access_denied")]);
    assert!(matches!(world.book_as(&agent).await, Err(Error::Denied)));

    world.shop.on("/book", [denied.clone(), status(201), denied, status(201)]);
    world.server.on("/token", [asking, world.granted("more")]);
    for _ in 0..2 {
        assert_eq!(world.book_as(&agent).await.unwrap().status(), 201);
    }
    ceiling["boundary"]["category"] = json!(["books"]);
    assert_eq!(world.last_asked(), ceiling);
    assert_eq!(world.server.seen("/token")[4].form["scope"], "ai-agent-minimal orders.read");
    assert_eq!((world.waits().len(), world.server.count("/token")), (2, 5));
    assert_eq!(world.shop.tokens("/profile"), ["", ""]);
}

#[tokio::test]
async fn a_profile_is_fetched_only_from_the_resources_own_origin() {
    let (world, other) = (World::start().await, Scripted::start().await);
    other.on("/profile", [profile(&world.server.origin)]);
    let work = world.work(&world.agent_up_to(500), []).await;

    world.shop.on("/orders", [pointing_at(&other.url("/profile"))]);
    assert!(matches!(world.order(&work).await, Err(Error::Untrusted(_))));
    world.shop.on("/profile", [status(302).header("location", other.url("/profile"))]);
    world.shop.on("/orders", [pointing_at(&world.shop.url("/profile"))]);
    assert!(matches!(world.order(&work).await, Err(Error::Protocol(_))));
    assert_eq!((other.count("/profile"), world.server.count("/token")), (0, 1));
}

#[tokio::test]
async fn an_untrusted_auth_server_is_sent_nothing() {
    let (world, other) = (World::start().await, Scripted::start().await);
    world.shop.on("/profile", [profile(&other.origin)]);
    world.shop.on("/orders", [pointing_at(&world.shop.url("/profile"))]);
    let work = world.work(&world.agent_up_to(500), []).await;
    assert!(matches!(world.order(&work).await, Err(Error::Untrusted(_))));
    assert_eq!(other.count(SERVER_METADATA) + other.count("/token"), 0);
    assert_eq!(world.server.count("/token"), 1);
}
