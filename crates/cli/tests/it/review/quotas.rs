//! How much policy approves before the person is asked.

use futures_util::future::join_all;
use serde_json::json;

use super::shop_under;
use crate::gateway::visit::call;
use crate::works::shop::*;
use crate::works::upstream::setup;
use crate::world::World;

const ANYTHING: &str = r#"@id("all") @approve permit (principal, action, resource);"#;
const HOUR: u64 = 3600;

#[tokio::test(flavor = "multi_thread")]
async fn policy_approves_ten_works_for_a_person_in_a_trailing_day() {
    let shop = shop_under(ANYTHING).await;
    shop.request(&json!([budget(1), budget(2), budget(3)])).await.ok();
    shop.world.advance(23 * HOUR);
    let other = shop.world.client(&shop.person).await;
    let ask = async |n: u32| request([&shop.client, &other][n as usize % 2], &budget(n)).await;
    let replies = join_all((10..22).map(ask)).await;
    let (granted, asked): (Vec<_>, Vec<_>) = replies.into_iter().partition(|it| it.status == 200);
    assert_eq!(granted.len(), 7);
    shop.person.approve(prompt(&asked[0])).await.shows("Approved");

    // Finishing a work makes no room, and a task takes none.
    let work = Held::from(granted.into_iter().next().unwrap());
    let holder = [&shop.client, &other]
        .into_iter()
        .find(|it| it.id == crate::world::claims(&work.token)["client_id"])
        .unwrap();
    narrow(holder, &work, &budget(1)).await.ok();
    holder.post("/complete", &[("token", &work.token)]).await.ok();
    prompt(&shop.request(&budget(50)).await);
    let bobs = shop.world.client(&shop.world.person("bob").await).await;
    request(&bobs, &budget(50)).await.ok();

    shop.world.advance(2 * HOUR);
    prompt(&shop.request(&json!([budget(1), budget(2), budget(3), budget(4)])).await);
    shop.request(&json!([budget(1), budget(2), budget(3)])).await.ok();
    prompt(&shop.request(&budget(60)).await);
}

#[tokio::test]
async fn a_purchase_beyond_the_budget_counts_as_a_work() {
    let gifts = r#"hold = 1
[[api.route]]
match = "POST /gifts"
ask = { scope = "orders.write", beyond_budget = true, reason = "Give {amount}" }
[api.route.bounded]
type = "transaction_authority"
action = "gift"
facts = { domain = "ecommerce", operation = "ecommerce.gift" }
not_applicable = ["category", "merchant"]
amount = { price = "{body.amount}", currency = "USD" }"#;
    let limit = "[server.limits]\npolicy_works_per_person = 2";
    let shop = Shop::on(setup(gifts).toml(limit).policy(ANYTHING)).await;
    for amount in 1..=3 {
        shop.send(&call("POST /gifts").json(json!({"amount": amount}))).await;
    }
    assert_eq!(shop.acts().len(), 2);
    shop.person.open(&shop.world.url("/")).await.shows("Give").shows("3.00 USD");
}

#[tokio::test]
async fn policy_approves_only_so_many_steps_in_a_day() {
    let limit = "[server.limits]\npolicy_steps_per_person = 2";
    let scene = World::setup().toml(limit).policy(ANYTHING).scene().await;
    let poll = async || scene.client.poll(scene.submit(json!({})).await.text("request_code")).await;
    assert_eq!([poll().await.status, poll().await.status, poll().await.status], [200, 200, 202]);
    scene.world.advance(24 * HOUR);
    poll().await.ok();
}
