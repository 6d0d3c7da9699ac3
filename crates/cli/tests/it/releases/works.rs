//! Works and tasks, what the ledger has charged to them, and how they ended.

use std::fs;

use sayso_cli::{App, Config};
use serde_json::{Value, json};

use super::site::Site;
use crate::gateway::visit::{Call, call};
use crate::works::shop::{Held, assert_denied, budget, budget_with, exchange};
use crate::works::upstream::tip;
use crate::world::{claims, eventually};

const REPORTED: &str = "36.00 USD";

fn translation(pages: u32) -> Call {
    call("POST /translations").json(json!({"pages": pages}))
}

fn keyed_translation() -> Call {
    translation(3).header("idempotency-key", "first")
}

pub async fn write(site: &Site) {
    let bounds = budget_with(100, json!({"actions": ["tip"]}));
    let work = site.work_for_person(&bounds).await;
    // Kept, released, and of unknown outcome.
    for (amount, status) in [(10, 201), (7, 409), (20, 500)] {
        let tip = call("POST /tips").json(json!({"amount": amount, "status": status}));
        assert_eq!(site.status(&work, &tip).await, status);
    }
    let task = site.copy(&work, &budget(30)).await;
    assert_eq!(site.status(&task, &tip(5)).await, 201);
    let delegate = site.add_agent("Delegate", "").await;
    site.run(&format!("client delegate {} {}", site.client.id, delegate.id)).await;
    let slice = site.copy(&work, &budget(10)).await;
    let handed = Held::from(exchange(&delegate, &slice.token, &[]).await);
    assert_eq!(site.status(&handed, &tip(1)).await, 201);
    eventually(async || site.work_page(&work).await.text.contains(REPORTED)).await;

    let ended_task = site.copy(&work, &budget(1)).await;
    site.client.post("/complete", &[("token", &ended_task.token)]).await.ok();
    let completed = site.work(&budget(2)).await;
    site.client.post("/complete", &[("work_id", &completed.work_id)]).await.ok();
    let withdrawn = site.work(&budget(3)).await;
    let below_withdrawn = site.copy(&withdrawn, &budget(1)).await;
    site.withdraw(&withdrawn).await;
    let terminated = site.work(&budget(4)).await;
    site.run(&format!("work end {}", terminated.work_id)).await;
    let expired = site.work(&budget_with(5, site.window(0, 600))).await;
    for (name, held) in [
        ("work", work),
        ("task", task),
        ("handed on", handed),
        ("completed task", ended_task),
        ("completed", completed),
        ("withdrawn", withdrawn),
        ("below withdrawn", below_withdrawn),
        ("terminated", terminated),
        ("expired", expired),
    ] {
        site.keep_work(name, &held);
    }
}

/// Must be written in the period in which it is read.
pub async fn write_rate(site: &Site) {
    let boundary = json!({"quota": 50, "rate": {"value": 5, "period": "hour"}});
    let work = json!({"type": "https://shop.example/types/translation", "boundary": boundary});
    let work = site.work(&work).await;
    assert_eq!(site.status(&work, &keyed_translation()).await, 201);
    site.keep("idempotency key", true);
    site.keep_work("metered", &work);
}

/// Before the first start, which would record the type anew if its row were lost.
pub async fn read_meanings(site: &Site) {
    let file = site.world.folder.path().join("translation.toml");
    let released = fs::read_to_string(&file).unwrap();
    fs::write(&file, released.replace(r#"operator = "total""#, r#"operator = "ceiling""#)).unwrap();
    let config = Config::load(site.world.config()).unwrap();
    let error = App::start(config, site.world.clock.clone()).await.err().expect("it started");
    assert!(format!("{error:#}").contains("cannot change"), "{error:#}");
    fs::write(file, released).unwrap();
}

pub async fn read(site: &Site) {
    let [work, task, handed, metered] =
        ["work", "task", "handed on", "metered"].map(|name| site.kept_work(name));
    site.work_page(&work).await.shows(REPORTED);
    let shown = site.sayso(&format!("work show {} --json", work.work_id)).await.json();
    assert_eq!(shown[0]["instance"], work.instance);
    site.run(&format!("audit verify --id {}", work.instance["evidence_ref"].as_str().unwrap()))
        .await;

    assert_eq!(site.left(&work).await, 64.0);
    let unknown = site.sayso("charge list --json").await.json();
    let is_hers = |it: &&Value| it["request"] == "POST /tips" && it["client_id"] == site.client.id;
    let charge = unknown.as_array().unwrap().iter().filter(is_hers);
    let [charge] = Vec::from_iter(charge)[..] else { panic!("{unknown}") };
    site.run(&format!("charge settle {} release", charge["charge_id"].as_str().unwrap())).await;

    let delegate = site.agent("Delegate");
    let handed = Held::from(delegate.refresh(&handed.refresh, &[]).await);
    assert_eq!(claims(&handed.token)["act"]["sub"], delegate.id);
    exchange(&delegate, &task.token, &[]).await.ok();
    let renewed = Held::from(site.client.refresh(&work.refresh, &[]).await);
    assert_eq!(renewed.instance, work.instance);
    for (held, left) in [(&handed, 9), (&task, 25), (&renewed, 50)] {
        assert_eq!(site.status(held, &tip(left)).await, 201);
        assert_denied(&site.spend(held, &tip(1)).await, "0.00 USD is left");
    }
    if site.has_kept("idempotency key") {
        let repeat = site.spend(&metered, &keyed_translation()).await;
        assert_eq!(repeat.header("idempotent-replayed"), "true");
    }
    assert_eq!(site.status(&metered, &translation(2)).await, 201);
    assert_denied(&site.spend(&metered, &translation(1)).await, "`boundary.rate`");

    for (name, ending) in [
        ("completed task", "completed"),
        ("completed", "completed"),
        ("withdrawn", "withdrawn"),
        ("below withdrawn", "withdrawn"),
        ("terminated", "terminated"),
        ("expired", "expired"),
    ] {
        let ended = site.kept_work(name);
        assert_eq!(site.spend(&ended, &tip(0)).await.json["sayso_ended"], ending, "{name}");
        let refused = site.client.refresh(&ended.refresh, &[]).await;
        assert_eq!(refused.json["sayso_ended"], ending, "{name}");
    }
}
