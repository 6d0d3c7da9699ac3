//! Profiles and remediation: how a denial tells an agent what to ask for.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::gateway::visit::{Call, call, challenge_in, param};
use crate::works::shop::*;
use crate::works::upstream::{order, setup};
use crate::world::{Client, Reply};

const GIFTS: &str = r#"
[api.scope."gifts.send"]
title = "Send gifts"
description = "Send a gift in your name."

[[api.route]]
match = "POST /gifts"
ask = { scope = "orders.write", above = "200 USD", reason = "Send a gift worth {amount}" }
[api.route.bounded]
type = "transaction_authority"
action = "purchase"
facts = { operation = "ecommerce.purchase" }
amount = { price = "{body.amount}", currency = "USD" }
required_fields = ["total_amount_limit", "time_window"]
required_scope = ["gifts.send"]
confirmation_required = true

[[api.route]]
match = "POST /errands"
bounded = { type = "transaction_authority", action = "run", not_applicable = ["amount"], required_claims = ["act"] }
"#;

fn gift(amount: u32) -> Call {
    call("POST /gifts").json(json!({"amount": amount}))
}

pub fn remediation(denial: &Reply) -> Value {
    let encoded = param(denial, "authorization_remediation");
    let decoded = URL_SAFE_NO_PAD.decode(encoded.unwrap_or_else(|| panic!("none in {denial:?}")));
    serde_json::from_slice::<Value>(&decoded.unwrap()).unwrap()[DETAILS].take()
}

async fn profile_for(shop: &Shop, call: &Call) -> (String, Value) {
    let uri = param(&shop.send(call).await, "schema_profile_uri").unwrap();
    (uri.clone(), shop.world.get(&uri).await.ok().json)
}

async fn giver(shop: &Shop) -> Client {
    shop.world
        .client_with(|new| new.registration.direct_scopes = "gifts.send".parse().unwrap())
        .await
}

#[tokio::test]
async fn the_remediation_in_a_denial_clears_it_with_nothing_to_spare() {
    let shop = Shop::start().await;
    let denials = [
        shop.send(&order("mouse")).await,
        shop.spend(&shop.work(&budget(24)).await, &order("mouse")).await,
    ];
    for denial in denials {
        assert_eq!(param(&denial, "error").unwrap(), "insufficient_authorization");
        assert!(param(&denial, "schema_profile_uri").is_some());
        let work = shop.work(&remediation(&denial)).await;
        assert_eq!(shop.status(&work, &order("mouse")).await, 201);
        assert_denied(&shop.spend(&work, &order("sticker")).await, "0.00 USD is left");
    }
}

#[tokio::test]
async fn a_denial_names_a_profile_that_the_metadata_lists() {
    let shop = Shop::start().await;
    let (uri, _) = profile_for(&shop, &order("mouse")).await;
    let metadata = format!("{}/.well-known/oauth-protected-resource", shop.world.gateway);
    let metadata = shop.world.get(&metadata).await.json;
    assert!(metadata["schema_profiles"].as_array().unwrap().contains(&json!(uri)));
    assert_eq!(metadata["authorization_details_types_supported"], json!(["api_calls", SHOPPING]));
}

#[tokio::test]
async fn a_profile_says_what_its_route_needs_and_nothing_internal() {
    let shop = Shop::with(GIFTS).await;
    let (_, gifts) = profile_for(&shop, &gift(1)).await;
    assert_eq!(
        (&gifts["schema_type"], &gifts["auth_server"]),
        (&json!(SHOPPING), &json!(shop.world.issuer))
    );
    assert_eq!(gifts["required_scope"], json!(["gifts.send"]));
    assert_eq!(
        [&gifts["confirmation_required"], &gifts["constraints"][TOTAL]["required"]],
        [true; 2]
    );
    let (_, errands) = profile_for(&shop, &call("POST /errands").json("{}")).await;
    assert_eq!(errands["required_claims"], json!(["act"]));
    let orders = profile_for(&shop, &order("mouse")).await.1.to_string();
    for internal in [shop.world.upstream.url.as_str(), "/products", "body.", "product.price"] {
        assert!(!orders.contains(internal), "{orders}");
    }
}

#[tokio::test]
async fn the_fields_scope_and_claims_that_a_profile_requires_are_enforced() {
    let shop = Shop::with(GIFTS).await;
    let (dated, giver) = (budget_with(50, shop.window(0, 600)), giver(&shop).await);
    let with_scope = async |instance: &Value| {
        let asked = [(DETAILS, &*details(instance)), ("scope", "gifts.send")];
        Held::from(giver.connect(&shop.person, &asked).await)
    };
    assert_denied(&shop.spend(&with_scope(&budget(50)).await, &gift(1)).await, "time_window");
    assert_eq!(shop.status(&with_scope(&dated).await, &gift(1)).await, 201);
    let work = shop.work(&dated).await;
    let unscoped = shop.spend(&work, &gift(1)).await;
    unscoped.refused(403, "insufficient_scope");
    assert_eq!(param(&unscoped, "error").unwrap(), "insufficient_scope");
    assert_eq!(param(&unscoped, "scope").unwrap(), "gifts.send");

    let errand = call("POST /errands").json("{}");
    let unclaimed = shop.spend(&work, &errand).await;
    assert_denied(&unclaimed, "the claim `act`");
    assert_eq!(
        param(&unclaimed, "schema_profile_uri").unwrap(),
        profile_for(&shop, &errand).await.0
    );
    let handed = exchange(&shop.delegate_of(&shop.client).await, &work.token, &[]).await;
    assert_eq!(shop.status(&handed.into(), &errand).await, 201);
}

#[tokio::test]
async fn a_token_approved_for_one_step_is_no_way_round_another_routes_required_scope() {
    let shop = Shop::with(GIFTS).await;
    let work = shop.work(&budget_with(1000, shop.window(0, 600))).await;
    let challenge = challenge_in(&shop.spend(&work, &order("laptop")).await);
    let approved = super::steps::approve(&shop, &shop.client, &challenge).await;
    let reply = shop.send_with(&approved, &gift(300)).await;
    assert_eq!(param(&reply, "scope").unwrap(), "gifts.send");
    assert_eq!(param(&reply, "scope_challenge"), None);
}

#[tokio::test]
async fn a_route_that_requires_confirmation_refuses_a_work_that_only_a_rule_approved() {
    let approving = r#"@id("all") @approve permit (principal, action, resource);"#;
    let shop = Shop::on(setup("").toml(GIFTS).policy(approving)).await;
    let dated = budget_with(50, shop.window(0, 600));
    let by_rule = Held::from(shop.request(&dated).await);
    assert_eq!(shop.status(&by_rule, &order("mouse")).await, 201);
    for held in [shop.copy(&by_rule, &dated).await, by_rule] {
        assert_denied(&shop.spend(&held, &gift(1)).await, "a person has approved");
    }
    let asked = [(DETAILS, &*details(&dated)), ("scope", "gifts.send")];
    let by_person = Held::from(giver(&shop).await.connect(&shop.person, &asked).await);
    assert_eq!(shop.status(&by_person, &gift(1)).await, 201);
}
