//! Spending that went wrong, in the name of otto: an overrun, a lost answer and a refusal.

use serde_json::json;

use super::site::Site;
use crate::gateway::visit::{Call, call};
use crate::works::shop::{assert_denied, budget, prompt};
use crate::world::eventually;

const OVERRUN: &str = "was allowed at 1.00 USD, and billed at 4.00 USD";
const ZONE: &str = "Pacific/Auckland";

fn ride(id: &str, most: u32, status: u16) -> Call {
    call("POST /rides").json(json!({"id": id, "most": most, "status": status}))
}

fn retried_tip() -> Call {
    call("POST /tips").json(json!({"amount": 2, "status": 500})).header("idempotency-key", "again")
}

pub async fn write(site: &mut Site) {
    site.add_person("otto", "--group riders").await;
    site.add_agent("Rider", "--owner otto").await;
    site.cast("otto", "Rider");
    let otto = &site.person;
    site.allow("60 USD", "--client Rider").await;
    site.allow("70 USD", "--group riders").await;
    let page = otto.open(&site.world.url("/allowances")).await;
    otto.submit(page.form_with("amount").unwrap(), &[("amount", "50"), ("currency", "USD")]).await;
    let page = otto.open(&site.world.url("/account")).await;
    otto.submit(page.form_with("zone").unwrap(), &[("zone", ZONE)]).await;

    let too_large = site.work(&budget(500)).await;
    let warning = site.limit_works_of(otto, "200").await;
    otto.submit(warning.form_with("ends").unwrap(), &[]).await.shows("200.00 USD");
    let page = otto.open(prompt(&site.request(&budget(190)).await)).await;
    let denial = [("decision", "deny"), ("note", "Walk")];
    otto.submit(page.form_with("decision").unwrap(), &denial).await;

    let (paused, other) = (site.work(&budget(100)).await, site.work(&budget(101)).await);
    assert_eq!(site.status(&paused, &ride("dear", 1, 201)).await, 201);
    assert_eq!(site.status(&other, &ride("lost", 10, 500)).await, 500);
    assert_eq!(site.status(&other, &retried_tip()).await, 500);
    assert_denied(&site.spend(&other, &ride("far", 40, 201)).await, "34.00 USD is left");
    site.page_with(&format!("/works/{}", paused.work_id), OVERRUN).await;
    site.page_with("/activity", "Too little was left").await;
    for (name, work) in [("paused", paused), ("of rides", other), ("too large", too_large)] {
        site.keep_work(name, &work);
    }
    site.cast("alice", "Runner");
}

pub async fn read(site: &mut Site) {
    if !site.has_kept("agent Rider") {
        return;
    }
    site.cast("otto", "Rider");
    let [paused, other, too_large] =
        ["paused", "of rides", "too large"].map(|it| site.kept_work(it));
    site.page_with("/activity", "Too little was left").await;
    site.page_with("/allowances", "50.00 USD").await.shows("60.00 USD").shows("70.00 USD");
    assert!(site.person.open(&site.world.url("/account")).await.html.contains(ZONE));
    assert_denied(&site.until_refused(&too_large).await, "the work has ended");
    assert_eq!(site.request(&budget(190)).await.text("sayso_note"), "Walk");

    // The repeat goes on under the first charge.
    assert_eq!(site.status(&other, &retried_tip()).await, 500);
    assert_denied(&site.spend(&other, &ride("far", 40, 201)).await, "34.00 USD is left");

    assert_denied(&site.spend(&paused, &ride("next", 4, 201)).await, "the work is paused");
    let page = site.page_with(&format!("/works/{}", paused.work_id), OVERRUN).await;
    site.person.submit(page.form_with("seen").unwrap(), &[("decision", "resume")]).await;
    eventually(async || site.status(&paused, &ride("next", 4, 201)).await == 201).await;
    site.cast("alice", "Runner");
}

/// Once the lost ride is due to be looked up, and the alerts to be sent again.
pub async fn read_later(site: &mut Site) {
    if !site.has_kept("agent Rider") {
        return;
    }
    site.cast("otto", "Rider");
    site.page_with("/activity", "Not done").await;
    eventually(async || {
        let mut alerts = site.receiver.received().into_iter().filter(|it| it.target == "/alerts");
        alerts.any(|it| String::from_utf8_lossy(&it.body).contains("charge.overrun"))
    })
    .await;
}
