use jiff::tz::{self, TimeZone};
use sayso_bounds::{Description, Instance};
use serde_json::json;

use crate::samples::*;

fn words(instance: &Instance) -> Description {
    instance.describe(now(), &TimeZone::UTC)
}

#[test]
fn a_work_is_summed_up_and_then_shown_in_full() {
    let description = words(&work());
    assert_eq!(
        description.headline,
        "May spend up to 1,000.00 USD in total, on computers, until Friday 18:00 UTC"
    );
    let rows: Vec<_> =
        description.rows.iter().map(|row| format!("{}: {}", row.label, row.words)).collect();
    let expected = [
        "Spending: Up to 1,000.00 USD in total",
        "Operations: Only “ecommerce.search” or “ecommerce.purchase”",
        "Categories: Only “computers”",
        "Merchants: Only “https://shop.example”",
        "Time: From 4 January 2027 00:00 UTC until 8 January 2027 18:00 UTC",
        "Actions: Only “search” or “purchase”",
        "Services: Only “https://shop.example”",
        "Area: “ecommerce”",
        "Transaction: “urn:uuid:1”",
    ];
    assert_eq!(rows, expected);
    assert!(description.open.is_empty());
}

#[test]
fn what_is_left_open_is_said_plainly() {
    let description = words(&bounded(SHOPPING, json!({"category": ["toys", "books"]})));
    assert_eq!(description.headline, "May spend any amount, on toys or books");
    assert_eq!(description.open.len(), 6);
    assert_eq!(description.open[0], "There is no limit on spending.");
    for boundary in [json!({}), json!({"category": []})] {
        assert_eq!(words(&bounded(SHOPPING, boundary)).headline, "May do nothing");
    }
}

#[test]
fn a_weekday_stands_only_for_the_coming_week_and_the_zone_is_named() {
    let until = |end: &str, zone: TimeZone| {
        let headline = instance(work_with("boundary.time_window.end", end.into()))
            .describe(now(), &zone)
            .headline;
        headline.split_once("until ").unwrap().1.to_owned()
    };
    assert_eq!(until("2027-01-10T23:59:59Z", TimeZone::UTC), "Sunday 23:59:59 UTC");
    assert_eq!(until("2027-01-11T00:00:00Z", TimeZone::UTC), "11 January 2027 00:00 UTC");
    assert_eq!(until("2027-01-04T01:00:00Z", TimeZone::UTC), "4 January 2027 01:00 UTC");
    assert_eq!(
        until("2027-01-08T23:00:00Z", TimeZone::fixed(tz::offset(2))),
        "Saturday 01:00 UTC+02:00"
    );
}

#[test]
fn an_agents_words_cannot_pass_for_the_pages_own() {
    let long = "x".repeat(500);
    let description =
        words(&bounded(SHOPPING, json!({"category": ["toys”, until noon", "a", "b", long]})));
    assert_eq!(
        description.headline,
        "May spend any amount, on “toys⟦”⟧, until noon”, a, b or 1 more"
    );
    assert!(description.rows[0].words.contains(&long));
}

#[test]
fn the_example_types_read_as_sentences() {
    let cases = [
        (
            "calendar_access",
            json!({"event_limit": 1, "attendees": ["ana@example.com"]}),
            "May schedule up to 1 event, with “ana@example.com”",
        ),
        (
            "document_access",
            json!({"folders": ["/team"]}),
            "May work on documents under “/team”, and share them",
        ),
        ("document_access", json!({"sharing": false}), "May work on any document"),
        (
            "service_usage",
            json!({"quota": 5000, "rate": {"value": 60, "period": "hour"}}),
            "May make up to 5,000 calls in total, at most 60 calls per hour",
        ),
    ];
    for (id, boundary, headline) in cases {
        assert_eq!(words(&bounded(id, boundary)).headline, headline);
    }
}

#[test]
fn a_guardrail_says_that_its_total_bounds_each_work() {
    let describe = |boundary| guardrail(boundary).describe(now(), &TimeZone::UTC);
    let capped = describe(json!({"total_amount_limit": usd(500)}));
    assert_eq!(capped.headline, "Each work may spend up to 500.00 USD in total");
    assert!(capped.rows[0].words.ends_with("each work by itself, not their sum"));
    assert_eq!(describe(json!({"category": ["toys"]})).headline, "Each work may act only on toys");
}
