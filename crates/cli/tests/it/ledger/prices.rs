//! Prices and currencies as real APIs write them.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use serde_json::json;

use crate::gateway::visit::{Visit, call};
use crate::world::World;

const API: &str = r#"
[[api]]
resource = "$gateway"
name = "Shop"
upstream = "$upstream"

[[api.route]]
match = "POST /orders"
lookup.product = "/prices/{body.price}"
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "{product.price}", currency = "{product.currency}" }
"#;

async fn start() -> Visit {
    let price =
        async |Path(price): Path<String>| format!(r#"{{"price": {price}, "currency": "usd"}}"#);
    let router = Router::new().route("/prices/{price}", get(price)).fallback(async || ());
    let mut visit = Visit::begin(World::setup().toml(API).upstream(router).start().await).await;
    let limit = json!({"total_amount_limit": {"value": 0.1, "currency": "USD"}});
    let work = json!([{"type": "transaction_authority", "domain": "ecommerce", "boundary": limit}])
        .to_string();
    visit.token = visit
        .client
        .connect(&visit.person, &[("authorization_details", &work)])
        .await
        .text("access_token")
        .to_owned();
    visit
}

#[tokio::test]
async fn a_price_loses_its_float_noise_and_is_otherwise_rounded_up() {
    let visit = start().await;
    let prices = [
        ("0.30000000000000004", "0.30"),
        ("19.989999999999998", "19.99"),
        ("0.3333333", "0.333334"),
        ("1.5e2", "150.00"),
    ];
    for (price, charged) in prices {
        let reply = visit.send(&call("POST /orders").json(json!({"price": price}))).await;
        assert!(reply.body.contains(&format!("this needs {charged} USD")), "{price}: {reply:?}");
    }
    for price in ["null", "-5", "\"free\"", "[1,2]"] {
        let reply = visit.send(&call("POST /orders").json(json!({"price": price}))).await;
        assert!(reply.refused(502, "server_error").contains("the API's own data"), "{price}");
    }
}

#[tokio::test]
async fn an_unknown_header_is_an_unlisted_field_and_a_standard_one_is_not() {
    let visit = start().await;
    let order = call("POST /orders").json(json!({"price": "0.01"}));
    let reply = visit.send(&order.clone().header("x-express", "1")).await;
    assert!(
        reply.refused(400, "invalid_request").contains(
            "`header.x-express`; leave it out, or have the operator list it in `headers`"
        )
    );
    visit
        .send(
            &order
                .header("if-match", "1")
                .header("stripe-version", "2026")
                .header("x-stripe-client-telemetry", "{}"),
        )
        .await
        .ok();
    assert_eq!(visit.last_received().headers["stripe-version"], "2026");
}
