//! Rules on tools, prompts and resources.

use serde_json::json;

use super::Stage;
use super::client::{answer, done, failed, not_done};

const MORE: &str = r#"
[[api.prompt]]
match = "summary"
safe = true

[[api.prompt]]
match = "internal"
hidden = true

[[api.mcp_resource]]
match = "notes://public/*"
safe = true

[[api.mcp_resource]]
match = "notes://public/drafts/*"
hidden = true

[[api.mcp_resource]]
match = "notes://private/*"
ask = { scope = "notes.write", reason = "Read {args.uri}" }

[[api.tool]]
match = "pay"
amount = { price = "{args.usd}", currency = "USD" }
ask = { above = "50 USD", scope = "notes.write", reason = "Pay {amount} to {args.to}" }
hide = ["args.pin"]
only = ["args.usd", "args.to", "args.pin"]
"#;

#[tokio::test]
async fn a_safe_tool_passes_in_each_revision() {
    let stage = Stage::start("", "").await;
    let mut clients = vec![stage.stateless().await];
    for version in ["2025-06-18", "2025-11-25"] {
        clients.push(stage.stateless().await.initialize(version).await);
    }
    for client in clients {
        assert_eq!(done(&client.call("read_note", json!({"id": 7})).await), stage.alice.sub);
        let last = stage.world.upstream.received().pop().unwrap();
        assert_eq!(last.headers["mcp-protocol-version"], client.version);
    }
    assert_eq!(stage.calls("read_note"), vec![json!({"id": 7}); 3]);
}

#[tokio::test]
async fn a_hidden_tool_is_like_one_that_does_not_exist() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let listed = client.list("tools/list", "tools", "name").await;
    assert_eq!(listed, ["sayso_plan", "sayso_plan_done", "read_note", "read_slowly", "add_note"]);
    for name in ["wipe", "WIPE", "wipe ", "missing", "read_missing"] {
        failed(&client.call(name, json!({})).await, -32602, "Unknown tool");
        assert!(stage.calls(name).is_empty());
    }
}

#[tokio::test]
async fn a_tool_with_no_rule_asks_whatever_its_annotations_say() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let (call, page) = client.waiting_call("rename", json!({"to": "<b>Plans</b>"})).await;
    stage.alice.open(&page).await.shows("Use the tool “rename”").shows("“<b>Plans</b>”");
    assert!(stage.calls("rename").is_empty());
    stage.alice.approve(&page).await;
    done(&answer(call).await);
    assert_eq!(stage.calls("rename"), [json!({"to": "<b>Plans</b>"})]);
}

#[tokio::test]
async fn a_tool_asks_only_above_its_threshold() {
    let stage = Stage::start("", MORE).await;
    let client = stage.stateless().await;
    done(&client.call("pay", json!({"usd": 50, "to": "Roma"})).await);
    not_done(&client.call("pay", json!({"usd": -1, "to": "Roma"})).await, "price");
    not_done(&client.call("pay", json!({"to": "Roma"})).await, "`args.usd` is missing");
    not_done(&client.call("pay", json!({"usd": 1, "to": "Roma", "tip": 900})).await, "`tip`");
    let (_call, page) =
        client.waiting_call("pay", json!({"usd": 50.01, "to": "Roma", "pin": "open sesame"})).await;
    let page = stage.alice.open(&page).await;
    assert!(!page.shows("Pay 50.01 USD to “Roma”").html.contains("open sesame"));
    assert_eq!(stage.calls("pay").len(), 1);
}

#[tokio::test]
async fn prompts_are_safe_or_hidden_or_ask() {
    let stage = Stage::start("", MORE).await;
    let client = stage.stateless().await;
    assert_eq!(client.list("prompts/list", "prompts", "name").await, ["summary", "letter"]);
    let get = async |name| client.ask("prompts/get", json!({"name": name})).await;
    assert_eq!(get("summary").await["result"]["messages"], json!([]));
    failed(&get("internal").await, -32602, "Unknown prompt");

    let (call, page) = client.waiting("prompts/get", json!({"name": "letter"})).await;
    stage.alice.open(&page).await.shows("Use the prompt “letter”");
    stage.alice.deny(&page).await;
    failed(&answer(call).await, -31403, "Not done");
    assert!(stage.calls("internal").is_empty() && stage.calls("letter").is_empty());
}

#[tokio::test]
async fn resources_are_an_allowlist_in_any_spelling() {
    let stage = Stage::start("", MORE).await;
    let client = stage.in_session().await;
    let listed = client.list("resources/list", "resources", "uri").await;
    assert_eq!(listed, ["notes://public/menu", "notes://private/diary"]);
    let read = async |uri| client.ask("resources/read", json!({"uri": uri})).await;
    assert_eq!(read("notes://public/menu").await["result"]["contents"][0]["text"], "Soup");

    let before = stage.received().len();
    for uri in [
        "notes://keys",
        "notes://public/drafts/1",
        "notes://public/DRAFTS/1",
        "notes://public/%64rafts/1",
        "notes://public//drafts/1",
        "notes://public/../private/diary",
        "notes://public/%2e%2e/private/diary",
    ] {
        let response = read(uri).await;
        failed(&response, -32002, "Unknown resource");
        assert_eq!(response["error"]["data"], json!({"uri": uri}));
    }
    let private = json!({"uri": "notes://private/diary"});
    failed(&client.ask("resources/subscribe", private.clone()).await, -32002, "Unknown");
    assert_eq!(stage.received().len(), before);

    let (call, page) = client.waiting("resources/read", private).await;
    stage.alice.open(&page).await.shows("Read “notes://private/diary”");
    stage.alice.approve(&page).await;
    assert_eq!(answer(call).await["result"]["contents"][0]["text"], "Soup");
}

#[tokio::test]
async fn only_what_is_safe_is_completed() {
    let stage = Stage::start("", MORE).await;
    let client = stage.in_session().await;
    let prompt = |name| json!({"type": "ref/prompt", "name": name});
    let template = json!({"type": "ref/resource", "uri": "notes://public/{name}"});
    for (reference, passes) in [(prompt("summary"), 1), (prompt("letter"), 0), (template, 0)] {
        let before = stage.received().len();
        let response = client.ask("completion/complete", json!({"ref": reference})).await;
        assert!(response["result"].is_object(), "{response}");
        assert_eq!(stage.received().len() - before, passes, "{reference}");
    }
}
