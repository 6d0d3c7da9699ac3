//! `sayso charge list`, and refunds by an operator.

use super::*;
use crate::works::shop::budget;

#[tokio::test]
async fn every_charge_is_listed_with_what_it_was_for_and_stays_text_in_a_spreadsheet() {
    let shop = shop().await;
    let work = shop.work(&budget(100)).await;
    let answer = json!({"id": "=HYPERLINK(\"x\")", "amount": 1950});
    shop.spend(&work, &buy("/charges", 1999, json!({"what": "2,\n\"té\"", "answer": answer})))
        .await
        .ok();
    shop.world.advance(2);
    let middle = shop.world.clock.now();
    shop.send(&buy("/small", 5, json!({"answer": {"id": "007"}}))).await.ok();

    let all = shop.charges("--all --user alice").await;
    assert_eq!(
        [&all[0]["billed"], &all[0]["state"], &all[1]["description"]],
        ["19.5", "kept", "Pay 0.05 USD for “tea”"]
    );
    let counts = [
        (String::new(), 0),
        (format!("--all --since {middle}"), 1),
        (format!("--all --until {middle}"), 1),
        (format!("--all --resource {}", shop.outlet()), 0),
        (format!("--all --client {}", shop.client.id), 2),
    ];
    for (options, count) in counts {
        assert_eq!(shop.charges(&options).await.len(), count, "{options}");
    }
    let printed = shop.sayso("charge list --all --csv").await.stdout;
    let rows =
        Vec::from_iter(csv::Reader::from_reader(printed.as_bytes()).records().map(Result::unwrap));
    assert_eq!(
        [&rows[0][12], &rows[1][12], &rows[0][5]],
        ["'=HYPERLINK(\"x\")", "'007", all[0]["description"].as_str().unwrap()]
    );

    let id = all[0]["charge_id"].as_str().unwrap();
    assert!(
        shop.world
            .sayso(&["charge", "refund", id, "--amount", "20 USD"])
            .await
            .stderr
            .contains("only 19.50 USD is left")
    );
    shop.world.sayso(&["charge", "refund", id, "--amount", "9.50 USD"]).await;
    assert_eq!(shop.charges("--all").await[0]["spent"], "10");
    shop.page_with("/activity", "9.50 USD of it was refunded").await;
}
