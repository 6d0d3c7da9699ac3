//! Tasks and narrowed copies.

use futures_util::future::join_all;
use serde_json::json;

use super::shop::*;
use super::upstream::tip;
use crate::world::{claims, patched};

#[tokio::test]
async fn a_task_needs_no_consent_and_gets_a_work_ref_that_it_cannot_supply() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(50)).await;
    let task = Held::from(shop.task(&work, budget(5)).await);
    assert!(task.instance["work_ref"].is_string() && work.instance.get("work_ref").is_none());
    assert_eq!(task.work_id, work.work_id);
    assert_eq!(claims(&task.token)[DETAILS], json!([task.instance]));
    let supplied = budget_with(5, json!({"work_ref": task.instance["work_ref"]}));
    assert_invalid(&shop.task(&work, supplied.clone()).await, "`work_ref`");
    assert_invalid(&narrow(&shop.client, &work, &supplied).await, "`work_ref`");
}

#[tokio::test]
async fn an_invented_or_foreign_work_id_is_refused() {
    let shop = Shop::start().await;
    let other = shop.world.client(&shop.person).await;
    let (foreign, personal) =
        (shop.work_of(&other, &budget(5)).await, shop.work_for_person(&budget(5)).await);
    for id in [
        json!("invented"),
        json!("a\0b"),
        json!(7),
        foreign.work_id.into(),
        personal.work_id.into(),
    ] {
        let task = budget_with(1, json!({"work_id": id}));
        assert_invalid(&shop.request(&task).await, "`work_id`");
    }
}

#[tokio::test]
async fn a_task_in_the_browser_must_be_for_the_works_own_person() {
    let shop = Shop::start().await;
    let work = shop.work_for_person(&budget(5)).await;
    let task = [(DETAILS, &*details(&budget_with(1, json!({"work_id": work.work_id}))))];
    let refused = shop.world.person("bob").await.open(&shop.client.authorize_url(&task)).await;
    assert_eq!(refused.param("error").unwrap(), "invalid_request");
    let granted = Held::from(shop.client.connect(&shop.person, &task).await);
    assert_eq!(granted.work_id, work.work_id);
}

#[tokio::test]
async fn neither_a_task_nor_an_exchange_can_widen_anything() {
    let shop = Shop::start().await;
    let bounds = json!({"actions": ["purchase"], "boundary": {"category": ["toys"]}});
    let parent = patched(budget_with(50, bounds), shop.window(0, 600));
    let work = shop.work(&parent).await;
    let wider = [
        (cap(50.01), TOTAL),
        (json!({"boundary": {"total_amount_limit": null}}), TOTAL),
        (json!({"boundary": {"total_amount_limit": {"currency": "EUR"}}}), TOTAL),
        (json!({"boundary": {"category": ["toys", "cars"]}}), "`boundary.category"),
        (json!({"boundary": {"category": ["*"]}}), "`boundary.category"),
        (shop.window(0, 700), "`boundary.time_window"),
        (json!({"actions": ["purchase", "tip"]}), "`actions"),
        (json!({"locations": [shop.world.gateway, shop.outlet()]}), "`locations"),
        (json!({"domain": "travel"}), "`domain`"),
    ];
    for (changes, fault) in wider {
        let child = patched(parent.clone(), changes);
        assert_invalid(&narrow(&shop.client, &work, &child).await, fault);
        assert_invalid(&shop.task(&work, child).await, fault);
    }
    let other_type = json!({"type": "service_usage", "boundary": {"quota": 1}});
    assert_invalid(&narrow(&shop.client, &work, &other_type).await, "`type`");
    let elsewhere = exchange(&shop.client, &work.token, &[("resource", &shop.outlet())]).await;
    elsewhere.refused(400, "invalid_target");
}

#[tokio::test]
async fn an_exchanged_token_holds_the_new_instance_and_cannot_get_back_the_old() {
    let shop = Shop::start().await;
    let work = shop.work_for_person(&budget_with(50, json!({"actions": ["tip"]}))).await;
    let copy = shop.copy(&work, &cap(5)).await;
    let held = claims(&copy.token);
    assert_eq!(held["sub"], shop.person.sub);
    assert_eq!(held[DETAILS][0]["boundary"], cap(5)["boundary"]);
    assert_eq!(held[DETAILS][0]["actions"], json!(["tip"]));
    assert_invalid(&narrow(&shop.client, &copy, &budget(6)).await, TOTAL);
    assert_invalid(&exchange(&shop.client, &shop.token, &[]).await, "holds no instance");
}

