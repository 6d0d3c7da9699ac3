//! A running node deletes what has expired, and nothing that still counts.

use super::{Monitor, held_tip};
use crate::works::shop::{Shop, budget};
use crate::works::upstream::tip;
use crate::world::{World, eventually};

const DAY: u64 = 24 * 3600;

/// Moves the clock until each of `tables` has that many rows.
async fn until_pruned_to(world: &World, tables: &[(&str, i64)]) {
    for (table, rows) in tables {
        eventually(async || {
            world.advance(60);
            world.rows(table).await == *rows
        })
        .await;
    }
}

#[tokio::test]
async fn expired_rows_go_first_and_records_after_their_time() {
    let monitor = Monitor::new();
    let shop = Shop::with(&format!("{}keep_records_days = 100", monitor.toml())).await;
    let (world, work) = (&shop.world, shop.work(&budget(100)).await);
    assert_eq!(shop.status(&shop.copy(&work, &budget(50)).await, &tip(10)).await, 201);
    shop.resume().await;
    assert_eq!(shop.status(&work, &held_tip(500)).await, 500);
    let short_lived = ["sessions", "attempts", "refresh_tokens", "totals"];
    for table in short_lived {
        assert!(world.rows(table).await > 0, "{table}");
    }
    eventually(async || world.rows("charges WHERE state = 'kept'").await == 1).await;

    world.advance(40 * DAY);
    until_pruned_to(world, &short_lived.map(|table| (table, 0))).await;
    assert_eq!([world.rows("instances").await, world.rows("charges").await], [2, 2]);
    shop.sayso(&format!("work show {} --json", work.work_id)).await.json();

    world.advance(100 * DAY);
    let records = [("instances", 0), ("instance_references", 0), ("approvals", 0), ("grants", 0)];
    until_pruned_to(world, &records).await;
    // The one whose outcome is unknown waits for an operator.
    until_pruned_to(world, &[("charges", 1), ("charges WHERE state = 'open'", 1)]).await;
    assert_eq!([world.rows("people").await, world.rows("clients").await], [1, 1]);
    assert!(monitor.value(world, "sayso_pruned_rows_total").await.unwrap() > 0);
}

#[tokio::test]
async fn a_live_work_keeps_its_spending_and_its_approval_however_short_records_are_kept() {
    let shop = Shop::with("[operation]\nkeep_records_days = 1").await;
    let (world, work) = (&shop.world, shop.work_for_person(&budget(100)).await);
    assert_eq!(shop.status(&work, &tip(10)).await, 201);
    world.advance(20 * DAY);
    until_pruned_to(world, &[("sessions", 0), ("approvals", 1)]).await;
    // An allowance that is set now must count it.
    assert_eq!(world.rows("charges").await, 1);
    let work = shop.client.refresh(&work.refresh, &[]).await.into();
    assert_eq!(shop.left(&work).await, 90.0);
    shop.work_page(&work).await.shows("100.00 USD");
}
