//! What a person reads before approving a work, and while it runs.

use serde_json::json;

use super::shop::*;
use super::upstream::order;
use crate::world::{eventually, patched};

#[tokio::test]
async fn consent_says_the_bounds_and_what_is_left_open_in_words() {
    let shop = Shop::start().await;
    let instance = patched(shop.budget_at_both(1000), json!({"boundary": {"category": ["toys"]}}));
    let in_browser = shop.client.authorize_url(&[(DETAILS, &details(&instance))]);
    for url in [prompt(&shop.request(&instance).await), &in_browser] {
        let page = shop.person.open(url).await;
        page.shows("Errand Runner").shows("May spend up to 1,000.00 USD in total, on toys");
        page.shows("Any merchant is allowed.").shows("Unless you withdraw it, it lasts until");
        page.shows(&shop.outlet());
        assert!(!page.text.contains(['{', '[', '_']), "{}", page.text);
    }
    shop.person.open(&in_browser).await.shows("Approving also connects it to");
    let open = budget_with(0, json!({"boundary": {"total_amount_limit": null, "category": ["a"]}}));
    let page = shop.person.open(prompt(&shop.request(&open).await)).await;
    page.shows("May spend any amount").shows("There is no limit on spending.");
}

#[tokio::test]
async fn an_agents_markup_is_shown_as_text_on_every_page() {
    let shop = Shop::start().await;
    let hostile = "<script>alert(1)</script>”, and no more";
    let changes = json!({"transaction_id": hostile, "boundary": {"category": [hostile]}});
    let instance = budget_with(5, changes);
    let work = shop.work(&instance).await;
    shop.copy(&work, &instance).await;
    let consent = shop.person.open(prompt(&shop.request(&instance).await)).await;
    for page in [consent, shop.work_page(&work).await, shop.person.open(&shop.world.url("/")).await]
    {
        page.shows("“<script>alert(1)</script>⟦”⟧, and no more”");
        assert!(!page.html.contains("<script>alert"), "{}", page.html);
    }
}

#[tokio::test]
async fn characters_that_reorder_or_hide_text_never_reach_the_page() {
    let shop = Shop::start().await;
    for hidden in ['\u{202e}', '\u{200b}', '\u{1b}'] {
        let category = json!({"boundary": {"category": [format!("toys{hidden}cars")]}});
        let reply = shop.request(&budget_with(5, category)).await;
        match reply.json["interaction_uri"].as_str() {
            Some(page) => assert!(!shop.person.open(page).await.html.contains(hidden)),
            None => assert_invalid(&reply, "`boundary.category[0]`"),
        }
    }
}

#[tokio::test]
async fn the_person_sees_what_a_work_and_its_tasks_have_spent() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let helper = shop.delegate_of(&shop.client).await;
    let slice = Held::from(narrow(&helper, &work, &budget(30)).await);
    assert_eq!(shop.status(&slice, &order("mouse")).await, 201);
    eventually(async || shop.work_page(&work).await.text.contains("25.00 USD used of 30")).await;
    shop.work_page(&work).await.shows("25.00 USD used of 100.00 USD").shows("Helper");
    let home = async || shop.person.open(&shop.world.url("/")).await;
    home().await.shows("25.00 USD used of 100.00 USD");
    shop.withdraw(&work).await.shows("Withdrawn");
    assert!(!home().await.text.contains("100.00 USD"));
}

#[tokio::test]
async fn only_the_approver_sees_a_work_and_withdraws_it_from_its_own_page() {
    let mut shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let page = shop.work_page(&work).await;
    let (form, withdraw) = (page.form_with("decision").unwrap(), ("decision", "withdraw"));
    let bob = shop.world.person("bob").await;
    assert!(bob.submit(form, &[withdraw]).await.form_with("username").is_some());
    assert_eq!(bob.open(page.url.as_str()).await.status, 404);
    assert_eq!(bob.submit(form, &[withdraw]).await.status, 403);
    let his = bob.open(&shop.world.url("/")).await;
    assert_eq!(bob.submit(form, &[withdraw, crate::home::csrf(&his)]).await.status, 404);
    for csrf in ["", "forged"] {
        assert_eq!(shop.person.submit(form, &[withdraw, ("csrf", csrf)]).await.status, 403);
    }
    shop.person.headers.insert("origin", "https://elsewhere.example".parse().unwrap());
    assert_eq!(shop.person.submit(form, &[withdraw]).await.status, 403);
    assert!(shop.client.is_active(&work.token).await);
}

#[tokio::test]
async fn a_form_from_another_address_says_that_nothing_changed_and_where_to_go() {
    let mut shop = Shop::start().await;
    let work = shop.work(&budget(10)).await;
    shop.person.headers.insert("origin", "http://node-2.example".parse().unwrap());
    let refusal = shop.withdraw(&work).await;
    refusal.shows("Nothing was changed").shows(&format!("Open {} and", shop.world.url("/")));
    assert!(shop.client.is_active(&work.token).await);
}

#[tokio::test]
async fn a_work_can_be_withdrawn_before_the_agent_collects_it() {
    let shop = Shop::start().await;
    let approved = shop.person.approve(prompt(&shop.request(&budget(10)).await)).await;
    let withdraw = approved.form_with("decision").unwrap();
    shop.person.submit(withdraw, &[("decision", "withdraw")]).await.shows("Withdrawn");
    assert_eq!(shop.request(&budget(10)).await.json["access_token"], json!(null));
    assert_eq!(shop.world.audit(&["--event", "work.withdrawn"]).await.len(), 1);
}

#[tokio::test]
async fn withdrawing_on_the_approval_page_ends_the_works_that_the_agent_has_collected() {
    let (shop, both) = (Shop::start().await, json!([budget(20), budget(30)]));
    let approved = shop.person.approve(prompt(&shop.request(&both).await)).await;
    let held: Held = shop.request(&both).await.into();
    assert!(shop.person.open(approved.url.as_str()).await.form_with("decision").is_some());
    let withdraw = approved.form_with("decision").unwrap();
    for _twice in 0..2 {
        let page = shop.person.submit(withdraw, &[("decision", "withdraw")]).await;
        assert!(page.shows("Withdrawn The agent had started").form_with("decision").is_none());
    }
    assert_eq!(shop.until_refused(&held).await.json["sayso_ended"], "withdrawn");
    assert_eq!(shop.sayso("work list --json").await.json(), json!([]));
}
