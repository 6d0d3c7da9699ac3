//! Several works in one request, which are judged and shown by their sum.

use sayso_protocol::secret;
use serde_json::{Value, json};

use super::shop::*;
use crate::review::{EXAMPLE, shop_under};
use crate::world::{CALLBACK, VERIFIER};

const TOGETHER: &str = "over all instances together";

fn times(count: usize, instance: Value) -> Value {
    vec![instance; count].into()
}

fn euros(value: u32) -> Value {
    budget_with(value, json!({"boundary": {"total_amount_limit": {"currency": "EUR"}}}))
}

fn usage(quota: u32, rate: u32, period: &str) -> Value {
    let boundary = json!({"quota": quota, "rate": {"value": rate, "period": period}});
    json!({"type": "service_usage", "boundary": boundary})
}

#[tokio::test]
async fn a_guardrail_bounds_the_sum_in_every_grant() {
    let shop = Shop::start().await;
    shop.add_guardrail(&cap(1000), "").await;
    let ten = times(10, budget(1000));
    assert_invalid(&shop.request(&ten).await, TOGETHER);
    let (ten, challenge) = (details(&ten), secret::hash(VERIFIER));
    let by_code = shop.person.open(&shop.client.authorize_url(&[(DETAILS, &ten)])).await;
    assert!(by_code.param("error_description").unwrap().contains(TOGETHER));
    let pushed = [
        ("response_type", "code"),
        ("redirect_uri", CALLBACK),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
        ("resource", &shop.client.resource),
        (DETAILS, &ten),
    ];
    assert_invalid(&shop.client.post("/par", &pushed).await, TOGETHER);

    // Tasks spend their work's budget, so they add nothing.
    let work = shop.work(&times(10, budget(100))).await;
    let task = budget_with(100, json!({"work_id": work.work_id}));
    prompt(&shop.request(&json!([task, task, budget(1000)])).await);
}

#[tokio::test]
async fn counts_add_up_and_so_do_rates_over_any_period() {
    let shop = Shop::start().await;
    shop.add_guardrail(&usage(100, 100, "hour"), "").await;
    let quotas = json!([usage(60, 1, "hour"), usage(41, 1, "hour")]);
    assert_invalid(&shop.request(&quotas).await, "boundary.quota");
    let rates = json!([usage(1, 1, "minute"), usage(1, 41, "day")]);
    assert_invalid(&shop.request(&rates).await, "boundary.rate");
    let fitting = json!([usage(60, 1, "minute"), usage(40, 40, "hour")]);
    let page = shop.person.open(prompt(&shop.request(&fitting).await)).await;
    page.shows("Up to 100 calls in all").shows("Up to 100 calls per hour in all");
}

#[tokio::test]
async fn a_new_guardrail_ends_works_whose_sum_it_would_have_refused() {
    let shop = Shop::start().await;
    let (pair, single) = (shop.work(&times(2, budget(60))).await, shop.work(&budget(60)).await);
    shop.add_guardrail(&cap(100), "").await;
    assert!(!shop.client.is_active(&pair.token).await);
    assert!(shop.client.is_active(&single.token).await);
}

#[tokio::test]
async fn policy_and_the_pages_take_the_sum() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let largest = times(10, budget(1e12));
    for (works, sum) in [
        (times(10, budget(1000)), "Up to 10,000.00 USD in all"),
        (json!([budget(600), euros(5), budget(1)]), "Up to 601.00 USD plus 5.00 EUR in all"),
        (json!([budget(999_999_999), budget(1.000001)]), "Up to 1,000,000,000.000001 USD in all"),
        (largest, "More than 1,000,000,000,000.00 USD in all"),
        (
            json!([
                budget(1),
                budget_with(
                    1,
                    json!({"boundary": {"total_amount_limit": null, "category": ["a"]}})
                )
            ]),
            "No limit, as one of the works has none",
        ),
    ] {
        let asked = shop.request(&works).await;
        shop.person.open(prompt(&asked)).await.shows("Waiting for the group managers").shows(sum);
        boss.open(&shop.world.url("/")).await.shows(sum);
    }
    let small = shop.request(&times(10, budget(100))).await;
    shop.person.approve(prompt(&small)).await.shows("Approved");
    let shown = &shop.world.evidence("work.approved").await["shown"]["bounds"]["together"];
    assert_eq!(shown[0]["words"], "Up to 1,000.00 USD in all");
}

#[tokio::test]
async fn a_rule_for_each_currency_does_not_approve_both_at_once() {
    let rule = r#"@id("small") @approve permit (principal, action, resource) when {
        context.bounds has transaction_authority.total_amount_limit &&
        context.bounds.transaction_authority.total_amount_limit.value.lessThanOrEqual(decimal("50.0")) };"#;
    let shop = shop_under(rule).await;
    shop.request(&times(2, budget(25))).await.ok();
    prompt(&shop.request(&times(2, budget(26))).await);
    prompt(&shop.request(&json!([budget(50), euros(50)])).await);
}
