//! The commands agree with each other, and with the manual, on what things are called.

use serde_json::{Value, json};

use super::{Folder, assert_fails, printed};
use crate::gateway::visit::call;
use crate::works::shop::{Shop, budget, cap};
use crate::works::upstream::order;
use crate::world::eventually;

const COMMANDS: &str = include_str!("../../../../../docs/reference/commands.md");
const AUDIT: &str = include_str!("../../../../../docs/guides/audit.md");

/// Each member is in the first column of a table in that section, and times have milliseconds.
#[track_caller]
fn assert_as_documented(object: &Value, page: &str, heading: &str) {
    let section = page.split("\n## ").find(|it| it.starts_with(heading)).unwrap();
    let cells = String::from_iter(section.lines().filter_map(|line| line.split('|').nth(1)));
    for (name, value) in object.as_object().unwrap() {
        assert!(cells.contains(&format!("`{name}`")), "no `{name}` under {heading}");
        if let Some(time) = value.as_str().filter(|it| it.parse::<jiff::Timestamp>().is_ok()) {
            assert_eq!(time.len(), "2027-01-31T09:00:00.000Z".len(), "{name}: {time}");
        }
    }
}

#[tokio::test]
async fn each_listing_has_the_members_that_the_manual_names() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    let failing = call("POST /tips").json(json!({"amount": 10, "status": 500}));
    assert_eq!(shop.status(&work, &failing).await, 500);
    shop.add_guardrail(&cap(100), "").await.json();
    printed(shop.sayso("key rotate").await);
    for thing in ["user", "client", "work", "guardrail", "charge", "key"] {
        let listed = shop.sayso(&format!("{thing} list --json")).await.json();
        let id = if thing == "user" { "sub".to_owned() } else { format!("{thing}_id") };
        assert!(listed[0][id].is_string(), "{listed}");
        listed.as_array().unwrap().iter().for_each(|it| assert_as_documented(it, COMMANDS, thing));
    }

    let listed = shop.sayso("audit list --event work.approved --json").await.json();
    assert_as_documented(&listed[0], AUDIT, "Entries");
    assert_eq!(listed[0]["entry_id"], work.instance["evidence_ref"]);
    assert_eq!(listed[0]["person"], shop.person.sub);
    let mut exported = shop.sayso("audit export --event work.approved").await.json();
    exported.as_object_mut().unwrap().remove("evidence").unwrap();
    assert_eq!(exported, listed[0]);

    let client = &shop.sayso("client list --json").await.json()[0];
    assert!(client["direct_scopes"].as_array().unwrap().contains(&json!("ai-agent-minimal")));
    assert_eq!(client["require_dpop"], false);

    let invited = shop.sayso("user add bob --json").await.json();
    let people = shop.sayso("user list --json").await.json();
    let bob = people.as_array().unwrap().iter().find(|it| it["sub"] == invited["sub"]).unwrap();
    assert!(bob["invited_until"].is_string() && bob["invited_until"] == invited["invited_until"]);
}

#[tokio::test]
async fn a_works_spending_has_the_shape_of_its_limit() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(100)).await;
    assert_eq!(shop.status(&shop.copy(&work, &budget(30)).await, &order("mouse")).await, 201);
    let show = async || shop.sayso(&format!("work show {} --json", work.work_id)).await.json();
    let usd = |value| json!({"value": value, "currency": "USD"});
    let total = json!({"field": "total_amount_limit", "spent": usd(25), "limit": usd(100), "left": usd(75)});
    eventually(async || show().await[0]["spending"] == json!([total])).await;
    let shown = &show().await[0];
    assert_eq!(shown["tasks"][0]["parent_id"], work.work_id);
    assert_as_documented(shown, COMMANDS, "work");
    assert_as_documented(&shown["tasks"][0], COMMANDS, "work");
}

#[test]
fn the_configuration_is_named_before_the_command_after_it_or_by_a_variable() {
    let folder = Folder::new();
    printed(folder.sayso("init auth --issuer http://127.0.0.1:8400"));
    let with_variable = |value, line: &str| {
        folder.command(line).env("SAYSO_CONFIG", value).output().unwrap().status.success()
    };
    for command in ["check", "user list"] {
        assert_fails(&folder.sayso(command), "cannot be read");
        assert!(with_variable("auth/sayso.toml", command));
        assert!(with_variable("other.toml", &format!("--config auth/sayso.toml {command}")));
        assert!(with_variable("other.toml", &format!("{command} --config auth/sayso.toml")));
    }
}

#[test]
fn an_import_is_served_beside_the_issuer() {
    let folder = Folder::new();
    folder.write("api.yaml", include_str!("openapi/library.yaml"));
    printed(folder.sayso("init . --issuer http://127.0.0.1:9100"));
    let imported = printed(folder.sayso("import openapi api.yaml"));
    assert!(imported.contains(r#"resource = "http://127.0.0.1:9101""#), "{imported}");
    assert!(printed(folder.sayso("import mcp --help")).contains("-- <COMMAND>"));
}

#[test]
fn a_mistyped_event_is_refused_and_the_real_ones_are_named() {
    let refused = Folder::new().sayso("audit list --event work.aproved");
    assert!(refused.code == Some(2) && refused.stderr.contains("work.approved"), "{refused:?}");
}
