//! Allowances, and the charges that they count.

use serde_json::json;

use super::site::{SHOP, Site};
use crate::gateway::visit::{call, challenge_in};
use crate::world::eventually;

pub async fn write(site: &Site) {
    site.allow("9000000 USD", "--user alice").await;
    site.keep("allowance", "9,000,000.00 USD a month");
    let token = plain_token(site).await;
    for id in ["refunded", "kept"] {
        let fare = call("POST /fares").json(json!({"id": id, "most": 9}));
        assert_eq!(site.send_with(&token, &fare).await.status, 201);
    }
    refund(site, "refunded").await;
}

pub async fn plain_token(site: &Site) -> String {
    site.client
        .post("/token", &[("grant_type", "client_credentials"), ("resource", SHOP)])
        .await
        .ok()
        .text("access_token")
        .to_owned()
}

async fn refund(site: &Site, id: &str) {
    let request = call("POST /refunds").header("prefer", "scope-challenge").json(json!({"id": id}));
    let challenge = challenge_in(&site.send_with(&plain_token(site).await, &request).await);
    assert_eq!(
        site.send_with(&site.approve_challenge(&challenge).await, &request).await.status,
        201
    );
}

/// The works have been charged 10 USD, and 20 with an unknown outcome.
pub async fn read(site: &Site) {
    let listed = site.sayso("charge list --all --user alice --csv").await.stdout;
    assert!(listed.contains("POST /tips"), "{listed}");
    site.page_with("/activity?only=uncertain&q=tips", "20.00 USD").await;
    site.page_with("/activity?q=tips", "10.00 USD").await;
    if site.has_kept("allowance") {
        site.page_with("/allowances", &site.kept("allowance")).await;
        let refunds = async || {
            let page = site.person.open(&site.world.url("/activity?q=fare")).await;
            page.text.matches("Refund for: Pay a fare").count()
        };
        eventually(async || refunds().await == 1).await;
        refund(site, "kept").await;
        eventually(async || refunds().await == 2).await;
        let listed = site.sayso("charge list --all --user alice --csv").await.stdout;
        let fares = Vec::from_iter(listed.lines().filter(|it| it.contains("Pay a fare")));
        assert!(
            fares.len() == 2 && fares.iter().all(|it| it.contains(",kept,4,0,USD,")),
            "{listed}"
        );
    }
}
