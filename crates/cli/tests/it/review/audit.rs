//! Evidence records, and `sayso audit`.

use std::fs;

use sayso_protocol::secret;
use serde_json::{Value, json};

use crate::works::shop::*;
use crate::world::{REASON, Scene, claims};

#[tokio::test]
async fn a_record_holds_what_was_shown_what_was_approved_and_who_decided_how() {
    let scene = Scene::start().await;
    scene.alice.open(&scene.world.url("/")).await;
    scene.alice.approve(&scene.ask_with(json!({"scope": "notes.delete"})).await.page).await;
    let record = scene.world.evidence("step.approved").await;
    assert_eq!(record["entry"]["actor"], format!("person:{}", scene.alice.sub));
    assert_eq!(record["shown"]["reason"], REASON);
    assert_eq!(record["shown"]["is_beyond_budget"], false);
    assert_eq!(record["shown"]["permissions"][0]["title"], "Delete notes");
    assert_eq!(record["request"]["scope"], "notes.delete");
    assert_eq!(record["digest"], secret::hash(record["request"].to_string()));
    assert_eq!(record["authentication"]["method"], "password");
    assert_eq!(record["authentication"]["fresh"], true);

    scene.alice.deny(&scene.ask().await.page).await;
    assert_eq!(scene.world.evidence("step.denied").await["authentication"]["fresh"], false);
}

#[tokio::test]
async fn evidence_ref_names_the_record_of_a_work() {
    let shop = Shop::start().await;
    let work = shop.work(&budget(300)).await;
    let entries =
        shop.world.audit(&["--id", work.instance["evidence_ref"].as_str().unwrap()]).await;
    let record = claims(entries[0]["evidence"].as_str().unwrap());
    assert_eq!(record["jti"], work.instance["evidence_ref"]);
    assert_eq!(
        record["request"]["authorization_details"][0]["boundary"],
        work.instance["boundary"]
    );
    assert!(
        record["shown"]["bounds"]["instances"][0]["headline"].to_string().contains("300.00 USD")
    );
}

#[tokio::test]
async fn endings_and_changes_are_listed_with_who_made_them() {
    let shop = Shop::start().await;
    let (own, other) = (shop.work(&budget(300)).await, shop.work(&budget(200)).await);
    shop.withdraw(&own).await;
    shop.add_guardrail(&cap(100), "").await;
    shop.sayso(&format!("client remove {}", shop.client.id)).await;
    shop.sayso("user set alice --email alice@example.com").await;
    let actors = async |options: &[&str]| -> Vec<String> {
        let entries = shop.world.audit(options).await;
        let line = |it: &Value| {
            format!("{} {}", it["event"].as_str().unwrap(), it["actor"].as_str().unwrap())
        };
        entries.iter().map(line).collect()
    };
    assert_eq!(
        actors(&["--id", &own.work_id]).await,
        [format!("work.withdrawn person:{}", shop.person.sub)]
    );
    assert_eq!(actors(&["--id", &other.work_id]).await, ["work.terminated operator"]);
    let changes =
        ["user.added", "client.added", "guardrail.added", "client.removed", "user.changed"];
    assert_eq!(actors(&["--kind", "change"]).await, changes.map(|it| format!("{it} operator")));
    assert_eq!(actors(&["--user", "alice", "--kind", "ending"]).await.len(), 3);
    assert_eq!(actors(&["--client", &shop.client.id, "--kind", "decision"]).await.len(), 3);
    assert!(actors(&["--until", "2020-01-01"]).await.is_empty());
    assert!(actors(&["--since", "2999-01-01T00:00:00Z"]).await.is_empty());
    assert!(shop.sayso("audit list --event work.withdrawn").await.stdout.contains("300.00 USD"));
}

#[tokio::test]
async fn records_verify_after_rotation_and_not_after_a_leak() {
    let scene = Scene::start().await;
    let verify = async || scene.world.sayso(&["audit", "verify"]).await;
    assert!(verify().await.stderr.contains("nothing was verified"));
    scene.approved().await;
    scene.world.sayso(&["key", "rotate"]).await;
    sayso_db::let_others_notice().await;
    scene.world.advance(3 * 3600);
    scene
        .world
        .db()
        .prune(&sayso_server::SCHEMA, scene.world.clock.now(), std::time::Duration::from_hours(24))
        .await
        .unwrap();
    scene.approved().await;
    assert_eq!(verify().await.stdout, "Records verified: 2.\n");

    scene.world.sayso(&["key", "rotate", "--leaked", "--purpose", "evidence"]).await;
    let voided = verify().await;
    assert!(voided.code == Some(1) && voided.stdout.contains("leaked"), "{voided:?}");
}

#[tokio::test]
async fn an_export_verifies_on_its_own_until_it_is_altered() {
    let scene = Scene::start().await;
    scene.alice.deny(&scene.ask().await.page).await;
    let world = &scene.world;
    let exported = world.sayso(&["audit", "export"]).await.stdout;
    fs::write(world.folder.path().join("keys.json"), world.sayso(&["audit", "keys"]).await.stdout)
        .unwrap();
    fs::remove_file(world.folder.path().join("master.key")).unwrap();
    let verify = async |text: String| {
        fs::write(world.folder.path().join("log.jsonl"), text).unwrap();
        world.sayso(&["audit", "verify", "log.jsonl", "--keys", "keys.json"]).await
    };
    assert_eq!(verify(format!("\u{feff}{}", exported.replace('\n', "\r\n"))).await.code, Some(0));
    let altered = verify(exported.replace("step.denied", "step.approved")).await;
    assert!(altered.code == Some(1) && altered.stdout.contains("differs"), "{altered:?}");
    let stripped = verify(exported.replace("\"evidence\"", "\"other\"")).await;
    assert!(stripped.stdout.contains("missing"), "{stripped:?}");
    let relabelled =
        exported.replace("\"evidence\"", "\"other\"").replace("\"decision\"", "\"change\"");
    assert!(verify(relabelled).await.stdout.contains("missing"));
    assert!(verify("\nnonsense".to_owned()).await.stderr.contains("line 2"));
}

#[tokio::test]
async fn a_client_is_found_by_its_name_unless_that_is_unknown_or_shared() {
    let scene = Scene::start().await;
    let world = &scene.world;
    let add = async || world.sayso(&["client", "add", "Tidier", "--owner", "alice"]).await;
    let list = async |name| world.sayso(&["audit", "list", "--client", name]).await;
    add().await;
    let entries = world.audit(&["--client", "Tidier"]).await;
    assert!(entries.len() == 1 && entries[0]["client_id"] != scene.client.id, "{entries:?}");
    assert!(list("Tidy").await.stderr.contains("no client has the id or name `Tidy`"));
    add().await;
    assert!(list("Tidier").await.stderr.contains(entries[0]["client_id"].as_str().unwrap()));
}
