//! Fields that a bounded route neither reads nor lists.

use serde_json::{Value, json};

use crate::gateway::visit::{Call, call, challenge_in};
use crate::works::shop::*;
use crate::works::upstream::setup;

fn mouse_with(name: &str, value: Value) -> Call {
    call("POST /orders").json(json!({"sku": "mouse", "quantity": 1, name: value}))
}

async fn page_for(shop: &Shop, work: &Held, call: &Call) -> String {
    let asked = shop.client.ask(&challenge_in(&shop.spend(work, call).await), &[]).await.ok();
    asked.text("user_approval_endpoint").to_owned()
}

#[tokio::test]
async fn a_route_that_cannot_ask_refuses_one_by_name() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    for (target, body, name) in [
        ("", json!({"amount": 1, "quantity": 400}), "`quantity`"),
        ("", json!({"amount": 1, "extras": [{"tip": 5000}]}), "`extras[0].tip`"),
        ("", json!({"amount": 1, "express": {}}), "`express`"),
        ("?tip=5000", json!({"amount": 1}), "`query.tip`"),
    ] {
        assert_invalid(
            &shop.spend(&work, &call(&format!("POST /tips{target}")).json(body)).await,
            name,
        );
    }
    assert_eq!((shop.acts().len(), shop.left(&work).await), (0, 100.0));
}

#[tokio::test]
async fn a_route_that_can_ask_shows_it_apart_and_charges_the_work_once_approved() {
    let shop = Shop::start().await;
    let (work, order) = (shop.work(&budget(100)).await, mouse_with("tip", json!(5000)));
    let asked = shop.client.ask(&challenge_in(&shop.spend(&work, &order).await), &[]).await.ok();
    let page = shop.person.open(asked.text("user_approval_endpoint")).await;
    page.shows("Not counted in the amount This can make it cost more")
        .shows("difference. tip 5000");
    assert!(shop.acts().is_empty());
    shop.person.approve(page.url.as_str()).await;
    let token = shop.client.poll(asked.text("request_code")).await.ok();
    assert_eq!(shop.send_with(token.text("access_token"), &order).await.status, 201);
    assert_eq!(shop.left(&work).await, 75.0);
}

#[tokio::test]
async fn neither_policy_nor_a_direct_scope_stands_in_for_the_person() {
    let rule = r#"@id("steps") @approve permit (principal, action == Action::"step", resource);"#;
    let mut shop = Shop::on(setup("").policy(rule)).await;
    let scopes = "ai-agent-minimal orders.write";
    let direct = shop.world.client_with(|new| {
        (new.owner, new.registration.direct_scopes) =
            (Some("alice".into()), scopes.parse().unwrap());
    });
    shop.client = direct.await;
    let params = [("scope", scopes), (DETAILS, &details(&budget(2000)))];
    shop.person.approve(prompt(&shop.client.client_credentials(&params).await)).await;
    let work = Held::from(shop.client.client_credentials(&params).await);
    assert_eq!(shop.status(&work, &mouse_with("sku", json!("laptop"))).await, 201);
    let page = page_for(&shop, &work, &mouse_with("tip", json!(5000))).await;
    assert!(shop.person.open(&page).await.form_with("decision").is_some());
}

#[tokio::test]
async fn a_field_that_only_the_reason_has_is_not_counted() {
    let mut shop = Shop::start().await;
    shop.world.edit(r#", quantity = "{body.quantity}""#, "");
    shop.world.edit("Buy {body.sku}", "Buy {body.quantity} × {body.sku}");
    shop.world.restart().await;
    let work = shop.work(&budget(100)).await;
    let page = page_for(&shop, &work, &mouse_with("quantity", json!(400))).await;
    shop.person.open(&page).await.shows("difference. quantity 400");
}

#[tokio::test]
async fn a_route_can_list_a_field_or_allow_all() {
    for keys in [r#"only = ["body.note"]"#, "allow_unlisted_fields = true"] {
        let mut shop = Shop::start().await;
        shop.world.edit("lookup.product", &format!("{keys}\nlookup.product"));
        shop.world.restart().await;
        let work = shop.work(&budget(100)).await;
        assert_eq!(shop.status(&work, &mouse_with("note", json!({"to": "Ana"}))).await, 201);
    }
}

#[tokio::test]
async fn one_cannot_be_buried_among_many() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let padded = mouse_with("notes", json!(vec!["gift wrap"; 51]));
    assert_invalid(&shop.spend(&work, &padded).await, "`notes[0]`");
    page_for(&shop, &work, &mouse_with("notes", json!(vec!["gift wrap"; 50]))).await;
}

#[tokio::test]
async fn below_a_threshold_a_number_that_only_the_reason_has_is_asked_about() {
    let route = r#"[[api.route]]
match = "POST /gifts"
amount = { price = "25", currency = "USD" }
ask = { scope = "orders.write", above = "50 USD", reason = "Give {body.what}" }"#;
    let shop = Shop::with(route).await;
    let gift = |what| call("POST /gifts").json(json!({"what": what}));
    assert_eq!(shop.send(&gift(json!("tea"))).await.status, 201);
    for quantity in [json!(400), json!("400")] {
        challenge_in(&shop.send(&gift(quantity)).await);
    }
}
