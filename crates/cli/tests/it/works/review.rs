//! What the server refuses before it asks anybody.

use serde_json::{Value, json};

use super::shop::*;
use super::upstream::setup;
use crate::world::claims;

#[tokio::test]
async fn a_bad_instance_is_refused_with_the_path_of_its_fault() {
    let shop = Shop::start().await;
    let limit = |changes: Value| json!({"boundary": {"total_amount_limit": changes}});
    let cases = [
        (json!({"type": "unheard_of"}), "`type`"),
        (json!({"extra": 1}), "`extra`"),
        (json!({"domain": null}), "`domain`"),
        (json!({"boundary": null}), "`boundary`"),
        (json!({"boundary": {"if": "amount < 5"}}), "`boundary.if`"),
        (json!({"boundary": {"category": [{"regex": ".*"}]}}), "`boundary.category[0]`"),
        (limit(json!({"per": "day"})), "`boundary.total_amount_limit.per`"),
        (limit(json!({"value": -1})), "`boundary.total_amount_limit.value`"),
        (limit(json!({"value": 1e30})), "`boundary.total_amount_limit.value`"),
        (limit(json!({"currency": "dollars"})), "`boundary.total_amount_limit.currency`"),
        (shop.window(60, 30), "`boundary.time_window"),
        (shop.window(-60, -30), "already ended"),
        (json!({"locations": []}), "`locations`"),
        (json!({"actions": ["search"], "boundary": {"operations": ["ecommerce.tip"]}}), "operat"),
    ];
    for (changes, fault) in cases {
        assert_invalid(&shop.request(&budget_with(5, changes)).await, fault);
    }
    let second = json!([budget(5), budget(-5)]);
    assert_invalid(&shop.request(&second).await, "`authorization_details[1]`");
    shop.person.open(&shop.world.url("/")).await.shows("Nothing needs your say-so");
}

#[tokio::test]
async fn details_must_be_a_short_array_of_objects() {
    let shop = Shop::start().await;
    let eleven = details(&vec![budget(1); 11].into());
    let long = details(&budget_with(1, json!({"transaction_id": "x".repeat(33_000)})));
    let twice = r#"[{"type": "newsletter", "topic": "a", "topic": "b"}]"#;
    for written in ["[", "{}", "[]", "[1]", "null", &eleven, &long, twice] {
        assert_invalid(&shop.client.client_credentials(&[(DETAILS, written)]).await, DETAILS);
    }
}

#[tokio::test]
async fn the_common_fields_are_carried_and_the_servers_own_are_assigned() {
    let shop = Shop::start().await;
    let changes = json!({
        "actions": ["purchase"], "datatypes": ["orders"], "identifier": "cart-1",
        "privileges": ["buyer"], "transaction_id": "urn:uuid:1", "evidence_ref": "forged",
    });
    let mut expected = budget_with(5, changes);
    let work = shop.work(&expected).await;
    assert_ne!(work.instance["evidence_ref"], "forged");
    expected["evidence_ref"] = work.instance["evidence_ref"].as_str().unwrap().into();
    expected["work_id"] = work.work_id.into();
    expected["locations"] = json!([shop.world.gateway]);
    assert_eq!(work.instance, expected);
}

#[tokio::test]
async fn one_request_can_hold_several_instances_and_a_plain_type() {
    let shop = Shop::start().await;
    let calls = json!({"type": "service_usage", "boundary": {"quota": 3}});
    let asked = json!([budget(5), calls, {"type": "newsletter", "topic": "offers"}]);
    let page = shop.person.open(prompt(&shop.request(&asked).await)).await;
    page.shows("3 pieces of work").shows("5.00 USD").shows("3 calls").shows("offers");
    let held = claims(&shop.work_for_person(&asked).await.token)[DETAILS].clone();
    let types = [0, 1, 2].map(|index| held[index]["type"].as_str().unwrap());
    assert_eq!(types, [SHOPPING, "service_usage", "newsletter"]);
    assert_ne!(held[0]["work_id"], held[1]["work_id"]);
}

#[tokio::test]
async fn an_instance_must_keep_within_the_clients_registration() {
    let shop = Shop::start().await;
    let limited = shop.world.client_with(|new| {
        new.owner = Some("alice".into());
        new.registration.actions = Some(vec!["tip".into()]);
        new.registration.types = Some(vec![SHOPPING.into()]);
        new.registration.resources = Some(vec![shop.world.gateway.parse().unwrap()]);
    });
    let limited = limited.await;
    let beyond = [
        (budget_with(5, json!({"actions": ["tip", "purchase"]})), "`actions[1]`"),
        (shop.budget_at_both(5), "`locations`"),
        (json!({"type": "newsletter"}), "`newsletter`"),
    ];
    for (instance, fault) in beyond {
        assert_refused(&request(&limited, &instance).await, 400, "invalid_scope", fault);
    }
    assert_eq!(shop.work_of(&limited, &budget(5)).await.instance["actions"], json!(["tip"]));
}

#[tokio::test]
async fn a_total_can_span_only_resources_that_share_a_ledger() {
    for (ledger, error) in [("other", "invalid_request"), ("gateway", "interaction_required")] {
        let shop = Shop::on(setup("").foreign_toml(&format!("ledger = {ledger:?}"))).await;
        let both = json!({"locations": [shop.world.gateway, shop.world.foreign.id]});
        shop.request(&budget_with(5, both)).await.refused(400, error);
    }
}

#[tokio::test]
async fn a_work_needs_somebody_who_can_approve_it() {
    let shop = Shop::start().await;
    let ownerless = shop.world.client_with(|_| {}).await;
    assert_refused(&request(&ownerless, &budget(5)).await, 400, "invalid_scope", "no owner");
    request(&shop.world.public_client().await, &budget(5))
        .await
        .refused(400, "unauthorized_client");
}
