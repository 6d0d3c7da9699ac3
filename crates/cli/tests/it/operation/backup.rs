//! Backups, and a database from another release.

use std::fs;

use super::{assert_fails, assert_succeeds};
use crate::works::shop::{Shop, budget};
use crate::works::upstream::tip;
use crate::world::World;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_amid_spending_can_be_served_and_postgresql_is_sent_to_its_own_tool() {
    let mut shop = Shop::start().await;
    if shop.world.database().contains("://") {
        assert_fails(&shop.sayso("backup copy.db").await, "pg_dump");
        return assert!(!shop.world.folder.path().join("copy.db").exists());
    }
    let work = shop.work(&budget(100_000)).await;
    assert_eq!(shop.status(&work, &tip(1)).await, 201);
    let spending = async {
        loop {
            assert_eq!(shop.status(&work, &tip(1)).await, 201);
        }
    };
    tokio::select! {
        finished = shop.sayso("backup copy.db") => assert_succeeds(&finished),
        () = spending => {}
    }
    assert_fails(&shop.sayso("backup copy.db").await, "exists already");
    let lost = shop.sayso("backup nowhere/copy.db").await;
    assert_eq!((lost.code, lost.stderr.matches("os error").count()), (Some(1), 1), "{lost:?}");

    shop.world.edit("sayso.db", "copy.db");
    shop.world.restart().await;
    let charges = shop.world.rows("charges").await;
    assert!(charges >= 1);
    assert_eq!(shop.left(&work).await, (100_000 - charges) as f64);
    shop.withdraw(&work).await;
    assert_eq!(shop.until_refused(&work).await.status, 403);
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused_untouched() {
    let mut world = World::start().await;
    // Without the refusal, the step for these tables would be applied again.
    world.execute("DELETE FROM schema_versions WHERE name = 'server'").await;
    world.execute("UPDATE schema_versions SET version = 99 WHERE name = 'guard'").await;
    let db = world.db().clone();
    world.stop().await;
    let versions = async || -> Vec<(String, i64)> {
        db.read().all("SELECT name, version FROM schema_versions ORDER BY name", &[]).await.unwrap()
    };
    let files =
        || ["sayso.db", "sayso.db-wal"].map(|it| fs::read(world.folder.path().join(it)).ok());
    let before = (versions().await, files());
    for command in [&["serve"][..], &["user", "list"], &["key", "rotate"]] {
        assert_fails(&world.sayso(command).await, "newer release");
    }
    assert!((versions().await, files()) == before);
}
