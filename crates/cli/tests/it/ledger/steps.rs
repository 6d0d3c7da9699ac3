//! A step inside a work: asking above a threshold.

use futures_util::future::join_all;
use serde_json::json;

use crate::gateway::visit::{call, challenge_in};
use crate::works::shop::*;
use crate::works::upstream::{order, tip};
use crate::world::{Asked, Client, claims};

pub async fn approve(shop: &Shop, client: &Client, challenge: &str) -> String {
    let asked = Asked::from(client.ask(challenge, &[]).await);
    shop.person.approve(&asked.page).await.shows("899.00 USD");
    client.poll(&asked.code).await.text("access_token").to_owned()
}

async fn challenge(shop: &Shop, held: &Held) -> String {
    challenge_in(&shop.spend(held, &order("laptop")).await)
}

#[tokio::test]
async fn only_above_the_threshold_is_the_person_asked_and_the_charge_comes_with_the_use() {
    let shop = Shop::start().await;
    let (work, laptop) = (shop.work_for_person(&budget(3000)).await, order("laptop"));
    let eight_mice = call("POST /orders").json(json!({"sku": "mouse", "quantity": 8}));
    assert_eq!(shop.status(&work, &eight_mice).await, 201);
    let approved = approve(&shop, &shop.client, &challenge(&shop, &work).await).await;
    assert_eq!(shop.left(&work).await, 2800.0);
    shop.send_with(&approved, &order("mouse")).await.refused(403, "insufficient_scope");
    assert_invalid(&exchange(&shop.client, &approved, &[]).await, "one step");

    let uses = join_all((0..8).map(|_| shop.send_with(&approved, &laptop))).await;
    assert_eq!(uses.iter().filter(|reply| reply.status == 201).count(), 1);
    assert_eq!((shop.acts().len(), shop.left(&work).await), (2, 1901.0));
}

#[tokio::test]
async fn nobody_is_asked_about_a_step_that_is_out_of_bounds_or_cannot_be_paid_for() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(900)).await;
    let toys =
        shop.copy(&work, &budget_with(900, json!({"boundary": {"category": ["toys"]}}))).await;
    assert_denied(&shop.spend(&toys, &order("laptop")).await, "`boundary.category`");
    assert_eq!(shop.status(&work, &tip(2)).await, 201);
    assert_denied(&shop.spend(&work, &order("laptop")).await, "898.00 USD is left");
}

#[tokio::test]
async fn an_approved_step_stays_bound_by_its_instance() {
    let shop = Shop::start().await;
    let task = shop.copy(&shop.work(&budget(5000)).await, &budget(900)).await;
    let approved = approve(&shop, &shop.client, &challenge(&shop, &task).await).await;
    assert_eq!(claims(&approved)[DETAILS], json!([task.instance]));
    assert_eq!(shop.status(&task, &tip(2)).await, 201);
    assert_denied(&shop.send_with(&approved, &order("laptop")).await, "898.00 USD is left");
}

#[tokio::test]
async fn a_delegates_step_is_put_to_the_works_approver_and_charged_to_the_work() {
    let shop = Shop::start().await;
    let helper = shop.delegate_of(&shop.client).await;
    for work in [shop.work(&budget(1000)).await, shop.work_for_person(&budget(1000)).await] {
        let slice = Held::from(narrow(&helper, &work, &budget(900)).await);
        let challenge = challenge(&shop, &slice).await;
        shop.client.ask(&challenge, &[]).await.refused(400, "invalid_scope_challenge");
        let approved = approve(&shop, &helper, &challenge).await;
        assert_eq!(claims(&approved)["act"]["sub"], helper.id);
        assert_eq!(shop.send_with(&approved, &order("laptop")).await.status, 201);
        assert_eq!(shop.left(&work).await, 101.0);
    }
}

#[tokio::test]
async fn a_step_is_void_at_every_stage_once_its_work_ends() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(1000)).await;
    let task = shop.copy(&work, &budget(900)).await;
    let ask = async || Asked::from(shop.client.ask(&challenge(&shop, &task).await, &[]).await);
    let (unsent, pending, uncollected) = (challenge(&shop, &task).await, ask().await, ask().await);
    shop.person.approve(&uncollected.page).await;
    let unused = approve(&shop, &shop.client, &challenge(&shop, &task).await).await;
    shop.withdraw(&work).await;
    shop.until_refused(&task).await;

    assert_refused(&shop.client.ask(&unsent, &[]).await, 400, "invalid_scope", "withdrawn");
    assert!(shop.person.open(&pending.page).await.form_with("decision").is_none());
    for asked in [pending, uncollected] {
        shop.client.poll(&asked.code).await.refused(403, "access_denied");
    }
    assert_denied(&shop.send_with(&unused, &order("laptop")).await, "withdrawn");
}

#[tokio::test]
async fn a_denied_step_is_not_asked_again_with_its_fields_in_another_order() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(1000)).await;
    let ask = async |target, body| {
        let challenge = challenge_in(&shop.spend(&work, &call(target).json(body)).await);
        shop.client.ask(&challenge, &[]).await
    };
    let first = ask("POST /orders?a=1&b=2", r#"{"sku": "laptop", "quantity": 1, "note": "x"}"#);
    shop.person.deny(&Asked::from(first.await).page).await;
    let again = ask("POST /orders?b=2&a=1", r#"{"note": "x", "quantity": 1, "sku": "laptop"}"#);
    assert_eq!(again.await.json["error"], "access_denied");
}
