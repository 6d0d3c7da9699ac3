//! Stopping and reloading the real binary.

use std::process::Command;

use super::{LIVE, READY, browse, held_tip};
use crate::gateway::visit::{call, challenge_in};
use crate::grant::channels::waiting_socket;
use crate::works::shop::{Shop, budget};
use crate::works::upstream::{order, setup};
use crate::world::{Asked, Running, eventually};

fn signal(running: &Running, name: &str) {
    let kill = format!("kill -{name} {}", running.child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[tokio::test]
async fn on_sigterm_sockets_close_with_1001_and_a_charge_in_flight_settles() {
    for (status, left) in [(409, 1000.0), (201, 990.0)] {
        let mut shop = Shop::on(setup("timeout = 600")).await;
        let work = shop.work(&budget(1000)).await;
        let mut running = shop.world.serve_from_binary().await;
        let challenge = challenge_in(&shop.spend(&work, &order("laptop")).await);
        let asked = Asked::from(shop.client.ask(&challenge, &[]).await);
        let socket = waiting_socket(&shop.client, &asked.code).await;
        let stopping = async {
            shop.until_acts(1).await;
            signal(&running, "TERM");
            assert_eq!(socket.close_code().await, 1001);
            eventually(async || shop.without_token(&browse()).send().await.is_err()).await;
            shop.resume().await;
        };
        let tip = held_tip(status);
        assert_eq!(tokio::join!(shop.status(&work, &tip), stopping).0, status);
        eventually(async || running.child.try_wait().unwrap().is_some()).await;
        assert!(running.child.wait().unwrap().success(), "{}", running.log());

        shop.world.restart().await;
        assert_eq!(shop.left(&work).await, left);
        assert_eq!(shop.world.rows("charges WHERE state = 'open'").await, 0);
        shop.person.approve(&asked.page).await;
        shop.client.poll(&asked.code).await.ok();
    }
}

#[tokio::test]
async fn while_it_drains_a_node_is_not_ready_and_still_serves() {
    let mut shop = Shop::with("[operation]\ndrain = 300").await;
    let running = shop.world.serve_from_binary().await;
    let probe = async |path| shop.world.get(&shop.world.url(path)).await;
    probe(READY).await.ok();
    signal(&running, "TERM");
    eventually(async || probe(READY).await.status == 503).await;
    probe(LIVE).await.ok();
    shop.send(&browse()).await.ok();
}

#[tokio::test]
async fn sighup_reloads_and_a_bad_file_is_named_in_the_log() {
    let mut shop = Shop::start().await;
    let running = shop.world.serve_from_binary().await;
    let moved = call("GET /products/sticker");
    shop.world.edit("GET /products/{sku}", "GET /products/mouse");
    signal(&running, "HUP");
    eventually(async || shop.send(&moved).await.status == 403).await;

    shop.world.write("sayso.toml", "issuer = ");
    signal(&running, "HUP");
    eventually(async || running.log().contains("not reloaded")).await;
    assert!(running.log().contains("sayso.toml:1: "), "{}", running.log());
    shop.send(&browse()).await.ok();
}
