//! The agent does something safe, and nobody is asked.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::scene::{Scene, describe, say};

#[derive(Deserialize)]
struct Product {
    name: String,
    price: f64,
    currency: String,
}

pub async fn tell(scene: &mut Scene) -> Result<()> {
    scene.chapter("The agent looks around")?;
    let response = scene.agent.send(scene.get("/products")).await?;
    ensure!(response.status().is_success(), "listing products got {}", describe(response).await);
    let products: Vec<Product> = response.json().await?;
    ensure!(!products.is_empty(), "the shop listed no products");
    ensure!(scene.waits.is_empty(), "listing products should need no approval");

    let products = products.iter().map(|it| format!("{} {:.2} {}", it.name, it.price, it.currency));
    say(format!("It lists the products: {}.", products.collect::<Vec<_>>().join(", ")))?;
    say("Looking is harmless, so Alice is not asked.")
}
