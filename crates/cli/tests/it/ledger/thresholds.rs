//! Amounts that pass below `ask.above`, with no work.

use futures_util::future::join_all;
use serde_json::json;

use crate::gateway::visit::{Call, Visit, call, challenge_in};
use crate::works::shop::Shop;
use crate::works::upstream::setup;

const HOUR: u64 = 3600;

async fn start(keys: &str) -> Shop {
    let route = |name| {
        format!(
            r#"[[api.route]]
match = "POST /{name}"
only = ["body.usd", "body.to", "body.status"]
amount = {{ price = "{{body.usd}}", currency = "USD" }}
ask = {{ above = "50 USD", scope = "orders.write", reason = "Refund {{amount}} to {{body.to}}"{keys} }}
"#
        )
    };
    Shop::on(setup(&(route("refunds") + &route("credits")))).await
}

fn refund(usd: u32) -> Call {
    call("POST /refunds").json(json!({"usd": usd, "to": "Ana"}))
}

/// How many pass of 20 that are sent at once, by a newly connected agent.
async fn passing(visit: &Visit, person: &crate::world::Person, call: &Call) -> usize {
    let token = visit.world.public_client().await.connect(person, &[]).await;
    let replies =
        join_all((0..20).map(|_| visit.send_with(token.text("access_token"), call))).await;
    replies.iter().filter(|it| it.status != 201).for_each(|it| drop(challenge_in(it)));
    replies.iter().filter(|it| it.status == 201).count()
}

#[tokio::test]
async fn they_add_up_for_each_person_and_rule_and_then_the_person_is_asked() {
    let shop = start("").await;
    assert_eq!(passing(&shop, &shop.person, &refund(50)).await, 5);
    assert_eq!(passing(&shop, &shop.person, &refund(1)).await, 0, "another agent of hers");
    assert_eq!(shop.send_approved(&refund(50)).await.status, 201);

    let credit = call("POST /credits").json(json!({"usd": 50, "to": "Ana"}));
    assert_eq!(passing(&shop, &shop.person, &credit).await, 5);
    assert_eq!(passing(&shop, &shop.world.person("bob").await, &refund(50)).await, 5);
}

#[tokio::test]
async fn the_day_trails_and_outlasts_a_restart() {
    let mut shop = start(r#", above_per_day = "100 USD""#).await;
    assert_eq!(shop.send(&refund(50)).await.status, 201);
    shop.world.advance(12 * HOUR);
    assert_eq!(passing(&shop, &shop.person, &refund(25)).await, 2);
    shop.world.restart().await;
    shop.world.advance(11 * HOUR);
    assert_eq!(passing(&shop, &shop.person, &refund(25)).await, 0);
    shop.world.advance(HOUR + 120);
    assert_eq!(passing(&shop, &shop.person, &refund(25)).await, 2);
}

#[tokio::test]
async fn one_that_the_api_refuses_does_not_count() {
    let shop = start(r#", above_per_day = "50 USD""#).await;
    for status in [422, 422, 500] {
        let refund = call("POST /refunds").json(json!({"usd": 50, "to": "Ana", "status": status}));
        assert_eq!(shop.send(&refund).await.status, status);
    }
    challenge_in(&shop.send(&refund(1)).await);
}

#[tokio::test]
async fn one_with_a_field_that_the_rule_does_not_know_asks() {
    let mut shop = start("").await;
    shop.world.edit(r#"only = ["body.usd", "body.to", "body.status"]"#, "");
    shop.world.restart().await;
    assert_eq!(shop.send(&refund(1)).await.status, 201);
    let many = call("POST /refunds").json(json!({"usd": 1, "to": "Ana", "times": 400}));
    shop.page(&many).await.shows("difference. times 400");
}

#[tokio::test]
async fn a_sum_for_the_day_must_suit_the_threshold() {
    let shop = start(r#", above_per_day = "99 USD""#).await;
    shop.world.edit("99 USD", "99 EUR");
    assert!(shop.sayso("check").await.stderr.contains("give 50.00 USD or more"));
}
