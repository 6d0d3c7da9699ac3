//! Rotating signing keys, and changing the master key.

use serde_json::Value;

use super::nodes::apart;
use super::{READY, assert_fails, assert_succeeds, browse};
use crate::gateway::visit::challenge_in;
use crate::works::shop::{Held, Shop, budget};
use crate::works::upstream::order;
use crate::world::{eventually, jwt_header};

async fn published(shop: &Shop) -> [Vec<Value>; 2] {
    let world = &shop.world;
    let keys = async |url: String| world.get(&url).await.json["keys"].as_array().unwrap().clone();
    let challenge_keys = format!("{}/.well-known/sayso/jwks.json", world.gateway);
    [keys(world.url("/jwks")).await, keys(challenge_keys).await]
}

async fn new_token(shop: &Shop) -> String {
    shop.client.client_credentials(&[]).await.ok().text("access_token").to_owned()
}

/// Each round uses the token and the challenge of the round before, so some span the change.
async fn keep_shopping_through(shop: &Shop, rotation: impl Future<Output = ()>) {
    let mut work = shop.work(&budget(100_000)).await;
    let challenge = async |work: &Held| challenge_in(&shop.spend(work, &order("laptop")).await);
    let mut earlier = challenge(&work).await;
    let signers = |work: &Held, challenge: &str| {
        [&work.token, challenge].map(|jwt| jwt_header(jwt)["kid"].clone())
    };
    let first = signers(&work, &earlier);
    rotation.await;
    eventually(async || published(shop).await.iter().all(|keys| keys.len() == 2)).await;
    for round in 1..=20 {
        shop.world.advance(240);
        let approved = shop.approve_challenge(&earlier).await;
        assert_eq!(shop.send_with(&approved, &order("laptop")).await.status, 201, "{round}");
        earlier = challenge(&work).await;
        work = shop.client.refresh(&work.refresh, &[]).await.into();
        for (first, now) in first.iter().zip(signers(&work, &earlier)) {
            assert_eq!(*first == now, round <= 2, "{round}");
        }
    }
}

#[tokio::test]
async fn both_kinds_of_key_rotate_with_no_request_refused() {
    let shop = Shop::start().await;
    keep_shopping_through(&shop, async { assert_succeeds(&shop.sayso("key rotate").await) }).await;
}

#[tokio::test]
async fn they_do_so_too_when_each_part_has_the_keys_of_the_other_in_its_cache() {
    let (shop, _gateway) = apart().await;
    let rotation = async {
        assert_succeeds(&shop.sayso("key rotate").await);
        shop.world.write("sayso.toml", &shop.world.read("gateway.toml"));
        assert_succeeds(&shop.sayso("key rotate").await);
    };
    keep_shopping_through(&shop, rotation).await;
}

#[tokio::test]
async fn a_leaked_key_soon_counts_nowhere() {
    let shop = Shop::start().await;
    shop.send(&browse()).await.ok();
    assert_fails(&shop.sayso("key rotate --purpose other").await, "no keys for");
    let rotate = ["key", "rotate", "--leaked", "--purpose", "access tokens"];
    assert_succeeds(&shop.world.sayso(&rotate).await);
    eventually(async || !shop.client.is_active(&shop.token).await).await;
    shop.world.advance(6 * 60);
    shop.send(&browse()).await.refused(401, "invalid_token");
    shop.send_with(&new_token(&shop).await, &browse()).await.ok();
}

#[tokio::test]
async fn the_master_key_changes_under_a_running_node_and_the_signing_keys_stay() {
    let mut shop = Shop::start().await;
    let before = published(&shop).await;
    shop.world.write("short.key", "c2hvcnQ=");
    assert_fails(&shop.sayso("key change-master short.key").await, "32 random bytes");
    assert_succeeds(&shop.sayso("key change-master new.key").await);
    shop.send_with(&new_token(&shop).await, &browse()).await.ok();
    assert_fails(&shop.sayso("key rotate").await, "master key is not the one");
    assert!(shop.world.reload().await.unwrap_err().contains("master key is not the one"));

    shop.world.edit("master.key", "new.key");
    shop.world.reload().await.unwrap();
    shop.world.restart().await;
    shop.send(&browse()).await.ok();
    assert_eq!(published(&shop).await, before);
}

#[tokio::test]
async fn a_node_that_missed_the_new_master_key_is_not_ready_until_it_reloads() {
    let shop = Shop::start().await;
    assert_succeeds(&shop.sayso("key change-master new.key").await);
    shop.world.edit("master.key", "new.key");
    assert_succeeds(&shop.sayso("key rotate --leaked").await);
    let ready = async || shop.world.get(&shop.world.url(READY)).await;
    eventually(async || ready().await.body.contains("another master key")).await;
    assert_eq!(ready().await.status, 503);
    shop.world.reload().await.unwrap();
    ready().await.ok();
    shop.send_with(&new_token(&shop).await, &browse()).await.ok();
}
