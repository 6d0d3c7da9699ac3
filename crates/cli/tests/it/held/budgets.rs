//! Default works: a budget that the person gives an agent that asks for none.

use futures_util::future::join_all;
use serde_json::json;

use super::{first_waiting, link};
use crate::gateway::visit::{Visit, call};
use crate::operation::nodes::{split, start};
use crate::review::EXAMPLE;
use crate::works::shop::{DETAILS, Shop, assert_denied, budget, cap, details};
use crate::works::upstream::{order, setup, tip};
use crate::world::{Client, Page, Params, Reply, eventually};

const AMOUNT: &str = "boundary.total_amount_limit.value";
const KEYS: &str = r#"hold = 1
default_work = { type = "transaction_authority", domain = "ecommerce", boundary.total_amount_limit = { value = 50, currency = "USD" } }

[[api.route]]
match = "POST /gifts"
ask = { scope = "orders.write", beyond_budget = true, reason = "Give {amount}" }
[api.route.bounded]
type = "transaction_authority"
action = "gift"
facts = { operation = "ecommerce.gift" }
not_applicable = ["category", "merchant"]
amount = { price = "{body.amount}", currency = "USD" }
"#;

/// Its agent was connected with the consent page left as it came.
async fn shop() -> Shop {
    Shop::on(setup(KEYS)).await
}

impl Shop {
    async fn consent_page(&self) -> (Client, Page) {
        let client = self.world.public_client().await;
        let page = self.person.open(&client.authorize_url(&[])).await;
        (client, page)
    }

    async fn answer(&self, page: &Page, answers: Params<'_>) -> Page {
        let answers = [&[("decision", "approve")], answers].concat();
        self.person.submit(page.form_with("terms").unwrap(), &answers).await
    }

    /// The page that a refusal for want of budget points to.
    async fn budget_page(&self, token: &str) -> Page {
        self.person
            .open(self.send_with(token, &tip(1_000_000)).await.text("sayso_budget_uri"))
            .await
    }

    async fn until_left(&self, token: &str, dollars: u32) {
        eventually(async || left(&self.send_with(token, &tip(1_000_000)).await) == Some(dollars))
            .await;
    }
}

async fn token_from(client: &Client, callback: &Page) -> String {
    let code = callback.param("code").unwrap_or_else(|| panic!("no code: {}", callback.text));
    client.redeem(&code, &[]).await.text("access_token").to_owned()
}

fn left(denial: &Reply) -> Option<u32> {
    denial.json["sayso_remaining"]["total_amount_limit"]["value"].as_u64()?.try_into().ok()
}

#[tokio::test]
async fn a_stock_client_spends_is_stopped_stays_logged_in_and_goes_on_after_renewal() {
    let shop = shop().await;
    for _ in 0..2 {
        assert_eq!(shop.send(&order("mouse")).await.status, 201);
    }
    assert_denied(&shop.send(&order("mouse")).await, "0.00 USD is left");
    assert_eq!(shop.send(&call("GET /products/mouse")).await.status, 200);

    let page = shop.budget_page(&shop.token).await;
    page.shows("Renew its budget").shows("Errand Runner").shows("Corner Shop");
    shop.answer(&page, &[(AMOUNT, "30")]).await.shows("30.00 USD").shows("Withdraw now");
    shop.until_left(&shop.token, 30).await;
    assert_eq!(shop.send(&order("mouse")).await.status, 201);
    assert_eq!(shop.acts().len(), 3);
    shop.budget_page(&shop.token).await.shows("New budget May spend up to 30.00 USD");
}

#[tokio::test]
async fn the_person_can_change_or_decline_the_offer() {
    let shop = shop().await;
    let (client, page) = shop.consent_page().await;
    page.shows("Also give it a budget").shows("50.00 USD");
    let token = token_from(&client, &shop.answer(&page, &[(AMOUNT, "10")]).await).await;
    shop.until_left(&token, 10).await;

    let (client, page) = shop.consent_page().await;
    let token = token_from(&client, &shop.answer(&page, &[("budget", "")]).await).await;
    assert_denied(&shop.send_with(&token, &tip(1)).await, "needs an approved work");
    let page = shop.budget_page(&token).await;
    shop.answer(page.shows("Give it a budget"), &[]).await;
    assert_eq!(shop.send_with(&token, &tip(1)).await.status, 201);
}

