//! What the API's answer, or the lack of one, does to a charge.

use serde_json::{Value, json};

use crate::gateway::visit::{Call, call};
use crate::works::shop::*;
use crate::works::upstream::{setup, tip};
use crate::world::eventually;

fn answered(status: u16) -> Call {
    call("POST /tips").json(json!({"amount": 10, "status": status}))
}

fn held_up(status: u16) -> Call {
    call("POST /tips").json(json!({"amount": 10, "status": status, "hold": true}))
}

async fn unknown(shop: &Shop) -> Vec<Value> {
    shop.sayso("charge list --json").await.json().as_array().unwrap().clone()
}

#[tokio::test]
async fn success_keeps_a_charge_and_a_refusal_releases_it_all_the_way_up() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let task = shop.copy(&work, &budget(50)).await;
    for (status, spent) in [(409, 0.0), (201, 10.0), (303, 20.0), (429, 20.0)] {
        assert_eq!(shop.status(&task, &answered(status)).await, status);
        assert_eq!([shop.left(&work).await, shop.left(&task).await], [100.0 - spent, 50.0 - spent]);
    }
    assert!(unknown(&shop).await.is_empty());
}

#[tokio::test]
async fn a_status_that_can_follow_an_act_stays_charged() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    for status in [406, 408, 416, 418, 499, 307, 308] {
        assert_eq!(shop.status(&work, &answered(status)).await, status);
    }
    assert_eq!((shop.left(&work).await, unknown(&shop).await.len()), (30.0, 7));
}

#[tokio::test]
async fn a_route_can_say_which_statuses_release_a_charge() {
    let mut shop = Shop::start().await;
    shop.world.edit("only = [", "released_on = [503]\nonly = [");
    shop.world.restart().await;
    let work = shop.work(&budget(100)).await;
    for (status, left) in [(503, 100.0), (400, 90.0), (401, 80.0)] {
        shop.spend(&work, &answered(status)).await;
        assert_eq!(shop.left(&work).await, left);
    }
}

#[tokio::test]
async fn a_request_that_is_refused_or_free_leaves_no_row() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    for _ in 0..20 {
        assert_eq!(
            [shop.status(&work, &answered(422)).await, shop.status(&work, &tip(0)).await],
            [422, 201]
        );
    }
    assert_eq!([shop.world.rows("charges").await, shop.world.rows("totals").await], [0, 1]);
}

#[tokio::test]
async fn a_request_that_reached_nobody_is_released() {
    let mut shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    shop.world.upstream.stop().await;
    assert_eq!(shop.status(&work, &tip(10)).await, 502);
    assert_eq!(shop.left(&work).await, 100.0);
}

#[tokio::test]
async fn a_failure_stays_charged_until_an_operator_settles_it_once() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    for (verdict, left) in [("release", 100.0), ("keep", 90.0)] {
        assert_eq!(shop.status(&work, &answered(500)).await, 500);
        assert_eq!(shop.left(&work).await, 90.0);
        let listed = shop.sayso("charge list").await.stdout;
        assert!(listed.contains("10.00 USD") && listed.contains("POST /tips"), "{listed}");
        let id = unknown(&shop).await[0]["charge_id"].as_str().unwrap().to_owned();
        assert_eq!(shop.sayso(&format!("charge settle {id} {verdict}")).await.code, Some(0));
        assert_eq!(shop.sayso(&format!("charge settle {id} release")).await.code, Some(1));
        assert_eq!((shop.left(&work).await, unknown(&shop).await.len()), (left, 0));
    }
}

#[tokio::test]
async fn a_timeout_stays_charged_and_is_listed() {
    let shop = Shop::on(setup("timeout = 1")).await;
    let work = shop.work(&budget(100)).await;
    assert_eq!(shop.status(&work, &held_up(409)).await, 504);
    assert_eq!((shop.left(&work).await, unknown(&shop).await.len()), (90.0, 1));
}

#[tokio::test]
async fn a_charge_is_reserved_before_the_answer_and_settled_after_the_agent_hangs_up() {
    let shop = Shop::on(setup("timeout = 600")).await;
    let work = shop.work(&budget(100)).await;
    let sending = shop.without_token(&held_up(409)).bearer_auth(&work.token).send();
    tokio::select! {
        answer = sending => panic!("the shop did not hold it: {answer:?}"),
        () = eventually(async || !shop.acts().is_empty()) => {}
    }
    assert_eq!((shop.left(&work).await, unknown(&shop).await.len()), (90.0, 0));
    shop.world.http.post(format!("{}/resume", shop.world.upstream.url)).send().await.unwrap();
    eventually(async || shop.left(&work).await == 100.0).await;
}
