//! A clock that runs ahead for a pruning pass, and is put right.

use jiff::SignedDuration;

use crate::works::shop::*;
use crate::works::upstream::tip;
use crate::world::{World, eventually};

/// Lets a minute pass, and waits for its pass to end: the next one begins only then.
async fn prune(world: &World) {
    for _ in 0..2 {
        let due = format!("pruning_clock WHERE read_at >= {}", (world.now() + 60) * 1000);
        let done = async || {
            let read_at =
                world.db().read().optional("SELECT read_at FROM pruning_clock", &[]).await;
            read_at.unwrap().is_some_and(|it: i64| it / 1000 <= world.now())
                && world.rows(&due).await == 1
        };
        world.advance(60);
        eventually(done).await;
    }
}

#[tokio::test]
async fn nothing_that_was_withdrawn_or_spent_comes_back() {
    for hours in [2, 48] {
        let mut shop = Shop::start().await;
        let short = budget_with(10, shop.window(-60, 3600));
        let (withdrawn, spent) = (shop.work(&budget(100)).await, shop.work(&short).await);
        assert_eq!(shop.status(&spent, &tip(10)).await, 201);
        shop.withdraw(&withdrawn).await;

        shop.world.clock.set_error(SignedDuration::from_hours(hours));
        prune(&shop.world).await;
        shop.world.restart().await;
        prune(&shop.world).await;
        shop.world.clock.set_error(SignedDuration::ZERO);
        assert_denied(&shop.spend(&withdrawn, &tip(1)).await, "withdrawn");
        let spent = shop.client.refresh(&spent.refresh, &[]).await.into();
        assert_eq!(shop.left(&spent).await, 0.0);
    }
}

#[tokio::test]
async fn a_token_that_was_dated_ahead_stays_ended() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    shop.world.clock.set_error(SignedDuration::from_hours(48));
    let ahead = Held::from(shop.client.refresh(&work.refresh, &[]).await);
    shop.world.clock.set_error(SignedDuration::ZERO);
    shop.withdraw(&work).await;

    let mut shop = shop;
    shop.world.advance(47 * 3600);
    prune(&shop.world).await;
    shop.world.restart().await;
    assert_denied(&shop.spend(&ahead, &tip(1)).await, "withdrawn");
}