#[tokio::test]
async fn a_wrong_or_blank_amount_connects_nothing_and_keeps_what_was_typed() {
    let shop = shop().await;
    let (client, page) = shop.consent_page().await;
    let blank = [(AMOUNT, ""), ("boundary.total_amount_limit.currency", "")];
    for answers in [&[(AMOUNT, "-5")][..], &[(AMOUNT, "lots")], &blank, &[("terms", "older")]] {
        let again = shop.answer(&page, answers).await;
        assert_eq!(again.status, 400, "{answers:?}: {}", again.text);
    }
    let again = shop.answer(&page, &[(AMOUNT, "lots")]).await;
    assert!(again.shows("No budget was given").html.contains("value=\"lots\""));
    assert!(!shop.person.open(&shop.world.url("/")).await.html.contains(&client.id));
    token_from(&client, &shop.answer(&again, &[(AMOUNT, "5")]).await).await;
}

#[tokio::test]
async fn a_denied_consent_gives_no_budget() {
    let shop = shop().await;
    let (_, page) = shop.consent_page().await;
    let form = page.form_with("terms").unwrap();
    shop.person.submit(form, &[("decision", "deny")]).await;
    shop.answer(&page, &[]).await.shows("Denied");
    assert_eq!(shop.world.audit(&["--event", "work.approved"]).await.len(), 1);
}

#[tokio::test]
async fn a_guardrail_lowers_the_offer_and_cannot_be_typed_past() {
    let shop = shop().await;
    assert_eq!(shop.add_guardrail(&cap(20), "").await.code, Some(0));
    let (client, page) = shop.consent_page().await;
    let again = shop.answer(page.shows("20.00 USD"), &[(AMOUNT, "21")]).await;
    again.shows("under a limit that applies to you");
    shop.until_left(&token_from(&client, &shop.answer(&page, &[]).await).await, 20).await;
}

#[tokio::test]
async fn logging_in_again_does_not_refill_a_budget() {
    let shop = shop().await;
    assert_eq!(shop.send(&tip(20)).await.status, 201);
    shop.page_with("/", "20.00 USD used").await;
    let page = shop.person.open(&shop.client.authorize_url(&[])).await;
    page.shows("It has a budget already, and keeps it").shows("20.00 USD used of 50.00 USD");
    shop.until_left(shop.client.connect(&shop.person, &[]).await.text("access_token"), 30).await;
}

#[tokio::test]
async fn an_agent_that_asks_for_a_work_is_offered_no_other() {
    let shop = shop().await;
    let url = shop.world.public_client().await.authorize_url(&[(DETAILS, &details(&budget(5)))]);
    assert!(shop.person.open(&url).await.shows("5.00 USD").form_with("terms").is_none());
}

#[tokio::test]
async fn renewals_that_race_leave_one_budget() {
    let shop = shop().await;
    let page = shop.budget_page(&shop.token).await;
    join_all((0..5).map(|_| shop.answer(&page, &[]))).await;
    let works = shop.sayso("work list --json").await.stdout;
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&works).unwrap().len(), 1, "{works}");
}

#[tokio::test]
async fn withdrawing_a_budget_stops_spending_and_not_the_login() {
    let shop = shop().await;
    let work = shop.answer(&shop.budget_page(&shop.token).await, &[]).await;
    assert_eq!(shop.send(&tip(1)).await.status, 201);
    shop.person.submit(work.form_with("decision").unwrap(), &[("decision", "withdraw")]).await;
    eventually(async || shop.send(&tip(0)).await.status == 403).await;
    let refusal = shop.send(&tip(1)).await;
    assert_denied(&refusal, "the person withdrew your budget; do not retry");
    assert!(refusal.json.get("sayso_ended").is_none(), "the token itself has not ended");
    for guidance in ["authorization_remediation", "schema_profile_uri"] {
        assert!(!refusal.header("www-authenticate").contains(guidance));
    }
    assert!(refusal.json.get("sayso_budget_uri").is_none());
    assert_eq!(shop.send(&call("GET /products/mouse")).await.status, 200);
    shop.person.open(&shop.world.url("/")).await.shows("Renew its budget");
}

