//! An administrator's guardrails.

use serde_json::{Value, json};

use super::shop::*;
use super::upstream::tip;

async fn add(shop: &Shop, guardrail: &Value) -> String {
    shop.add_guardrail(guardrail, "").await.json()["guardrail_id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn an_instance_must_fit_every_guardrail_and_still_needs_consent() {
    let shop = Shop::start().await;
    let toys = json!({"boundary": {"category": ["toys"]}});
    add(&shop, &cap(100)).await;
    add(&shop, &json!({"type": SHOPPING, "boundary": toys["boundary"]})).await;
    assert_invalid(&shop.request(&budget_with(101, toys.clone())).await, TOTAL);
    assert_invalid(&shop.request(&budget(100)).await, "`boundary.category`");
    let in_browser = shop.client.authorize_url(&[(DETAILS, &details(&budget(100)))]);
    assert_eq!(shop.person.open(&in_browser).await.param("error").unwrap(), "invalid_request");
    prompt(&shop.request(&budget_with(100, toys)).await);
}

#[tokio::test]
async fn a_guardrail_bounds_only_its_own_fields_and_its_own_type() {
    let shop = Shop::start().await;
    let unbounded = json!({"type": "service_usage", "boundary": {"quota": 1_000_000}});
    let calls = shop.work(&unbounded).await;
    add(&shop, &cap(100)).await;
    assert!(shop.client.is_active(&calls.token).await);
    prompt(&shop.request(&unbounded).await);
    prompt(&shop.request(&budget_with(5, json!({"boundary": {"category": ["cars"]}}))).await);
}

#[tokio::test]
async fn tightening_ends_the_works_that_exceed_it_and_no_others() {
    let shop = Shop::start().await;
    let (large, small) = (shop.work(&budget(500)).await, shop.work(&budget(50)).await);
    let task = shop.copy(&large, &budget(5)).await;
    assert_eq!(shop.add_guardrail(&cap(100), "").await.json()["works_ended"], 1);
    assert_denied(&shop.until_refused(&task).await, "terminated");
    assert_eq!(shop.status(&small, &tip(1)).await, 201);
}

#[tokio::test]
async fn tightening_can_leave_active_works_and_still_binds_new_tasks() {
    let shop = Shop::with("[server.guardrails]\nend_exceeding_works = false").await;
    let large = shop.work(&budget(500)).await;
    add(&shop, &cap(100)).await;
    assert!(shop.client.is_active(&large.token).await);
    assert_invalid(&shop.task(&large, budget(200)).await, "guardrail");
    assert_invalid(&narrow(&shop.client, &large, &budget(200)).await, "guardrail");
    shop.copy(&large, &budget(100)).await;
}

#[tokio::test]
async fn tightening_catches_a_work_that_is_approved_but_not_yet_collected() {
    let shop = Shop::start().await;
    shop.person.approve(prompt(&shop.request(&budget(500)).await)).await;
    let code = shop.client.code(&shop.person, &[(DETAILS, &details(&budget(500)))]).await;
    add(&shop, &cap(100)).await;
    assert_invalid(&shop.client.redeem(&code, &[]).await, "guardrail");
    assert_invalid(&shop.request(&budget(500)).await, "guardrail");
}

#[tokio::test]
async fn removing_a_guardrail_ends_nothing_and_widens_nothing() {
    let shop = Shop::start().await;
    let id = add(&shop, &cap(100)).await;
    let work = shop.work(&budget(100)).await;
    assert_eq!(shop.sayso(&format!("guardrail remove {id}")).await.code, Some(0));
    assert!(shop.client.is_active(&work.token).await);
    assert_invalid(&narrow(&shop.client, &work, &budget(101)).await, TOTAL);
    prompt(&shop.request(&budget(500)).await);
}

#[tokio::test]
async fn a_wider_guardrail_relaxes_nothing_unless_it_supersedes_the_old() {
    let shop = Shop::start().await;
    let old = add(&shop, &cap(100)).await;
    add(&shop, &cap(900)).await;
    assert_invalid(&shop.request(&budget(500)).await, "guardrail");
    let replacing = format!("--replace {old}");
    shop.add_guardrail(&cap(500), &replacing).await.json();
    prompt(&shop.request(&budget(500)).await);
    assert_invalid(&shop.request(&budget(501)).await, "guardrail");
    assert_eq!(shop.add_guardrail(&cap(800), &replacing).await.code, Some(1));
}
