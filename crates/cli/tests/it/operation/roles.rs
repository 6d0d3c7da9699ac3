//! The server and the gateway apart, and public URLs that cannot be reached from inside.

use super::nodes::{Inside, apart, split, start};
use super::{READY, assert_fails, assert_unavailable, browse};
use crate::gateway::visit::Visit;
use crate::works::shop::{Shop, budget};
use crate::works::upstream::{order, setup, tip};
use crate::world::eventually;

/// Needs every call between the parts: keys, descriptions, introspection, totals and endings.
async fn shop_and_withdraw(shop: &Shop) {
    let work = shop.work(&budget(1000)).await;
    let task = shop.copy(&work, &budget(50)).await;
    assert_eq!(shop.status(&task, &order("mouse")).await, 201);
    let token = shop.approved_laptop(&work).await;
    assert_eq!(shop.send_with(&token, &order("laptop")).await.status, 201);
    assert_eq!(shop.send_with(&token, &order("laptop")).await.status, 401);
    eventually(async || shop.work_page(&work).await.text.contains("924.00")).await;
    shop.withdraw(&work).await;
    assert_eq!(shop.until_refused(&task).await.json["sayso_ended"], "withdrawn");
}

#[tokio::test]
async fn apart_each_part_keeps_only_its_own_tables() {
    let (shop, gateway) = apart().await;
    shop_and_withdraw(&shop).await;
    let has = async |db: &sayso_db::Db, table| {
        db.read().one::<i64>(&format!("SELECT COUNT(*) FROM {table}"), &[]).await.is_ok()
    };
    for (table, is_servers) in [("people", true), ("charges", false)] {
        assert_eq!(has(shop.world.db(), table).await, is_servers);
        assert_eq!(has(gateway.db(), table).await, !is_servers);
    }
    assert_fails(&shop.sayso("charge list").await, "has no gateway");
}

#[tokio::test]
async fn a_gateway_passes_nothing_while_its_server_is_down_and_then_recovers() {
    let (mut shop, _gateway) = apart().await;
    let work = shop.work(&budget(100)).await;
    shop.world.stop().await;
    eventually(async || shop.send(&browse()).await.status != 200).await;
    assert_unavailable(&shop.spend(&work, &tip(10)).await);
    assert!(shop.acts().is_empty());
    shop.world.get(&format!("{}{READY}", shop.world.gateway)).await.ok();
    shop.world.restart().await;
    eventually(async || shop.status(&work, &tip(10)).await == 201).await;
    assert_eq!(shop.left(&work).await, 90.0);
}

#[tokio::test]
async fn a_gateway_still_hears_of_endings_after_its_server_reloads() {
    let (shop, _gateway) = apart().await;
    shop.send(&browse()).await.ok();
    shop.world.reload().await.unwrap();
    shop_and_withdraw(&shop).await;
}

#[tokio::test]
async fn together_the_parts_never_need_their_public_addresses() {
    let (mut world, inside) = (setup("").start().await, Inside::new());
    world.write("sayso.toml", &inside.listening(&world, &world.read("sayso.toml")));
    world.restart().await;
    assert!(world.http.get(&world.issuer).send().await.unwrap_err().is_connect());
    shop_and_withdraw(&inside.shop(world).await).await;
}

#[tokio::test]
async fn apart_the_parts_reach_each_other_at_internal_addresses() {
    let (mut world, inside) = (setup("").start().await, Inside::new());
    let [server, gateway] = inside.urls();
    let (issuer, resource) = (&world.issuer, &world.gateway);
    split(&world, &format!("[internal]\n{issuer:?} = {server:?}\n{resource:?} = {gateway:?}"))
        .await;
    for name in ["sayso.toml", "gateway.toml"] {
        world.write(name, &inside.listening(&world, &world.read(name)));
    }
    world.restart().await;
    let _gateway = start(&world, "gateway.toml").await;
    assert!(world.http.get(&world.issuer).send().await.unwrap_err().is_connect());
    shop_and_withdraw(&inside.shop(world).await).await;
}

#[tokio::test]
async fn the_certificate_at_an_internal_address_is_checked_for_the_public_name() {
    let mut world = setup("").tls().start().await;
    // The certificate names only 127.0.0.1.
    let (issuer, inside) = (&world.issuer, world.issuer.replace("127.0.0.1", "localhost"));
    split(&world, &format!("extra_ca = \"cert.pem\"\n[internal]\n{issuer:?} = {inside:?}")).await;
    world.restart().await;
    let _gateway = start(&world, "gateway.toml").await;
    shop_and_withdraw(&Shop(Visit::begin(world).await)).await;
}

#[tokio::test]
async fn a_table_for_a_part_that_runs_elsewhere_is_refused() {
    let world = setup("").start().await;
    let whole = world.read("sayso.toml");
    for (role, words) in [("server", "runs no gateway"), ("gateway", "runs no server")] {
        world.write("sayso.toml", &format!("role = \"{role}\"\n{whole}"));
        assert_fails(&world.sayso(&["check"]).await, words);
    }
}