#[tokio::test]
async fn narrowing_cannot_add_a_scope_that_the_client_could_have_had() {
    let shop = Shop::start().await;
    let trusted = shop.world.client_with(|new| {
        new.owner = Some("alice".into());
        new.registration.direct_scopes = "ai-agent-minimal orders.write".parse().unwrap();
    });
    let trusted = trusted.await;
    let work = shop.work_of(&trusted, &budget(50)).await;
    let task = details(&budget_with(5, json!({"work_id": work.work_id})));
    let wider = [(DETAILS, task.as_str()), ("scope", "orders.write")];
    trusted.client_credentials(&wider).await.refused(400, "invalid_scope");
    exchange(&trusted, &work.token, &wider).await.refused(400, "invalid_scope");
    trusted.refresh(&work.refresh, &wider[1..]).await.refused(400, "invalid_scope");
}

#[tokio::test]
async fn a_token_moved_to_another_location_has_no_refresh_token_and_ends_with_its_source() {
    let shop = Shop::start().await;
    let work = shop.work(&shop.budget_at_both(5)).await;
    let moved = exchange(&shop.client, &work.token, &[("resource", &shop.outlet())]).await;
    assert_eq!(claims(moved.text("access_token"))["aud"], shop.outlet());
    assert!(moved.json.get("refresh_token").is_none());
    shop.revoke(&work.token).await;
    assert!(!shop.client.is_active(moved.text("access_token")).await);
    assert_invalid(&narrow(&shop.client, &work, &budget(1)).await, "revoked");
}

#[tokio::test]
async fn a_work_can_be_narrowed_eight_times_in_a_row() {
    let shop = Shop::start().await;
    let mut held = shop.work(&budget(5)).await;
    for _ in 0..8 {
        held = shop.copy(&held, &budget(5)).await;
    }
    assert_eq!(shop.left(&held).await, 5.0);
    assert_invalid(&narrow(&shop.client, &held, &budget(5)).await, "at most 8 times");
}

#[tokio::test]
async fn raced_tasks_stop_at_the_limit_for_their_work() {
    let shop = Shop::with("[server.limits]\ninstances_per_work = 3").await;
    let work = shop.work(&budget(5)).await;
    let copy = shop.copy(&work, &budget(1)).await;
    let replies = join_all((0..8).map(|_| shop.task(&work, budget(1)))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 2);
    assert_invalid(&narrow(&shop.client, &copy, &budget(1)).await, "at most 3");
}

#[tokio::test]
async fn a_public_clients_access_token_cannot_be_exchanged_for_a_longer_life() {
    let shop = Shop::start().await;
    let public = shop.world.public_client().await;
    let work = Held::from(public.connect(&shop.person, &[(DETAILS, &details(&budget(50)))]).await);
    shop.world.advance(600);
    let copy = narrow(&public, &work, &budget(5)).await;
    let token = copy.text("access_token");
    assert!(copy.json.get("refresh_token").is_none());
    assert_eq!(claims(token)["exp"], claims(&work.token)["exp"]);
    assert_denied(&shop.send_with(token, &tip(6)).await, "5.00 USD is left");
    public.post("/revoke", &[("token", &work.token)]).await.ok();
    assert_invalid(&exchange(&public, token, &[]).await, "revoked");
}

#[tokio::test]
async fn a_scope_that_a_copy_gave_up_does_not_return_at_another_location() {
    let shop = Shop::start().await;
    let both = "ai-agent-minimal orders.write";
    let client =
        shop.world.client_with(|new| new.registration.direct_scopes = both.parse().unwrap());
    let (client, instance) = (client.await, details(&shop.budget_at_both(5)));
    let work =
        Held::from(client.connect(&shop.person, &[(DETAILS, &instance), ("scope", both)]).await);
    let narrower = [(DETAILS, instance.as_str()), ("scope", "orders.write")];
    let copy = Held::from(exchange(&client, &work.token, &narrower).await);
    let there = [("resource", &*shop.outlet()), ("scope", "ai-agent-minimal")];
    client.refresh(&copy.refresh, &there).await.refused(400, "invalid_scope");
    client.refresh(&work.refresh, &there).await.ok();
}
