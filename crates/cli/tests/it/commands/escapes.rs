//! Characters that could hide or reorder text reach no output raw, and none is lost.

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Folder, printed};
use crate::works::shop::{Shop, assert_invalid, budget_with};
use crate::world::World;

const HIDDEN: [char; 6] = ['\u{3164}', '\u{202e}', '\u{9b}', '\u{7f}', '\u{2028}', '\u{e0041}'];

fn tricky() -> String {
    format!("a{}é\\\"", String::from_iter(HIDDEN))
}

#[track_caller]
fn assert_escaped(output: &str) {
    assert!(!output.contains(HIDDEN), "{output:?}");
}

#[tokio::test]
async fn listings_escape_what_an_agent_chose() {
    let shop = Shop::start().await;
    let refused = shop.request(&budget_with(100, json!({"identifier": tricky()}))).await;
    assert_invalid(&refused, "control, direction or invisible characters");
    // This counts as a letter, and so is taken.
    let name = "order\u{3164}";
    let work = shop.work(&budget_with(100, json!({"identifier": name}))).await;
    let shown = printed(shop.sayso(&format!("work show {} --json", work.work_id)).await);
    assert_escaped(&shown);
    assert!(serde_json::from_str::<Value>(&shown).unwrap().to_string().contains(name), "{shown}");
    let show = format!("work show {}", work.work_id);
    for line in [&show, "work list", "work list --json", "audit list --json", "audit export"] {
        assert_escaped(&printed(shop.sayso(line).await));
    }
}

#[tokio::test]
async fn errors_and_logs_escape_what_they_quote() {
    let mut world = World::start().await;
    let refused = world.sayso(&["work", "show", "a\u{202e}b\u{1b}"]).await;
    assert!(refused.stderr.contains("a⟦U+202E⟧b⟦U+001B⟧"), "{refused:?}");
    let api = "[[api]]\nresource = 'GATEWAY'\nname = \"a\\u202Eb\"\nupstream = 'http://127.0.0.1:1'\n[server]";
    world.edit("[server]", &api.replace("GATEWAY", &world.gateway));
    for (format, escaped) in [("text", "a⟦U+202E⟧b"), ("json", r"a\u202eb")] {
        let log = world.serve_from_binary_with(&[("SAYSO_LOG_FORMAT", format)]).await.log();
        assert_escaped(&log);
        assert!(log.contains(escaped), "{log}");
    }
}

#[test]
fn an_imported_document_brings_no_hidden_character() {
    let (folder, path) = (Folder::new(), "/a\u{202e}\u{e0041}b");
    let document = json!({
        "openapi": "3.1.0",
        "servers": [{"url": "https://a.example"}],
        "paths": {path: {"post": {}}, "/b": {"post": {"summary": tricky()}}},
    });
    folder.write("api.json", document.to_string());
    let imported = printed(folder.sayso("import openapi api.json"));
    assert_escaped(&imported);
    let table: toml::Table = imported.parse().unwrap();
    assert_eq!(table["api"][0]["route"].as_array().unwrap().len(), 1);
    assert!(imported.contains("cannot be matched"), "{imported}");
}

#[tokio::test]
async fn an_imported_rule_keeps_its_tools_name_with_escapes() {
    let answer = async |Json(message): Json<Value>| {
        let tools = json!([{"name": tricky(), "description": tricky()}]);
        Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": tools}}))
    };
    let world = World::setup().upstream(Router::new().route("/", post(answer))).start().await;
    let args = ["import", "mcp", &world.upstream.url, "--name", "a\u{202e}b"];
    let imported = printed(world.sayso(&args).await);
    assert_escaped(&imported);
    let table: toml::Table = imported.parse().unwrap();
    assert_eq!(table["api"][0]["name"].as_str().unwrap(), "a\u{202e}b");
    assert_eq!(table["api"][0]["tool"][0]["match"].as_str().unwrap(), tricky());
}
