//! A request that is repeated under one `Idempotency-Key`, at an API that ignores the key.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering};

use axum::Router;
use futures_util::future::join_all;
use http::{StatusCode, Uri};
use serde_json::json;

use crate::gateway::visit::{Call, call, challenge_in};
use crate::works::shop::*;
use crate::works::upstream::{setup, tip};

const ROUTES: &str = r#"
[[api.route]]
match = "POST /letters/{size}"
headers = ["Idempotency-Key"]
ask = { scope = "orders.write", reason = "Send a letter" }
"#;

/// Numbers its answers, and gives the status that it was last told to.
async fn start(keys: &str) -> (Shop, Arc<AtomicU16>) {
    let (status, count) = (Arc::new(AtomicU16::new(201)), Arc::new(AtomicU32::new(0)));
    let own = Arc::clone(&status);
    let act = async move |uri: Uri| {
        let number = count.fetch_add(1, Ordering::SeqCst) + 1;
        let padding = " ".repeat(if uri.path().ends_with("large") { 300_000 } else { 0 });
        let status = StatusCode::from_u16(own.load(Ordering::SeqCst)).unwrap();
        (status, [("x-order", number)], format!("secret-order-{number}{padding}"))
    };
    (
        Shop::on(setup(&format!("{keys}\n{ROUTES}")).upstream(Router::new().fallback(act))).await,
        status,
    )
}

fn keyed(call: Call) -> Call {
    call.header("idempotency-key", "k1")
}

#[tokio::test]
async fn repeats_get_the_first_answer_and_cause_one_order_and_one_charge() {
    let (mut shop, _) = start("").await;
    let (work, order) = (shop.work(&budget(15)).await, keyed(tip(10)));
    let mut replies = join_all((0..5).map(|_| shop.spend(&work, &order))).await;
    shop.world.restart().await;
    replies.push(shop.spend(&work, &order).await);
    for reply in &replies {
        assert_eq!(
            (reply.status, reply.header("x-order"), &*reply.body),
            (201, "1", "secret-order-1")
        );
    }
    assert_eq!(replies.iter().filter(|it| it.header("idempotent-replayed") == "true").count(), 5);
    assert_eq!((shop.acts().len(), shop.left(&work).await), (1, 5.0));
    assert_eq!(shop.last_received().headers["idempotency-key"], "k1");
    assert_eq!(shop.world.rows("idempotency_keys WHERE answer NOT LIKE '%secret%'").await, 1);
}

#[tokio::test]
async fn a_key_is_for_one_request_of_one_caller_for_a_day() {
    let (shop, _) = start("").await;
    let work = shop.work(&budget(100)).await;
    assert_eq!(shop.status(&work, &keyed(tip(10))).await, 201);
    assert_refused(
        &shop.spend(&work, &keyed(tip(11))).await,
        422,
        "invalid_request",
        "another request",
    );
    let other = shop.work_of(&shop.world.client(&shop.person).await, &budget(100)).await;
    assert_eq!(shop.spend(&other, &keyed(tip(10))).await.body, "secret-order-2");
    shop.world.advance(24 * 3600);
    let work = shop.client.refresh(&work.refresh, &[]).await.into();
    assert_eq!(shop.spend(&work, &keyed(tip(11))).await.body, "secret-order-3");
}

#[tokio::test]
async fn a_refusal_frees_the_key_and_an_unknown_outcome_is_charged_again() {
    let (shop, status) = start("").await;
    let work = shop.work(&budget(100)).await;
    for (answer, left) in [(429, 100.0), (500, 90.0), (429, 90.0), (201, 80.0)] {
        status.store(answer, Ordering::SeqCst);
        assert_eq!(
            (shop.status(&work, &keyed(tip(10))).await, shop.left(&work).await),
            (answer, left)
        );
    }
    assert_eq!(shop.spend(&work, &keyed(tip(10))).await.body, "secret-order-4");
}

#[tokio::test]
async fn at_an_idempotent_api_a_repeat_settles_the_first_charge_and_cannot_release_it() {
    let (shop, status) = start("idempotent = true").await;
    let work = shop.work(&budget(10)).await;
    for (answer, unknown) in [(500, 1), (409, 1), (201, 0)] {
        status.store(answer, Ordering::SeqCst);
        assert_eq!(
            (shop.status(&work, &keyed(tip(10))).await, shop.left(&work).await),
            (answer, 0.0)
        );
        assert_eq!(sayso_gateway::count_unknown(shop.world.db()).await.unwrap(), unknown);
    }
}

#[tokio::test]
async fn a_repeat_is_not_forwarded_on_a_work_that_was_withdrawn() {
    let (shop, status) = start("idempotent = true").await;
    let work = shop.work_for_person(&budget(10)).await;
    status.store(500, Ordering::SeqCst);
    assert_eq!(shop.status(&work, &keyed(tip(10))).await, 500);
    shop.withdraw(&work).await;
    assert_denied(&shop.send(&keyed(tip(10))).await, "needs an approved work");
    assert_eq!(shop.acts().len(), 1);
}

#[tokio::test]
async fn an_approved_request_is_not_asked_about_again_and_its_key_is_no_part_of_the_approval() {
    let (shop, _) = start("").await;
    let letter = || call("POST /letters/small").json(json!({"to": "Ana"}));
    let token = shop.approval(&letter().header("idempotency-key", "first try")).await;
    assert_eq!(shop.send_with(&token, &keyed(letter())).await.status, 201);
    assert_eq!(shop.send(&keyed(letter())).await.body, "secret-order-1");
    challenge_in(&shop.send(&letter()).await);
}

#[tokio::test]
async fn an_answer_that_is_too_large_to_keep_arrives_whole_and_is_not_got_twice() {
    let (shop, _) = start("").await;
    let letter = keyed(call("POST /letters/large"));
    assert_eq!(shop.send_approved(&letter).await.body.len(), 300_014);
    assert_refused(&shop.send(&letter).await, 409, "invalid_request", "was carried out");
    assert_eq!(shop.received().len(), 1);
}

#[tokio::test]
async fn a_shared_account_is_never_sent_one_key_for_two_callers() {
    let credential = r#"credential = { header = "X-Key", secret = { file = "api.key" } }"#;
    let shop = Shop::on(setup(credential).file("api.key", "the-key")).await;
    let mut sent = Vec::new();
    for work in [shop.work(&budget(50)).await, shop.work_for_person(&budget(50)).await] {
        assert_eq!(shop.status(&work, &keyed(tip(10))).await, 201);
        sent.push(shop.last_received().headers["idempotency-key"].clone());
    }
    assert!(sent[0] == "k1" && sent[1] != "k1", "{sent:?}");
}
