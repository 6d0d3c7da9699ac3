//! A shop that knows nothing of OAuth, and the configuration that puts two APIs before it.

use std::sync::Arc;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::gateway::visit::{Call, call};
use crate::world::{Setup, World};

const ROUTES: &str = r#"
[api.scope."orders.write"]
title = "Place an order"
description = "Buy in your name."

[[api.route]]
match = "GET /products/{sku}"
safe = true

[[api.route]]
match = "POST /orders"
lookup.product = "/products/{body.sku}"
ask = { scope = "orders.write", above = "200 USD", reason = "Buy {body.sku} for {amount}" }
[api.route.bounded]
type = "transaction_authority"
action = "purchase"
facts = { operation = "ecommerce.purchase", merchant = "https://shop.example", category = "{product.category}" }
amount = { price = "{product.price}", currency = "{product.currency}", quantity = "{body.quantity}" }

[[api.route]]
match = "POST /tips"
only = ["body.status", "body.hold"]
[api.route.bounded]
type = "transaction_authority"
action = "tip"
facts = { operation = "ecommerce.tip" }
not_applicable = ["category", "merchant"]
amount = { price = "{body.amount}", currency = "USD" }
"#;

const TYPES: [(&str, &str); 4] = [
    ("calendar.toml", include_str!("../../../../../examples/types/calendar.toml")),
    ("documents.toml", include_str!("../../../../../examples/types/documents.toml")),
    ("service-usage.toml", include_str!("../../../../../examples/types/service-usage.toml")),
    ("plain.toml", PLAIN_TYPE),
];

const PLAIN_TYPE: &str = r#"id = "newsletter"
title = "Newsletter"
description = "A subscription."

[fields.topic]
label = "Topic"
"#;

/// The APIs are `$gateway/outlet` and `$gateway`. The latter takes `keys`, and any further tables.
pub fn setup(keys: &str) -> Setup {
    let api = |path, keys| {
        format!(
            "[[api]]\nresource = \"$gateway{path}\"\nname = \"Corner Shop\"\n\
             upstream = \"$upstream\"\n{keys}\n{ROUTES}"
        )
    };
    let setup = World::setup().toml(&format!("types = {:?}", TYPES.map(|(name, _)| name)));
    let setup = TYPES.iter().fold(setup, |setup, (name, text)| setup.file(name, text));
    setup.toml(&api("/outlet", "")).toml(&api("", keys)).upstream(router())
}

/// A request's body picks its `status`. One with `hold` is answered only after `POST /resume`.
fn router() -> Router {
    let gate = Arc::new(Semaphore::new(0));
    let opener = Arc::clone(&gate);
    let act = async move |Json(body): Json<Value>| {
        if body["hold"] == true {
            gate.acquire().await.unwrap().forget();
        }
        StatusCode::from_u16(body["status"].as_u64().unwrap_or(201).try_into().unwrap()).unwrap()
    };
    Router::new()
        .route("/products/{sku}", get(product))
        .route("/resume", post(async move || opener.add_permits(1)))
        .fallback(act)
}

async fn product(Path(sku): Path<String>) -> Result<Json<Value>, StatusCode> {
    let (price, currency, category) = match sku.as_str() {
        "sticker" => (json!(0.10), "USD", Some("accessories")),
        "mouse" => (json!(25), "USD", Some("accessories")),
        "laptop" => (json!("899.00"), "USD", Some("computers")),
        "import" => (json!(5), "EUR", Some("accessories")),
        "voucher" => (json!(-25), "USD", Some("accessories")),
        "unpriced" => (Value::Null, "USD", Some("accessories")),
        "unsorted" => (json!(5), "USD", None),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(Json(json!({"price": price, "currency": currency, "category": category})))
}

pub fn order(sku: &str) -> Call {
    call("POST /orders").json(json!({"sku": sku, "quantity": 1}))
}

/// Costs what it says, with no lookup and no step to approve.
pub fn tip(amount: u32) -> Call {
    call("POST /tips").json(json!({"amount": amount}))
}