#[tokio::test]
async fn an_agent_is_told_that_its_budget_expired_or_was_terminated() {
    let shop = Shop::on(setup(KEYS).toml("[server.lifetimes]\nwork = 60")).await;
    assert_eq!(shop.send(&tip(1)).await.status, 201);
    shop.world.advance(61);
    let token = shop.token.as_str();
    let is_told = async |words| shop.send(&tip(1_000_000)).await.body.contains(words);
    eventually(async || is_told("your budget has expired").await).await;

    let work = shop.answer(&shop.budget_page(token).await, &[]).await;
    assert_eq!(shop.send(&tip(1)).await.status, 201);
    let id = work.url.path().rsplit('/').next().unwrap();
    assert_eq!(shop.sayso(&format!("work end {id}")).await.code, Some(0));
    eventually(async || is_told("your budget was terminated").await).await;
    shop.budget_page(token).await.shows("Renew its budget");
}

#[tokio::test]
async fn another_person_neither_sees_nor_renews_a_budget() {
    let shop = shop().await;
    let (page, bob) = (shop.budget_page(&shop.token).await, shop.world.person("bob").await);
    assert_eq!(bob.open(page.url.as_str()).await.status, 404);
    assert_eq!(bob.submit(page.form_with("terms").unwrap(), &[(AMOUNT, "900")]).await.status, 404);
    assert_eq!(shop.answer(&page, &[("csrf", "forged")]).await.status, 403);
    shop.until_left(&shop.token, 50).await;
}

#[tokio::test]
async fn policy_sends_a_large_budget_to_a_manager_and_the_old_one_holds_meanwhile() {
    let shop = Shop::on(setup(KEYS).policy(EXAMPLE)).await;
    let manager = shop.world.member("morgan", "managers").await;
    let page = shop.answer(&shop.budget_page(&shop.token).await, &[(AMOUNT, "5000")]).await;
    page.shows("managers");
    shop.until_left(&shop.token, 50).await;
    manager.approve(&first_waiting(&shop.world, &manager).await).await;
    shop.until_left(&shop.token, 5000).await;
}

#[tokio::test]
async fn a_budget_that_policy_refuses_connects_nothing() {
    let forbid = r#"@id("none") forbid (principal, action == Action::"work", resource);"#;
    let world = setup(KEYS).policy(forbid).start().await;
    let (person, client) = (world.person("alice").await, world.public_client().await);
    let again = person.approve(&client.authorize_url(&[])).await;
    again.shows("No budget was given: the server's policy refuses");
    person.open(&world.url("/")).await.shows("No agent is connected");
    let without = [("decision", "approve"), ("budget", "")];
    token_from(&client, &person.submit(again.form_with("terms").unwrap(), &without).await).await;
}

#[tokio::test]
async fn beyond_the_budget_a_route_can_ask_for_that_one_call() {
    let shop = shop().await;
    let gift = |amount: u32| call("POST /gifts").json(json!({"amount": amount}));
    assert_eq!(shop.send(&gift(40)).await.status, 201);
    let asked = shop.send(&gift(70)).await;
    shop.person.open(link(&asked)).await.shows("Give 70.00 USD");
    shop.person.approve(link(&asked)).await;
    assert_eq!(shop.send(&gift(70)).await.status, 201);
    assert_ne!(link(&shop.send(&gift(70)).await), link(&asked));
    shop.until_left(&shop.token, 10).await;
    assert_eq!(shop.acts().len(), 2);

    assert_eq!(shop.add_guardrail(&cap(60), "").await.code, Some(0));
    let refused = shop.send(&gift(80)).await;
    assert!(refused.status == 403 && refused.body.contains("guardrail"), "{refused:?}");
}

#[tokio::test]
async fn the_budget_page_names_a_resource_that_is_down() {
    let mut world = setup(KEYS).start().await;
    split(&world, "").await;
    world.restart().await;
    let gateway = start(&world, "gateway.toml").await;
    let mut shop = Shop(Visit::begin(world).await);
    let link = shop.send(&tip(1_000_000)).await.text("sayso_budget_uri").to_owned();

    gateway.stop().await;
    shop.world.restart().await;
    let page = shop.person.open(&link).await;
    assert_eq!(page.status, 503);
    page.shows(&shop.world.gateway);
}
