//! What a person reads about a default budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::{Json, Router};
use http::{HeaderMap, header};
use serde_json::json;

use crate::works::shop::{Shop, budget};
use crate::works::upstream::{setup, tip};
use crate::world::{Client, Page, Person, Upstream, World, eventually};

const OFFER: &str = r#"default_work.type = "transaction_authority"
default_work.domain = "ecommerce"
default_work.boundary.total_amount_limit = { value = 50, currency = "USD" }"#;
const STEPS_STILL_ASK: &str = "without asking, unless a service wants a step approved.";

async fn connect_unticked(client: &Client, person: &Person) -> Page {
    let page = person.open(&client.authorize_url(&[])).await;
    let answers = [("decision", "approve"), ("budget", "")];
    person.submit(page.form_with("terms").unwrap(), &answers).await
}

async fn follow(world: &World, person: &Person, words: &str) -> Page {
    let home = person.open(&world.url("/")).await;
    let (before, _) = home.shows(words).html.split_once(&format!("\">{words}")).unwrap();
    let link = html_escape::decode_html_entities(before.rsplit('"').next().unwrap());
    person.open(home.url.join(&link).unwrap().as_str()).await
}

#[tokio::test]
async fn consent_names_the_budget_in_its_headline_and_shows_the_amount_before_the_lists() {
    let shop = Shop::on(setup(OFFER)).await;
    let page = shop.person.open(&shop.world.public_client().await.authorize_url(&[])).await;
    page.shows("your account, with a budget Also give it a budget May spend up to 50.00 USD");
    page.shows(&format!("{STEPS_STILL_ASK} Without asking, this AI agent can"));
    page.shows("Beyond that and any budget, it is refused or you are asked");

    let again = shop.person.open(&shop.client.authorize_url(&[])).await;
    again.shows("It has a budget already, and keeps it May spend up to 50.00 USD");
}

#[tokio::test]
async fn home_links_to_a_first_budget_also_after_a_restart() {
    let mut world = setup(OFFER).start().await;
    let (alice, client) = (world.person("alice").await, world.public_client().await);
    let code = connect_unticked(&client, &alice).await.param("code").unwrap();
    let tokens = client.redeem(&code, &[]).await;
    alice.open(&world.url("/")).await.shows("Give it a budget");
    world.restart().await;
    eventually(async || alice.open(&world.url("/")).await.text.contains("Give it a budget")).await;

    let page = follow(&world, &alice, "Give it a budget").await;
    alice.submit(page.shows(STEPS_STILL_ASK).form_with("terms").unwrap(), &[]).await;
    follow(&world, &alice, "Renew its budget").await.shows("It has now");
    let token = tokens.text("access_token").to_owned();
    let visit = crate::gateway::visit::Visit { world, person: alice, client, token };
    assert_eq!(visit.send(&tip(1)).await.status, 201);
}

#[tokio::test]
async fn home_has_no_budget_link_where_none_is_offered() {
    let home = Shop::start().await.home().await;
    assert!(!home.shows("Disconnect").html.contains("/budget"));
}

#[tokio::test]
async fn home_does_not_wait_for_a_resource_that_has_stopped_answering() {
    let is_stuck = Arc::new(AtomicBool::new(false));
    let stuck = Arc::clone(&is_stuck);
    let metadata = move |headers: HeaderMap| async move {
        if stuck.load(Ordering::SeqCst) {
            std::future::pending::<()>().await;
        }
        let resource = format!("http://{}", headers[header::HOST].to_str().unwrap());
        Json(json!({"resource": resource, "sayso_default_work": budget(50)}))
    };
    let api = Upstream::start(Router::new().fallback(metadata)).await;
    let resource = format!("[[resource]]\nid = \"{}\"\nscopes = []", api.url);
    let world = World::setup().toml(&resource).start().await;
    let (alice, mut client) = (world.person("alice").await, world.public_client().await);
    client.resource.clone_from(&api.url);
    connect_unticked(&client, &alice).await;

    is_stuck.store(true, Ordering::SeqCst);
    world.advance(120);
    let fetches = api.received().len();
    // Pages that waited would each see a fetch of their own time out.
    for _ in 0..5 {
        alice.open(&world.url("/")).await.shows("Give it a budget");
        eventually(async || api.received().len() > fetches).await;
        world.advance(120);
    }
    assert_eq!(api.received().len(), fetches + 1);
}

#[tokio::test]
async fn the_offer_and_the_work_each_say_one_thing_about_the_end() {
    let shop = Shop::on(setup(OFFER)).await;
    let offer = follow(&shop.world, &shop.person, "Renew its budget").await;
    let work = shop.person.submit(offer.form_with("terms").unwrap(), &[]).await;
    for page in [offer.shows("it lasts until"), work.shows("Ends")] {
        assert!(!page.text.contains("no end date"), "{}", page.text);
        assert_eq!(page.text.matches("not limited to particular").count(), 1, "{}", page.text);
    }
}

#[tokio::test]
async fn history_calls_a_budget_a_budget_and_any_other_work_a_work() {
    let shop = Shop::on(setup(OFFER)).await;
    let home = shop.home().await;
    shop.person.submit(home.form_with("decision").unwrap(), &[("decision", "withdraw")]).await;
    shop.withdraw(&shop.work(&budget(77)).await).await;
    let history = shop.person.open(&shop.world.url("/history")).await;
    for (deed, dollars) in [
        ("gave a budget", 50),
        ("withdrew a budget", 50),
        ("approved a work", 77),
        ("withdrew a work", 77),
    ] {
        history.shows(&format!("You {deed} Errand Runner May spend up to {dollars}.00 USD"));
    }
}

#[tokio::test]
async fn history_does_not_call_a_renewal_a_withdrawal() {
    let shop = Shop::on(setup(OFFER)).await;
    let offer = follow(&shop.world, &shop.person, "Renew its budget").await;
    shop.person.submit(offer.form_with("terms").unwrap(), &[]).await;
    let history = shop.person.open(&shop.world.url("/history")).await;
    history.shows("You renewed a budget, replacing this one Errand Runner May spend up to 50.00");
    assert!(!history.text.contains("withdrew"), "{}", history.text);
}

#[tokio::test]
async fn a_budget_on_the_home_page_names_its_api() {
    let shop = Shop::on(setup(OFFER)).await;
    shop.home().await.shows("50.00 USD in total At Corner Shop");
}
