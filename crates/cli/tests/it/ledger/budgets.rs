//! Totals, across tasks, APIs and restarts.

use futures_util::future::join_all;
use serde_json::json;

use crate::gateway::visit::call;
use crate::works::shop::*;
use crate::works::upstream::{order, tip};

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn two_hundred_raced_purchases_over_ten_copies_and_two_apis_fill_one_budget_exactly() {
    let shop = Shop::start().await;
    let work = shop.work(&shop.budget_at_both(12)).await;
    let mut buyers = Vec::new();
    for _ in 0..10 {
        // Together the copies could spend 20, and each could pay for all of its own requests.
        let copy = shop.copy(&work, &budget(2)).await;
        buyers.push((shop.at_outlet(&copy).await, "POST /outlet/orders"));
        buyers.push((copy, "POST /orders"));
    }
    let purchases = buyers.iter().cycle().take(200).map(async |(held, line)| {
        shop.spend(held, &call(line).json(json!({"sku": "sticker", "quantity": 1}))).await
    });
    let replies = join_all(purchases).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 201).collect();
    refused.iter().for_each(|reply| assert_denied(reply, "0.00 USD is left"));
    assert_eq!((shop.acts().len(), refused.len()), (120, 80));
    assert_eq!(shop.left(&work).await, 0.0);
}

#[tokio::test]
async fn three_purchases_of_ten_cents_fit_a_budget_of_thirty() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(0.30)).await;
    for status in [201, 201, 201, 403] {
        assert_eq!(shop.status(&work, &order("sticker")).await, status);
    }
    assert_eq!(shop.acts().len(), 3);
}

#[tokio::test]
async fn a_task_is_held_to_its_own_total_and_to_its_works() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(50)).await;
    let first = Held::from(shop.task(&work, budget(30)).await);
    let second = Held::from(shop.task(&work, budget(30)).await);
    assert_eq!(shop.status(&first, &tip(30)).await, 201);
    assert_denied(&shop.spend(&first, &tip(1)).await, "0.00 USD is left");
    assert_denied(&shop.spend(&second, &tip(21)).await, "20.00 USD is left");
    assert_eq!(shop.status(&second, &tip(20)).await, 201);
    assert_denied(&shop.spend(&shop.copy(&work, &budget(50)).await, &tip(1)).await, TOTAL);
}

#[tokio::test]
async fn a_denial_tells_a_task_what_it_can_really_spend() {
    let shop = Shop::start().await;
    let task = shop.copy(&shop.work(&budget(50)).await, &budget(10)).await;
    assert_denied(&shop.spend(&task, &tip(60)).await, "10.00 USD is left");
}

#[tokio::test]
async fn of_several_instances_the_first_that_covers_a_request_pays_all_of_it() {
    let shop = Shop::start().await;
    let both = shop.work(&json!([budget(10), budget(20)])).await;
    for (amount, status) in [(25, 403), (15, 201), (10, 201), (6, 403), (5, 201), (1, 403)] {
        assert_eq!(shop.status(&both, &tip(amount)).await, status, "{amount}");
    }
}

#[tokio::test]
async fn totals_survive_a_restart_and_a_kill() {
    let mut shop = Shop::start().await;
    let work = shop.work(&budget(50)).await;
    assert_eq!(shop.status(&work, &tip(20)).await, 201);
    let running = shop.world.serve_from_binary().await;
    assert_eq!(shop.status(&work, &tip(25)).await, 201);
    drop(running);
    shop.world.restart().await;
    assert_eq!(shop.left(&work).await, 5.0);
}
