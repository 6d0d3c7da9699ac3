//! Quantities, prices and carts that might lower a charge.

use serde_json::{Value, json};

use crate::gateway::visit::{Call, call};
use crate::works::shop::*;
use crate::works::upstream::order;

const CARTS: &str = r#"
[[api.route]]
match = "POST /carts"
lines = "body.items[*]"
lookup.product = "/products/{line.sku}"
[api.route.bounded]
type = "transaction_authority"
action = "purchase"
facts = { operation = "ecommerce.purchase", category = "{product.category}" }
amount = { price = "{product.price}", currency = "{product.currency}", quantity = "{line.quantity}" }
"#;

fn mice(quantity: &str) -> Call {
    call("POST /orders").json(format!(r#"{{"sku": "mouse", "quantity": {quantity}}}"#))
}

fn cart(lines: &[(&str, i32)]) -> Call {
    let items: Value = lines.iter().map(|(sku, n)| json!({"sku": sku, "quantity": n})).collect();
    call("POST /carts").json(json!({"items": items}))
}

fn accessories(dollars: u32) -> Value {
    budget_with(dollars, json!({"boundary": {"category": ["accessories"]}}))
}

#[tokio::test]
async fn a_quantity_that_is_not_a_positive_whole_number_buys_nothing() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let numbers = "-1 0 -0 0.5 1.0 1e0 1e30 737869762949 9223372036854775807 18446744073709551617";
    let others = r#""-1" "01" "+1" "1e0" "one" "" null true [1] {}"#;
    for quantity in numbers.split(' ').chain(others.split(' ')) {
        let reply = shop.spend(&work, &mice(quantity)).await;
        assert!([400, 403].contains(&reply.status), "{quantity}: {reply:?}");
        assert_ne!(reply.json["error"], "insufficient_scope", "{quantity}");
    }
    let absent = call("POST /orders").json(json!({"sku": "mouse"}));
    assert_denied(&shop.spend(&work, &absent).await, "`body.quantity`");
    assert_eq!((shop.acts().len(), shop.left(&work).await), (0, 100.0));
}

#[tokio::test]
async fn a_mistaken_request_is_told_its_mistake_and_offered_no_other_bounds() {
    let shop = Shop::start().await;
    let reply = shop.spend(&shop.work(&budget(100)).await, &order("unheard-of")).await;
    let description = reply.refused(403, "insufficient_authorization");
    assert!(description.starts_with("the API does not know what this request names"), "{reply:?}");
    assert!(description.contains("; correct the request"), "{reply:?}");
    assert!(!reply.header("www-authenticate").contains("schema_profile_uri"));
}

#[tokio::test]
async fn the_charge_is_the_apis_price_times_the_quantity() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    crate::gateway::visit::challenge_in(&shop.spend(&work, &mice(r#"1, "price": 0.01"#)).await);
    assert_eq!(shop.status(&work, &mice("1")).await, 201);
    assert_eq!(shop.status(&work, &mice(r#""2""#)).await, 201);
    assert_eq!(shop.left(&work).await, 25.0);
}

#[tokio::test]
async fn another_currency_or_a_missing_fact_is_out_of_bounds() {
    let shop = Shop::start().await;
    let work = shop.work(&accessories(100)).await;
    let cases = [("import", TOTAL), ("unsorted", "`boundary.category`"), ("unheard-of", "404")];
    for (sku, cause) in cases {
        assert_denied(&shop.spend(&work, &order(sku)).await, cause);
    }
    for sku in ["voucher", "unpriced"] {
        shop.spend(&work, &order(sku)).await.refused(502, "server_error");
    }
    assert_eq!((shop.acts().len(), shop.left(&work).await), (0, 100.0));
}

#[tokio::test]
async fn a_cart_costs_the_sum_of_its_lines_and_every_line_must_be_allowed() {
    let shop = Shop::with(CARTS).await;
    let work = shop.work(&accessories(1000)).await;
    for bad in [("laptop", 1), ("unsorted", 1), ("import", 1), ("mouse", -1), ("mouse", 39)] {
        shop.spend(&work, &cart(&[("mouse", 2), bad]))
            .await
            .refused(403, "insufficient_authorization");
    }
    assert_denied(&shop.spend(&work, &cart(&[])).await, "1 to 100 lines");
    let allowed = cart(&[("mouse", 2), ("sticker", 5), ("mouse", 1)]);
    assert_eq!(shop.status(&work, &allowed).await, 201);
    assert_eq!((shop.acts().len(), shop.left(&work).await), (1, 924.5));
}

#[tokio::test]
async fn a_list_is_never_charged_as_one_line() {
    let route = r#"[[api.route]]
match = "POST /carts"
lines = "body.items"
bounded = { type = "transaction_authority", action = "print", amount = { price = "5", currency = "USD" } }"#;
    let shop = Shop::with(route).await;
    let posters = cart(&[("poster", 1), ("poster", 1)]);
    assert_denied(&shop.spend(&shop.work(&budget(5)).await, &posters).await, "not lists");
}
