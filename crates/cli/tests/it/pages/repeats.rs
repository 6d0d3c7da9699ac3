//! Forms that are sent twice, late, or with effects that must be seen first.

use crate::home::form_to;
use crate::works::shop::{Shop, budget};
use crate::world::{Page, Params};

const LIMIT: &str = "/limits?type=transaction_authority";

fn limit(amount: &str) -> [(&str, &str); 2] {
    [("boundary.total_amount_limit.value", amount), ("boundary.total_amount_limit.currency", "USD")]
}

async fn send(shop: &Shop, page: &Page, control: &str, answers: Params<'_>) -> Page {
    shop.person.submit(page.form_with(control).unwrap(), answers).await
}

async fn limits(shop: &Shop) -> usize {
    sayso_server::admin::list_guardrails(shop.world.db()).await.unwrap().len()
}

#[tokio::test]
async fn saving_twice_at_once_makes_one_limit_and_one_allowance() {
    let shop = Shop::start().await;
    let (page, answers) = (shop.person.open(&shop.world.url(LIMIT)).await, limit("50"));
    let both =
        tokio::join!(send(&shop, &page, "type", &answers), send(&shop, &page, "type", &answers));
    assert_eq!((both.0.status, both.1.status, limits(&shop).await), (200, 200, 1));

    let page = shop.person.open(&shop.world.url("/allowances")).await;
    let answers = [("amount", "200"), ("currency", "usd"), ("period", "month")];
    tokio::join!(send(&shop, &page, "amount", &answers), send(&shop, &page, "amount", &answers));
    assert_eq!(shop.sayso("allowance list --json").await.json().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_change_to_a_limit_that_another_tab_has_changed_is_refused() {
    let shop = Shop::start().await;
    send(&shop, &shop.person.open(&shop.world.url(LIMIT)).await, "type", &limit("100")).await;
    let id = &sayso_server::admin::list_guardrails(shop.world.db()).await.unwrap()[0].id;
    let page = shop.person.open(&shop.world.url(&format!("/limits?replaces={id}"))).await;
    send(&shop, &page, "type", &limit("50")).await;
    send(&shop, &page, "type", &limit("200")).await.shows("changed or removed meanwhile");
    assert_eq!(limits(&shop).await, 1);
}

#[tokio::test]
async fn an_amount_that_could_be_misread_is_refused_by_name() {
    let shop = Shop::start().await;
    let page = shop.person.open(&shop.world.url("/allowances")).await;
    for (amount, currency, words) in [("1.000", "USD", "two ways"), ("5", "UDS", "UDS")] {
        let answers = [("amount", amount), ("currency", currency), ("period", "month")];
        send(&shop, &page, "amount", &answers).await.shows("Nothing was saved").shows(words);
    }
}

#[tokio::test]
async fn a_limit_lists_the_works_that_it_ends_before_and_after() {
    let shop = Shop::start().await;
    let (large, small) = (shop.work(&budget(100)).await, shop.work(&budget(10)).await);
    let page = shop.person.open(&shop.world.url(LIMIT)).await;
    let warned = send(&shop, &page, "type", &limit("50")).await;
    assert!(
        !warned.shows("This limit will end one work").shows("100.00 USD").text.contains("10.00")
    );
    assert!(limits(&shop).await == 0 && shop.client.is_active(&large.token).await);

    send(&shop, &warned, "type", &[]).await.shows("This limit has ended one work");
    assert!(!shop.client.is_active(&large.token).await);
    assert!(shop.client.is_active(&small.token).await);
}

#[tokio::test]
async fn stop_is_offered_again_after_the_login_that_it_needed() {
    let shop = Shop::start().await;
    let home = shop.home().await;
    shop.person.submit(form_to(&home, "/logout"), &[]).await;
    let login = send(&shop, &home, "stop", &[]).await;
    assert!(login.form_with("username").is_some() && shop.client.is_active(&shop.token).await);
    let kept = shop.person.open(&shop.world.url("/unfinished")).await;
    send(&shop, kept.shows("Not done yet"), "stop", &[]).await.shows("All stopped");
    assert!(!shop.client.is_active(&shop.token).await);
}

#[tokio::test]
async fn a_form_still_works_after_a_login_in_another_tab() {
    let shop = Shop::start().await;
    let page = shop.person.open(&shop.world.url(LIMIT)).await;
    shop.person.submit(form_to(&page, "/logout"), &[]).await;
    shop.home().await;
    send(&shop, &page, "type", &limit("50")).await.shows("50.00 USD");
    assert_eq!(limits(&shop).await, 1);
}

#[tokio::test]
async fn a_consent_that_is_answered_twice_returns_to_the_client_both_times() {
    let shop = Shop::start().await;
    for (decision, parameter) in [("approve", "code"), ("deny", "error")] {
        let client = shop.world.public_client().await;
        let page = shop.person.open(&client.authorize_url(&[])).await;
        let answer = [("decision", decision)];
        let first = send(&shop, &page, "decision", &answer).await.param(parameter).unwrap();
        assert_eq!(send(&shop, &page, "decision", &answer).await.param(parameter), Some(first));
    }
}
