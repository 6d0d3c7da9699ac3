//! Giving less, notes, the queue, and what a page says of the outcome.

use crate::money::{self, buy};
use crate::works::shop::{Held, Shop, budget, cap, prompt};
use crate::works::upstream::tip;
use crate::world::Page;

async fn narrowed(shop: &Shop, url: &str, amount: &str) -> Page {
    let page = shop.person.open(&format!("{url}/narrow")).await;
    let form = page.form_with("narrow").unwrap();
    let (name, _) = form.values.iter().find(|(name, _)| name.ends_with(".value")).unwrap();
    shop.person.submit(form, &[(name, amount)]).await
}

async fn press(shop: &Shop, page: &Page, decision: &str) -> Page {
    shop.person.submit(page.form_with("decision").unwrap(), &[("decision", decision)]).await
}

#[tokio::test]
async fn a_work_is_narrowed_and_never_widened() {
    let shop = Shop::start().await;
    let asked = shop.request(&budget(100)).await;
    let stale = shop.person.open(prompt(&asked)).await;
    for more in ["101", ""] {
        assert_eq!(narrowed(&shop, prompt(&asked), more).await.status, 400, "{more}");
    }
    let page = narrowed(&shop, prompt(&asked), "３０").await;
    press(&shop, &stale, "approve")
        .await
        .shows("Nothing was approved, because it has been changed");
    press(&shop, page.shows("May spend up to 30.00 USD"), "approve").await;

    let work: Held = shop.request(&budget(100)).await.into();
    assert_eq!(work.instance["boundary"]["total_amount_limit"]["value"], 30);
    assert_eq!(shop.status(&work, &tip(31)).await, 403);
    assert_eq!(shop.status(&work, &tip(30)).await, 201);
}

#[tokio::test]
async fn a_note_reaches_the_agent_with_a_denial_and_never_goes_with_an_approval() {
    let shop = Shop::start().await;
    let page = shop.person.open(prompt(&shop.request(&budget(100)).await)).await;
    let (form, note) = (page.form_with("decision").unwrap(), ("note", "Ask for\r\n\"20\" <b>"));
    let mixed = shop.person.submit(form, &[("decision", "approve"), note]).await;
    mixed.shows("Nothing was approved");
    shop.person.submit(form, &[("decision", "deny"), note]).await.shows("gets the note");
    let refusal = shop.request(&budget(100)).await;
    assert_eq!(refusal.text("error"), "access_denied");
    assert_eq!(refusal.text("sayso_note"), "Ask for \"20\" <b>");
}

#[tokio::test]
async fn ten_requests_take_ten_presses() {
    let shop = Shop::start().await;
    let first = shop.request(&budget(1)).await;
    for dollars in 2..=10 {
        prompt(&shop.request(&budget(dollars)).await);
    }
    let mut page = shop.person.open(prompt(&first)).await;
    for left in (1..10).rev() {
        assert!(page.html.contains(&format!("{left} more waiting")));
        page = press(&shop, &page, "approve").await;
        page.shows("Approved");
    }
    press(&shop, &page, "approve").await;
    shop.home().await.shows("Nothing needs your say-so");
}

#[tokio::test]
async fn an_approved_work_that_a_newer_limit_refuses_is_not_said_to_start() {
    let shop = Shop::start().await;
    let asked = shop.request(&budget(100)).await;
    shop.person.approve(prompt(&asked)).await.shows("The agent can start");
    assert_eq!(shop.add_guardrail(&cap(20), "").await.code, Some(0));
    let page = shop.person.open(prompt(&asked)).await;
    assert!(!page.shows("Cannot start").text.contains("The agent can start"));
}

#[tokio::test]
async fn a_work_that_has_ended_is_not_shown_as_approved() {
    let shop = Shop::start().await;
    let asked = shop.request(&budget(100)).await;
    shop.person.approve(prompt(&asked)).await;
    let work: Held = shop.request(&budget(100)).await.into();
    shop.person.open(prompt(&asked)).await.shows("The agent has this work now");
    shop.withdraw(&work).await;
    shop.person.open(prompt(&asked)).await.shows("can do nothing more");
}

#[tokio::test]
async fn a_late_deny_takes_back_what_is_uncollected_and_otherwise_says_that_it_is_late() {
    let shop = Shop::start().await;
    for (dollars, is_collected) in [(10, false), (20, true)] {
        let page = shop.person.open(prompt(&shop.request(&budget(dollars)).await)).await;
        press(&shop, &page, "approve").await;
        if is_collected {
            shop.request(&budget(dollars)).await.ok();
            press(&shop, &page, "deny").await.shows("Too late to deny");
        } else {
            assert!(!press(&shop, &page, "deny").await.text.contains("Approved"));
            assert_ne!(shop.request(&budget(dollars)).await.status, 200);
        }
    }
}

#[tokio::test]
async fn a_step_that_is_approved_at_its_deadline_can_still_be_collected() {
    let shop = money::shop().await;
    let step = buy("/steps", 100, serde_json::json!({}));
    let challenge = crate::gateway::visit::challenge_in(&shop.send(&step).await);
    let pending = shop.client.ask(&challenge, &[]).await.ok();
    shop.world.advance(pending.json["expires_in"].as_u64().unwrap() - 5);
    shop.person.approve(pending.text("user_approval_endpoint")).await;
    shop.world.advance(15);
    let page = shop.person.open(pending.text("user_approval_endpoint")).await;
    page.shows("The agent can go ahead, if it comes back");
}

#[tokio::test]
async fn a_payment_that_the_allowance_no_longer_covers_says_so_before_and_after() {
    let shop = money::shop().await;
    shop.allow("100 USD", "--user alice").await;
    let page = shop.page(&buy("/steps", 8000, serde_json::json!({}))).await;
    page.shows("Before this, 100.00 USD is left").shows("80.00 USD sent as 8000");
    shop.send(&money::small(3000)).await.ok();
    shop.page_with(page.url.path(), "Only 70.00 USD is left").await;
    press(&shop, &page, "approve").await.shows("Cannot go ahead");

    assert_eq!(
        shop.send(&buy("/small", 9000, serde_json::json!({"what": "a sofa"}))).await.status,
        403
    );
    shop.page_with("/activity?q=sofa", "Too little was left").await.shows("90.00 USD");
    shop.home().await.shows("too little is left of an allowance");
    assert!(!shop.stop_all().await.text.contains("too little"));
}

#[tokio::test]
async fn a_purchase_without_a_category_counts_in_an_allowance_for_one() {
    let shop = money::shop().await;
    shop.allow("30 USD", "--user alice --category toys").await;
    assert_eq!(shop.status(&shop.work(&budget(100)).await, &money::charge(4500)).await, 403);
}

#[tokio::test]
async fn home_says_when_a_used_up_budget_blocks_an_agent() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(10)).await;
    assert_eq!(shop.status(&work, &tip(11)).await, 403);
    let page = shop.page_with("/", "too little is left of its budget").await;
    assert!(!page.text.contains("Nothing needs your say-so"));
    shop.withdraw(&work).await;
    shop.home().await.shows("Nothing needs your say-so");
}

#[tokio::test]
async fn stop_ends_an_agents_connection_too() {
    let shop = Shop::start().await;
    let form = shop.home().await;
    let form = crate::home::form_to(&form, &shop.client.id);
    shop.person.submit(form, &[("change", "stop")]).await.shows("Stopped");
    assert!(!shop.client.is_active(&shop.token).await);
}
