//! Handing a slice of a work to another agent.

use sayso_server::admin;
use serde_json::json;

use super::shop::*;
use super::upstream::tip;
use crate::world::claims;

#[tokio::test]
async fn a_delegate_gets_its_own_slice_and_act_shows_every_hand() {
    let shop = Shop::start().await;
    let helper = shop.delegate_of(&shop.client).await;
    let third = shop.delegate_of(&helper).await;
    let slice = shop.copy(&shop.work_for_person(&budget(50)).await, &budget(10)).await;
    let handed = Held::from(exchange(&helper, &slice.token, &[]).await);
    let last = claims(&Held::from(narrow(&third, &handed, &budget(2)).await).token);
    assert_eq!((&last["sub"], &last["client_id"]), (&json!(shop.person.sub), &json!(third.id)));
    let before = json!({"sub": helper.id, "act": {"sub": shop.client.id}});
    assert_eq!(last["act"], json!({"sub": third.id, "act": before}));
    assert_eq!(
        claims(helper.refresh(&handed.refresh, &[]).await.text("access_token"))["act"],
        before
    );
    assert_eq!(shop.status(&handed, &tip(4)).await, 201);
    assert_eq!(shop.left(&slice).await, 6.0);
}

#[tokio::test]
async fn a_delegate_cannot_reach_past_its_slice() {
    let shop = Shop::start().await;
    let helper = shop.delegate_of(&shop.client).await;
    let work = shop.work(&budget(50)).await;
    let slice = shop.copy(&work, &budget(10)).await;
    assert_invalid(&narrow(&helper, &slice, &budget(11)).await, TOTAL);
    let named = budget_with(10, json!({"work_id": work.work_id}));
    assert_invalid(&request(&helper, &named).await, "`work_id`");
    helper.refresh(&slice.refresh, &[]).await.refused(400, "invalid_grant");
    for params in [("work_id", work.work_id.as_str()), ("token", &slice.token)] {
        assert_invalid(&helper.post("/complete", &[params]).await, "of this client");
    }
}

#[tokio::test]
async fn only_a_listed_delegate_can_exchange_another_clients_token() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(50)).await;
    let helper = shop.world.client_with(|_| {}).await;
    let of_helper = shop.delegate_of(&helper).await;
    let listing = format!("client delegate {} {}", shop.client.id, helper.id);
    exchange(&helper, &work.token, &[]).await.refused(400, "unauthorized_client");
    assert_eq!(shop.sayso(&listing).await.code, Some(0));
    exchange(&helper, &work.token, &[]).await.ok();
    exchange(&of_helper, &work.token, &[]).await.refused(400, "unauthorized_client");
    assert_eq!(shop.sayso(&format!("{listing} --remove")).await.code, Some(0));
    exchange(&helper, &work.token, &[]).await.refused(400, "unauthorized_client");

    let public = shop.world.public_client().await;
    let refused = shop.sayso(&format!("client delegate {} {}", shop.client.id, public.id)).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("is public"), "{refused:?}");
}

#[tokio::test]
async fn removing_a_client_ends_what_it_holds_and_what_it_handed_on() {
    let shop = Shop::start().await;
    let helper = shop.delegate_of(&shop.client).await;
    let third = shop.delegate_of(&helper).await;
    let work = shop.work(&budget(50)).await;
    let handed = Held::from(exchange(&helper, &work.token, &[]).await);
    let last = Held::from(exchange(&third, &handed.token, &[]).await);
    admin::remove_client(shop.world.db(), &admin::Party::Operator, &helper.id).await.unwrap();
    shop.until_refused(&last).await.refused(401, "invalid_token");
    third.refresh(&last.refresh, &[]).await.refused(400, "invalid_grant");
    assert_eq!(shop.status(&work, &tip(1)).await, 201);
}
