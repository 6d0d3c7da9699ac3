//! Placing an order inside a work, and checking how it came out.

use anyhow::{Result, bail, ensure};
use http::StatusCode;
use reqwest::RequestBuilder;
use sayso_agent::{Denial, Error, Work};
use serde_json::{Value, json};

use super::scene::{Scene, describe};

pub fn usd(dollars: u32) -> Value {
    json!({"value": dollars, "currency": "USD"})
}

impl Scene {
    pub fn order(&self, sku: &str) -> RequestBuilder {
        self.post("/orders", &json!({"sku": sku, "quantity": 1}))
    }

    /// Sends an order about which the person must not be asked.
    async fn order_unasked(&mut self, work: &Work, sku: &str) -> Result<reqwest::Response> {
        let order = self.order(sku);
        tokio::select! {
            response = work.send(order) => Ok(response?),
            _ = self.waits.recv() => bail!("ordering a {sku} should need no approval"),
        }
    }

    pub async fn buy(&mut self, work: &Work, sku: &str) -> Result<()> {
        let response = self.order_unasked(work, sku).await?;
        ensure!(
            response.status() == StatusCode::CREATED,
            "a {sku} got {}",
            describe(response).await
        );
        Ok(())
    }

    pub async fn be_refused(&mut self, work: &Work, sku: &str) -> Result<Error> {
        match self.order_unasked(work, sku).await {
            Ok(response) => bail!("a {sku} was not refused: {}", describe(response).await),
            Err(error) => error.downcast(),
        }
    }

    /// Checks that an order is refused for want of money, with exactly this much `left`.
    pub async fn overspend(&mut self, work: &Work, sku: &str, left: u32) -> Result<Box<Denial>> {
        let denial = match self.be_refused(work, sku).await? {
            Error::OutOfBounds(denial) => denial,
            other => return Err(other.into()),
        };
        let told = denial.remaining("total_amount_limit").and_then(|it| it.get("value")?.as_f64());
        ensure!(told == Some(left.into()), "{left} USD should be left, but {denial}");
        Ok(denial)
    }

    pub async fn expect_orders(&self, expected: &[&str]) -> Result<()> {
        let orders = self.shop_records("/orders").await?;
        let skus: Vec<_> = orders.iter().filter_map(|order| order.get("sku")?.as_str()).collect();
        ensure!(skus == expected, "the shop should have orders for {expected:?}, but has {skus:?}");
        Ok(())
    }
}
