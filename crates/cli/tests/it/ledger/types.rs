//! Types that exist as a file alone, from consent to enforcement.

use std::fs;

use serde_json::{Value, json};

use super::guidance::remediation;
use crate::gateway::visit::{Call, call};
use crate::works::shop::*;

const ROUTES: &str = r#"
[[api.route]]
match = "POST /translate"
bounded = { type = "service_usage", action = "translate", facts = { calls = "{body.calls}" } }

[[api.route]]
match = "POST /documents"
bounded = { type = "document_access", action = "write", facts = { path = "{body.path}", shares = "{body.shared}" } }

[[api.route]]
match = "POST /events"
[api.route.bounded]
type = "calendar_access"
action = "create"
facts = { events = "1", attendee = "{body.guests}", event_time = "{body.times}" }
"#;

/// Approves a work whose page says `headline`.
async fn start(id: &str, boundary: Value, headline: &str) -> (Shop, Held) {
    let (shop, instance) = (Shop::with(ROUTES).await, json!({"type": id, "boundary": boundary}));
    shop.person.approve(prompt(&shop.request(&instance).await)).await.shows(headline);
    let work = shop.request(&instance).await.into();
    (shop, work)
}

fn translate(calls: impl Into<Value>) -> Call {
    call("POST /translate").json(json!({"calls": calls.into()}))
}

fn write(path: &str, shared: bool) -> Call {
    call("POST /documents").json(json!({"path": path, "shared": shared}))
}

fn event(guests: &[&str], end: &str) -> Call {
    let times = ["2040-01-01T09:00:00Z", end];
    call("POST /events").json(json!({"guests": guests, "times": times}))
}

#[tokio::test]
async fn a_rate_starts_again_each_period_and_a_quota_never_does() {
    let boundary = json!({"quota": 5, "rate": {"value": 3, "period": "hour"}});
    let headline = "May make up to 5 calls in total, at most 3 calls per hour";
    let (shop, mut work) = start("service_usage", boundary, headline).await;
    for (calls, limit) in [(3, "`boundary.rate`"), (2, "`boundary.quota`")] {
        shop.world.advance(3631);
        work = shop.client.refresh(&work.refresh, &[]).await.into();
        assert_eq!(shop.status(&work, &translate(calls)).await, 201);
        let copy = shop.copy(&work, &work.instance).await;
        assert_denied(&shop.spend(&copy, &translate(1)).await, limit);
    }
}

#[tokio::test]
async fn a_count_that_is_not_a_positive_whole_number_is_refused() {
    let (shop, work) = start("service_usage", json!({"quota": 5}), "5 calls").await;
    for calls in [json!(-1), json!(0), json!(0.5), json!(u64::MAX), json!("01"), json!(null)] {
        shop.spend(&work, &translate(calls)).await.refused(403, "insufficient_authorization");
    }
    assert_eq!(shop.status(&work, &translate(5)).await, 201);
}

#[tokio::test]
async fn a_documents_work_keeps_to_its_folders_and_does_not_share() {
    let boundary = json!({"folders": ["/team"], "sharing": false});
    let (shop, work) = start("document_access", boundary, "documents under “/team”").await;
    assert_eq!(shop.status(&work, &write("/team/plan", false)).await, 201);
    for outside in ["/teams/plan", "/team/../payroll", "/team/%2e%2e/payroll"] {
        shop.spend(&work, &write(outside, false)).await.refused(403, "insufficient_authorization");
    }
    let sharing = write("/team/plan", true);
    let denial = shop.spend(&work, &sharing).await;
    assert_denied(&denial, "`boundary.sharing`");
    assert_eq!(shop.status(&shop.work(&remediation(&denial)).await, &sharing).await, 201);
}

#[tokio::test]
async fn a_calendar_work_keeps_to_its_attendees_times_and_count() {
    let window = json!({"start": "2040-01-01T08:00:00Z", "end": "2040-01-01T12:00:00Z"});
    let boundary = json!({"event_limit": 1, "attendees": ["ana"], "event_window": window});
    let (shop, work) = start("calendar_access", boundary, "May schedule up to 1 event").await;
    let (early, late) = ("2040-01-01T10:00:00Z", "2040-01-01T13:00:00Z");
    assert_denied(&shop.spend(&work, &event(&["ana", "eve"], early)).await, "attendees");
    assert_denied(&shop.spend(&work, &event(&["ana"], late)).await, "event_window");
    assert_eq!(shop.status(&work, &event(&["ana"], early)).await, 201);
    assert_denied(&shop.spend(&work, &event(&["ana"], early)).await, "event_limit");
}

#[tokio::test]
async fn an_instance_with_a_field_that_the_guard_does_not_know_permits_nothing() {
    let (mut shop, work) = start("service_usage", json!({"quota": 5}), "5 calls").await;
    let file = shop.world.folder.path().join("service-usage.toml");
    let renamed = fs::read_to_string(&file).unwrap().replace("boundary.quota", "boundary.most");
    fs::write(file, renamed).unwrap();
    shop.world.restart().await;
    assert_denied(&shop.spend(&work, &translate(1)).await, "cannot be read");
}
