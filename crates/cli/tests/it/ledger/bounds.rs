//! Judging a request against an instance, and against the resource's own rules.

use serde_json::json;

use crate::gateway::visit::{call, param};
use crate::works::shop::*;
use crate::works::upstream::{order, setup, tip};
use crate::world::{World, claims, patched};

#[tokio::test]
async fn every_present_constraint_is_enforced() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let cases = [
        (cap(24.99), TOTAL),
        (json!({"actions": ["tip"]}), "`actions`"),
        (json!({"boundary": {"operations": ["ecommerce.tip"]}}), "`boundary.operations`"),
        (json!({"boundary": {"category": ["computers"]}}), "`boundary.category`"),
        (json!({"boundary": {"category": []}}), "`boundary.category`"),
        (json!({"boundary": {"merchant": ["https://other.example"]}}), "`boundary.merchant`"),
        (json!({"identifier": "cart-1"}), "`identifier`"),
        (shop.window(600, 700), "`boundary.time_window"),
    ];
    for (changes, field) in cases {
        let copy = shop.copy(&work, &budget_with(100, changes)).await;
        assert_denied(&shop.spend(&copy, &order("mouse")).await, field);
    }
    assert!(shop.acts().is_empty());
    let boundary = json!({
        "operations": ["ecommerce.purchase"], "category": ["accessories"],
        "merchant": ["https://shop.example"],
    });
    let exact = budget_with(25, json!({"actions": ["purchase"], "boundary": boundary}));
    let copy = shop.copy(&work, &patched(exact, shop.window(0, 600))).await;
    assert_eq!(shop.status(&copy, &order("mouse")).await, 201);
}

#[tokio::test]
async fn an_empty_boundary_another_type_or_no_instance_permits_nothing() {
    let shop = Shop::start().await;
    let empty = shop.work(&budget_with(0, json!({"boundary": {"total_amount_limit": null}}))).await;
    assert_denied(&shop.spend(&empty, &tip(0)).await, "permits nothing");
    let calls = shop.work(&json!({"type": "service_usage", "boundary": {"quota": 9}})).await;
    for token in [&calls.token, &shop.token] {
        assert_denied(&shop.send_with(token, &tip(0)).await, "needs an approved work");
    }
    assert!(shop.acts().is_empty());
}

#[tokio::test]
async fn an_instance_behind_a_schema_ref_is_enforced_until_its_token_expires() {
    let shop = Shop::start().await;
    let mut category: Vec<_> = (0..60).map(|index| format!("{index:-<60}")).collect();
    category.push("accessories".to_owned());
    let work = shop.work(&budget_with(1000, json!({"boundary": {"category": category}}))).await;
    assert!(claims(&work.token).get(DETAILS).is_none());
    assert_eq!(shop.status(&work, &order("mouse")).await, 201);
    assert_denied(&shop.spend(&work, &order("laptop")).await, "`boundary.category`");
    assert_eq!(shop.left(&work).await, 975.0);
    shop.world.advance(900);
    let expired = shop.spend(&work, &order("mouse")).await;
    expired.refused(401, "invalid_token");
    assert_eq!(param(&expired, "error").unwrap(), "invalid_token");
}

#[tokio::test]
async fn an_ended_work_is_refused_on_safe_routes_too_and_gets_no_guidance() {
    let shop = Shop::start().await;
    let (work, browse) = (shop.work(&budget(5)).await, call("GET /products/mouse"));
    assert_eq!(shop.status(&work, &browse).await, 200);
    shop.withdraw(&work).await;
    assert_eq!(param(&shop.until_refused(&work).await, "schema_profile_uri"), None);
    assert_denied(&shop.spend(&work, &browse).await, "withdrawn");
}

#[tokio::test]
async fn a_work_from_another_issuer_is_not_trusted() {
    let shop = Shop::start().await;
    let resource = format!("[[resource]]\nid = {:?}\nscopes = []", shop.world.gateway);
    let mut elsewhere = World::setup().toml(&resource).start().await;
    elsewhere.resource = shop.world.gateway.clone();
    let elsewhere = Shop(crate::gateway::visit::Visit::begin(elsewhere).await);
    let reply = shop.spend(&elsewhere.work(&budget(5)).await, &tip(1)).await;
    assert_refused(&reply, 401, "invalid_token", "not trusted");
}

#[tokio::test]
async fn a_denied_action_is_refused_whatever_the_token_says() {
    let shop = Shop::on(setup(r#"denied_actions = ["tip"]"#)).await;
    let work = shop.work(&budget_with(100, json!({"actions": ["tip", "purchase"]}))).await;
    let denied = shop.spend(&work, &tip(1)).await;
    assert_denied(&denied, "never allows");
    assert_eq!(param(&denied, "authorization_remediation"), None);
    assert_eq!(shop.status(&work, &order("mouse")).await, 201);
}

#[tokio::test]
async fn a_resources_own_guardrail_caps_each_work_whatever_the_token_says() {
    let guardrail = r#"[[api.guardrail]]
type = "transaction_authority"
boundary = { category = ["accessories"], total_amount_limit = { value = 40, currency = "USD" } }"#;
    let shop = Shop::with(guardrail).await;
    let no_total = json!({"boundary": {"total_amount_limit": null, "category": ["accessories"]}});
    for instance in [budget(1000), budget_with(0, no_total)] {
        let work = shop.work(&instance).await;
        assert_denied(&shop.spend(&work, &order("unsorted")).await, "never allows");
        assert_denied(&shop.spend(&work, &tip(41)).await, "never allows");
        assert_eq!(shop.status(&work, &order("mouse")).await, 201);
        let copy = shop.copy(&work, &instance).await;
        assert_denied(&shop.spend(&copy, &order("mouse")).await, "15.00 USD is left");
    }
}

#[tokio::test]
async fn a_string_field_cannot_be_slipped_by_making_its_fact_unreadable() {
    let route = r#"[[api.route]]
match = "POST /errands"
only = ["body.area"]
bounded = { type = "transaction_authority", action = "run", not_applicable = ["amount"], facts.domain = "{body.area}" }"#;
    let shop = Shop::with(route).await;
    let work = shop.work(&budget(5)).await;
    let errand = |area| call("POST /errands").json(json!({"area": area}));
    for area in [json!("travel"), json!(["travel", null]), json!({"is": "travel"}), json!(null)] {
        assert_denied(&shop.spend(&work, &errand(area)).await, "`domain`");
    }
    assert_eq!(shop.status(&work, &errand(json!("ecommerce"))).await, 201);
}
