//! A database that answers, but takes no writes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Stdio;

use super::READY;
use super::starvation::serve_after;
use crate::gateway::visit::Visit;
use crate::works::shop::{Shop, budget};
use crate::works::upstream::{setup, tip};
use crate::world::{World, eventually};

async fn until_ready_is(world: &World, status: u16) -> String {
    eventually(async || world.get(&world.url(READY)).await.status == status).await;
    world.get(&world.url(READY)).await.body
}

/// With SQLite in the folder `disk`, whichever database the other tests use.
async fn shop_on_disk() -> Shop {
    let mut world = setup("").file("disk/sayso.db", "").start().await;
    world.edit(&format!("database = {:?}", world.database()), "database = 'disk/sayso.db'");
    world.restart().await;
    Shop(Visit::begin(world).await)
}

#[tokio::test]
async fn a_node_whose_writes_are_refused_is_not_ready() {
    let world = World::start().await;
    let [refuse, allow] = match world.database().contains("://") {
        true => [
            "ALTER TABLE used_once ADD CONSTRAINT no CHECK (false) NOT VALID",
            "ALTER TABLE used_once DROP CONSTRAINT no",
        ],
        false => [
            "CREATE TRIGGER no BEFORE INSERT ON used_once BEGIN SELECT RAISE(FAIL, 'no'); END",
            "DROP TRIGGER no",
        ],
    };
    world.execute(refuse).await;
    assert!(until_ready_is(&world, 503).await.contains("cannot be written to"));
    world.execute(allow).await;
    until_ready_is(&world, 200).await;
    assert_eq!(world.rows("used_once").await, 0);
}

#[tokio::test]
async fn at_a_limit_on_the_size_of_files_a_node_is_not_ready_and_nothing_is_spent() {
    let mut shop = shop_on_disk().await;
    let work = shop.work(&budget(10_000)).await;
    let _served = serve_after(&mut shop.world, &[], "ulimit -f 4000", Stdio::null()).await;
    eventually(async || shop.status(&work, &tip(1)).await == 503).await;
    assert!(until_ready_is(&shop.world, 503).await.contains("cannot be written to"));
    let acts = shop.acts().len();
    assert_eq!(shop.status(&work, &tip(1)).await, 503);
    assert_eq!(shop.acts().len(), acts);
}

#[tokio::test]
#[ignore = "needs user namespaces, to mount a small disk"]
async fn on_a_full_disk_nothing_is_spent_and_a_person_can_log_in_withdraw_and_stop() {
    let mut shop = shop_on_disk().await;
    let (first, second) = (shop.work(&budget(100)).await, shop.work(&budget(200)).await);
    let mount = "cp -r disk old && mount -t tmpfs -o size=32m tmpfs disk && cp old/* disk";
    let served = serve_after(&mut shop.world, &["unshare", "-rm"], mount, Stdio::null()).await;
    assert_eq!(shop.status(&first, &tip(1)).await, 201);
    let filler = format!("/proc/{}/cwd/disk/filler", served.0.id());
    let fill = || {
        let mut file = File::options().append(true).create(true).open(&filler).unwrap();
        let error = io::copy(&mut io::repeat(0).take(64 << 20), &mut file).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    };

    // Whatever has filled the disk goes on to take each byte that is freed.
    eventually(async || {
        fill();
        shop.world.get(&shop.world.url(READY)).await.status == 503
    })
    .await;
    assert_eq!(shop.status(&first, &tip(1)).await, 503);
    fill();
    assert_eq!(shop.withdraw(&first).await.status, 200);
    fill();
    let browser = shop.world.browser_for("alice", &shop.person.sub);
    let home = browser.open(&shop.world.url("/")).await;
    fill();
    browser.submit(home.form_with("stop").unwrap(), &[]).await.shows("All stopped");
    assert!(until_ready_is(&shop.world, 503).await.contains("full"));

    fs::remove_file(&filler).unwrap();
    until_ready_is(&shop.world, 200).await;
    assert_eq!(shop.acts().len(), 1);
    for work in [first, second] {
        assert_eq!(shop.until_refused(&work).await.json["sayso_ended"], "withdrawn");
    }
}
