//! A gateway that runs apart, and starts on a database that lacks what it has charged.

use crate::operation::nodes::{apart, start};
use crate::works::shop::*;
use crate::works::upstream::tip;
use crate::world::eventually;

#[tokio::test]
async fn it_never_allows_what_it_has_reported_as_spent() {
    // As an empty database has it, and as one from after the first charge does.
    for loss in ["DELETE FROM totals", "UPDATE totals SET spent = 10000000, version = 1"] {
        let (shop, gateway) = apart().await;
        let work = shop.work(&budget(100)).await;
        let task = shop.copy(&work, &budget(80)).await;
        for amount in [10, 60] {
            assert_eq!(shop.status(&task, &tip(amount)).await, 201);
        }
        eventually(async || shop.world.rows("reported_totals WHERE version = 2").await == 2).await;
        let db = gateway.db().clone();
        gateway.stop().await;
        let mut tx = db.write().await.unwrap();
        tx.execute(loss, &[]).await.unwrap();
        tx.commit().await.unwrap();

        let _gateway = start(&shop.world, "gateway.toml").await;
        assert_denied(&shop.spend(&task, &tip(11)).await, "10.00 USD is left");
        assert_eq!(shop.status(&work, &tip(25)).await, 201);
        assert_eq!(shop.left(&work).await, 5.0);
        eventually(async || shop.work_page(&work).await.text.contains("95.00 USD used")).await;
    }
}
