//! What agents did, and lists that stay the same size.

use serde_json::json;

use crate::money::{self, buy};
use crate::works::shop::{Shop, budget};

#[tokio::test]
async fn activity_is_filtered_searched_and_exported_also_once_the_work_has_ended() {
    let shop = money::shop().await;
    let work = shop.work(&budget(100)).await;
    shop.spend(&work, &buy("/charges", 1999, json!({"what": "a lamp"}))).await.ok();
    shop.send_approved(&buy("/steps", 700, json!({}))).await.ok();
    shop.withdraw(&work).await;
    shop.page_with("/activity", "19.99 USD").await.shows("a lamp");
    shop.page_with("/activity", "7.00 USD").await;

    let today =
        jiff::Timestamp::from_second(shop.world.now()).unwrap().in_tz("UTC").unwrap().date();
    let (before, after) = (today.yesterday().unwrap(), today.tomorrow().unwrap());
    for (query, has_lamp, has_step) in [
        ("q=LAMP".to_owned(), true, false),
        ("q=%25".to_owned(), false, false),
        (format!("work={}", work.work_id), true, false),
        (format!("agent={}", shop.client.id), true, true),
        ("agent=another".to_owned(), false, false),
        (format!("api={}", shop.outlet()), false, false),
        (format!("from={before}&to={today}"), true, true),
        (format!("from={after}"), false, false),
        (format!("to={}", before.yesterday().unwrap()), false, false),
    ] {
        for path in ["activity", "activity.csv"] {
            let page = shop.person.open(&shop.world.url(&format!("/{path}?{query}"))).await;
            let found = (page.html.contains("a lamp"), page.html.contains("Pay "));
            assert_eq!(found, (has_lamp, has_step), "{path}?{query}: {}", page.html);
        }
    }
    let bob = shop.world.person("bob").await;
    assert!(!bob.open(&shop.world.url("/activity")).await.text.contains("lamp"));
    let named = bob.open(&shop.world.url(&format!("/activity?agent={}", shop.client.id))).await;
    assert!(!named.text.contains("Errand Runner"));
    let theirs = bob.open(&shop.world.url(&format!("/activity.csv?work={}", work.work_id))).await;
    assert_eq!(theirs.status, 404);
}

#[tokio::test]
async fn a_request_that_expired_is_in_the_activity() {
    let shop = money::shop().await;
    shop.page(&buy("/steps", 700, json!({}))).await;
    shop.world.advance(3600);
    shop.page_with("/activity", "Pay 7.00 USD").await.shows("Expired");
}

#[tokio::test]
async fn home_is_paged_and_every_work_is_on_one_page() {
    let shop = Shop::start().await;
    for dollars in 101..=125 {
        shop.work(&budget(dollars)).await;
    }
    let (mut page, mut counts) = (shop.home().await, Vec::new());
    loop {
        counts.push(page.text.matches("May spend up to 1").count());
        let Some((_, link)) = page.html.split_once("rel=\"next\" href=\"") else { break };
        let link = html_escape::decode_html_entities(link.split('"').next().unwrap()).into_owned();
        page = shop.person.open(&shop.world.url(&link)).await;
    }
    assert_eq!(counts, [10, 10, 5]);
}
