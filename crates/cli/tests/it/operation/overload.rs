//! More than a node can take: the excess gets 503, and the others are served.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::{Monitor, READY, assert_unavailable, browse, held_tip};
use crate::works::shop::{Held, Shop, budget};
use crate::works::upstream::{setup, tip};
use crate::world::{Scene, World};

async fn shop_with(toml: &str) -> (Shop, Held) {
    let shop = Shop::on(setup("timeout = 600").toml(toml)).await;
    let work = shop.work(&budget(100)).await;
    (shop, work)
}

/// Runs `meanwhile` while the shop holds two of the work's requests.
async fn while_stalled(shop: &Shop, work: &Held, meanwhile: impl Future<Output = ()>) {
    let stalled = join_all((0..2).map(async |_| shop.status(work, &held_tip(201)).await));
    let others = async {
        shop.until_acts(2).await;
        meanwhile.await;
        shop.resume().await;
        shop.resume().await;
    };
    assert_eq!(tokio::join!(stalled, others).0, [201, 201]);
}

#[tokio::test]
async fn a_gateway_that_a_slow_api_has_filled_refuses_and_a_person_can_still_withdraw() {
    let monitor = Monitor::new();
    let (shop, work) = shop_with(&format!("{}limits.requests = 2", monitor.toml())).await;
    let world = &shop.world;
    let meanwhile = async {
        assert_unavailable(&shop.send(&browse()).await);
        assert_eq!(monitor.value(world, "sayso_gateway_requests_free").await, Some(0));
        assert_eq!(monitor.value(world, "sayso_server_requests_free").await, Some(2));
        world.get(&format!("{}{READY}", world.gateway)).await.ok();
        assert_eq!(shop.withdraw(&work).await.status, 200);
    };
    while_stalled(&shop, &work, meanwhile).await;
    shop.send(&browse()).await.ok();
    assert_eq!(shop.until_refused(&work).await.status, 403);
}

#[tokio::test]
async fn a_noisy_agent_queues_behind_itself_and_another_is_served() {
    let (shop, work) =
        shop_with("[operation.limits]\nrequests = 20\nrequests_per_client = 2").await;
    let quiet = shop.work_of(&shop.world.client(&shop.person).await, &budget(100)).await;
    let meanwhile = async {
        let tip = tip(1);
        let mut noise: FuturesUnordered<_> = (0..40).map(|_| shop.spend(&work, &tip)).collect();
        // Sixteen of them can wait.
        while noise.len() > 16 {
            assert_unavailable(&noise.next().await.unwrap());
        }
        assert_eq!(shop.status(&quiet, &tip).await, 201);
        noise.for_each(async |reply| assert_unavailable(&reply)).await;
    };
    while_stalled(&shop, &work, meanwhile).await;
    assert_eq!(shop.left(&work).await, 80.0);
}

#[tokio::test]
async fn check_warns_of_limits_that_one_agent_could_fill() {
    let world = World::setup().toml("[operation.limits]\nrequests = 576").start().await;
    assert!(world.sayso(&["check"]).await.stdout.contains("no room for others"));
    world.edit("requests = 576", "requests = 577");
    assert!(!world.sayso(&["check"]).await.stdout.contains("no room for others"));
}

#[tokio::test]
async fn a_noisy_address_behind_a_proxy_leaves_room_for_another() {
    let (mut shop, work) = shop_with("[operation.limits]\nrequests_per_address = 2").await;
    shop.world.edit("[gateway]", "[gateway]\nproxies = [\"127.0.0.1\"]");
    shop.world.restart().await;
    let meanwhile = async {
        assert_unavailable(&shop.send(&browse()).await);
        shop.send(&browse().header("x-forwarded-for", "192.0.2.1")).await.ok();
    };
    while_stalled(&shop, &work, meanwhile).await;
}

#[tokio::test]
async fn a_flood_of_logins_is_cut_short_and_agents_are_served() {
    let limits = "[server.limits]\nfailed_logins_per_person = 999\nfailed_logins_per_address = 999";
    let Scene { mut world, alice, client } = World::setup().toml(limits).scene().await;
    // The tests in this process share its hashers.
    let _running = world.serve_from_binary().await;
    let form = alice.visit(&world.url("/login")).await.forms.remove(0);
    let guess = |_| alice.submit(&form, &[("username", "alice"), ("password", "a wrong guess")]);
    let mut flood: FuturesUnordered<_> = (0..300).map(guess).collect();
    let refused = loop {
        match flood.next().await.expect("none was refused") {
            page if page.status == 403 => {}
            page => break page,
        }
    };
    assert_eq!(refused.shows("too many such requests").status, 503);
    assert!(refused.headers.contains_key("retry-after"));
    client.client_credentials(&[]).await.ok();
}
