//! What the shop sells.

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};

use super::Refusal;

pub const CURRENCY: &str = "USD";

pub struct Product {
    sku: &'static str,
    name: &'static str,
    cents: u32,
    category: &'static str,
    pub in_stock: bool,
}

const PRODUCTS: &[Product] = &[
    Product { sku: "sticker", name: "Sticker", cents: 10, category: "accessories", in_stock: true },
    Product { sku: "mouse", name: "Mouse", cents: 2500, category: "accessories", in_stock: true },
    Product { sku: "laptop", name: "Laptop", cents: 89900, category: "computers", in_stock: true },
    Product {
        sku: "sold-out",
        name: "Webcam",
        cents: 5000,
        category: "accessories",
        in_stock: false,
    },
];

pub fn routes() -> Router {
    Router::new()
        .route(
            "/products",
            get(async || Json(Value::from_iter(PRODUCTS.iter().map(Product::json)))),
        )
        .route("/products/{sku}", get(show))
}

async fn show(Path(sku): Path<String>) -> Result<Json<Value>, Refusal> {
    Ok(Json(find(&sku)?.json()))
}

pub fn find(sku: &str) -> Result<&'static Product, Refusal> {
    let found = PRODUCTS.iter().find(|product| product.sku == sku);
    found.ok_or(Refusal(StatusCode::NOT_FOUND, "there is no such product"))
}

impl Product {
    /// Multiplied in cents, so that three stickers print as 0.3.
    pub fn price_of(&self, quantity: u32) -> f64 {
        f64::from(self.cents) * f64::from(quantity) / 100.0
    }

    fn json(&self) -> Value {
        json!({
            "sku": self.sku,
            "name": self.name,
            "price": self.price_of(1),
            "currency": CURRENCY,
            "category": self.category,
        })
    }
}
