//! Buying a product.

use std::num::NonZeroU32;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;

use super::records::{self, Customer, Record, Records};
use super::{Refusal, products};

#[derive(Deserialize)]
struct Order {
    sku: String,
    quantity: NonZeroU32,
    #[serde(flatten)]
    rest: Record,
}

pub fn routes() -> Router {
    Router::new().route("/orders", get(records::list).post(place)).with_state(Records::default())
}

async fn place(
    State(orders): State<Records>,
    customer: Customer,
    Json(Order { sku, quantity, rest: mut record }): Json<Order>,
) -> Result<(StatusCode, Json<Record>), Refusal> {
    let product = products::find(&sku)?;
    if !product.in_stock {
        return Err(Refusal(StatusCode::CONFLICT, "that product is sold out"));
    }
    record.extend([
        ("sku".to_owned(), sku.into()),
        ("quantity".to_owned(), quantity.get().into()),
        ("total".to_owned(), product.price_of(quantity.get()).into()),
        ("currency".to_owned(), products::CURRENCY.into()),
    ]);
    Ok(orders.add(customer, record))
}
