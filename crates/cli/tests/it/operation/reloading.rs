//! Taking on a new configuration while serving.

use futures_util::future::join_all;

use super::{Monitor, browse, held_tip};
use crate::gateway::visit::call;
use crate::grant::channels::waiting_stream;
use crate::works::shop::{Shop, budget};
use crate::works::upstream::{setup, tip};
use crate::world::{Events, PATIENCE, Scene, World};

const CATALOGUE: (&str, &str) = ("GET /products/{sku}", "GET /products/mouse");

#[tokio::test]
async fn routes_and_types_change_and_what_is_spent_stays_spent() {
    let shop = Shop::start().await;
    let (world, work) = (&shop.world, shop.work(&budget(100)).await);
    assert_eq!(shop.status(&work, &tip(10)).await, 201);
    world.edit(CATALOGUE.0, CATALOGUE.1);
    world.write("plain.toml", &world.read("plain.toml").replace("newsletter", "digest"));
    world.reload().await.unwrap();
    assert_eq!(shop.send(&call("GET /products/sticker")).await.status, 403);
    let types = world.get(&world.url("/authorization-details-types")).await.json;
    assert!(types["digest"].is_object() && types["newsletter"].is_null(), "{types}");
    assert_eq!(shop.left(&work).await, 90.0);
}

#[tokio::test]
async fn a_bad_file_or_a_change_that_takes_a_restart_leaves_everything_as_it_was() {
    let monitor = Monitor::new();
    let shop = Shop::with(&monitor.toml()).await;
    let world = &shop.world;
    world.edit(CATALOGUE.0, CATALOGUE.1);
    let other_key = sayso_db::MasterKey::generate().unwrap();
    for (name, old, new, words) in [
        ("sayso.toml", "safe = true", "save = true", "unknown field `save`"),
        ("sayso.toml", "plain.toml", "missing.toml", "cannot read"),
        ("plain.toml", "label", "labels", "plain.toml:"),
        ("master.key", &world.read("master.key"), &other_key, "master key is not the one"),
        ("sayso.toml", &world.database(), "other.db", "`database` has changed"),
        ("sayso.toml", "[server]", "[server]\nproxies = [\"192.0.2.1\"]", "takes a restart"),
        ("sayso.toml", "[operation]", "[operation]\ndrain = 1", "takes a restart"),
    ] {
        let good = world.read(name);
        world.write(name, &good.replace(old, new));
        let error = world.reload().await.unwrap_err();
        assert!(error.contains(words), "{error}");
        shop.send(&call("GET /products/sticker")).await.ok();
        world.write(name, &good);
    }
    assert_eq!(monitor.value(world, "sayso_reload_failed").await, Some(1));
    world.reload().await.unwrap();
    assert_eq!(monitor.value(world, "sayso_reload_failed").await, Some(0));
}

#[tokio::test]
async fn a_certificate_is_replaced_only_together_with_its_key() {
    let world = setup("").tls().start().await;
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let trusting_new = World::http_builder(Some(&made.cert.pem())).build().unwrap();
    let connects = async |http: &reqwest::Client| {
        let listeners = [&world.issuer, &world.gateway];
        join_all(listeners.map(async |url| http.get(url).send().await.is_ok())).await
    };
    world.write("cert.pem", &made.cert.pem());
    assert!(world.reload().await.unwrap_err().contains("`tls` cannot be used"));
    assert_eq!(connects(&world.http).await, [true, true]);
    world.write("key.pem", &made.signing_key.serialize_pem());
    world.reload().await.unwrap();
    assert_eq!(connects(&trusting_new).await, [true, true]);
    assert_eq!(connects(&world.http).await, [false, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_is_dropped_and_a_charge_in_flight_settles() {
    let shop = Shop::on(setup("timeout = 600")).await;
    let (work, tip) = (shop.work(&budget(100)).await, held_tip(409));
    let reloading = async {
        shop.until_acts(1).await;
        for _ in 0..5 {
            let requests = join_all((0..8).map(async |_| shop.send(&browse()).await.ok()));
            tokio::join!(shop.world.reload(), requests).0.unwrap();
        }
        shop.resume().await;
    };
    assert_eq!(tokio::join!(shop.status(&work, &tip), reloading).0, 409);
    assert_eq!(shop.left(&work).await, 100.0);
}

#[tokio::test]
async fn a_waiting_agent_keeps_its_stream() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    let mut events = waiting_stream(&scene.client, &asked.code).await;
    scene.world.reload().await.unwrap();
    scene.alice.approve(&asked.page).await;
    assert_eq!(events.event().await.unwrap().0, "token_response");
}

#[tokio::test]
async fn a_resource_that_is_removed_loses_its_stream_of_endings() {
    let world = World::start().await;
    let follow = || world.http.post(world.url("/endings")).form(&world.foreign.credentials());
    let mut events = Events::open(follow()).await;
    world.edit(&world.foreign.id, &world.upstream.url);
    world.reload().await.unwrap();
    let closing = async { while events.block().await.is_some() {} };
    tokio::time::timeout(PATIENCE, closing).await.unwrap();
    Events::try_open(follow()).await.err().unwrap().refused(401, "invalid_client");
}
