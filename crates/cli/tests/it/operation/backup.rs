//! Backups, and a database from another release.

use std::fs;

use serde_json::Value;

use super::{assert_fails, assert_succeeds};
use crate::works::shop::{Held, Shop, budget, prompt};
use crate::works::upstream::tip;
use crate::world::{Reply, World};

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
    assert!(shop.world.rows("charges").await >= 1);
    assert_eq!(shop.status(&work, &tip(1)).await, 401);
}

/// What a backup holds, and must not give back.
struct Holdings {
    work: Held,
    login: Reply,
    approved: Value,
}

impl Holdings {
    async fn at(shop: &Shop) -> Self {
        let (work, approved) = (shop.work(&budget(50)).await, budget(70));
        shop.person.approve(prompt(&shop.request(&approved).await)).await;
        assert_succeeds(&shop.sayso("user add bob").await);
        Self { work, login: shop.client.connect(&shop.person, &[]).await, approved }
    }

    async fn assert_ended(&self, shop: &Shop) {
        assert_eq!(shop.status(&self.work, &tip(1)).await, 401);
        let refused = shop.client.refresh(&self.work.refresh, &[]).await;
        assert_eq!(refused.json["sayso_ended"], "terminated");
        assert!(!shop.client.is_active(self.login.text("access_token")).await);
        let refused = shop.client.refresh(self.login.text("refresh_token"), &[]).await;
        refused.refused(400, "invalid_grant");
        shop.request(&self.approved).await.refused(400, "access_denied");
        assert!(shop.person.visit(&shop.world.url("/")).await.form_with("password").is_some());
        assert_eq!(shop.world.rows("invitations").await, 0);
        assert_succeeds(&shop.sayso("audit verify").await);
    }
}

#[tokio::test]
async fn the_first_start_on_a_backup_ends_all_that_it_could_give_back_and_says_what_remains() {
    let mut shop = Shop::start().await;
    if shop.world.database().contains("://") {
        return assert_fails(&shop.sayso("backup copy.db").await, "pg_dump");
    }
    let holdings = Holdings::at(&shop).await;
    assert_succeeds(&shop.sayso("backup copy.db").await);
    assert_eq!(shop.status(&holdings.work, &tip(50)).await, 201);
    shop.withdraw(&holdings.work).await;

    shop.world.edit("sayso.db", "copy.db");
    let running = shop.world.serve_from_binary().await;
    assert!(running.log().contains("disabling a person"), "{}", running.log());
    drop(running);
    shop.world.restart().await;
    holdings.assert_ended(&shop).await;

    let new = shop.work(&budget(5)).await;
    shop.world.restart().await;
    assert_eq!(shop.status(&new, &tip(5)).await, 201);
}

#[tokio::test]
async fn one_command_does_the_same_for_any_other_copy() {
    let mut shop = Shop::start().await;
    let holdings = Holdings::at(&shop).await;
    shop.world.stop().await;
    let recovered = shop.sayso("recover").await;
    assert!(recovered.stdout.contains("disabling a person"), "{recovered:?}");
    shop.world.restart().await;
    holdings.assert_ended(&shop).await;
    assert_eq!(shop.status(&shop.work(&budget(5)).await, &tip(5)).await, 201);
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
