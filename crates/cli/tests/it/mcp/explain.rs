//! `sayso explain` at an MCP server.

use serde_json::json;

use super::Stage;

const BUY: &str = r#"
[[api.tool]]
match = "buy"
lookup.item = { tool = "price", arguments.item = "{args.item}" }
ask = { scope = "notes.write", reason = "Buy {item.name}", beyond_budget = true }
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "{item.usd}", currency = "USD" }
bounded.facts = { domain = "ecommerce" }
"#;

#[tokio::test]
async fn a_tool_call_is_explained_and_only_its_lookups_reach_the_server() {
    let stage = Stage::start("", BUY).await;
    let work = json!({
        "type": "transaction_authority", "domain": "ecommerce",
        "boundary": {"total_amount_limit": {"value": 10, "currency": "USD"}},
    });
    std::fs::write(stage.world.folder.path().join("work.json"), work.to_string()).unwrap();
    for (call, expected) in [
        ("read_note /mcp", json!(["read_*", "forward", null])),
        ("wipe /mcp", json!(["wipe", "refuse", null])),
        ("rename /mcp", json!([null, "ask", "Use the tool “rename”"])),
        (r#"add_note /mcp -d {"title":"Tea"}"#, json!(["add_note", "ask", "Add the note “Tea”"])),
        (r#"buy /mcp -d {"item":1}"#, json!(["buy", "forward", null])),
        (r#"buy /mcp -d {"item":1} --work work.json"#, json!(["buy", "ask", "Buy “Mouse”"])),
    ] {
        let args = Vec::from_iter(["explain", "--json"].into_iter().chain(call.split(' ')));
        let found = stage.world.sayso(&args).await.json();
        assert_eq!(
            json!([found["route"], found["decision"], found["reason"]]),
            expected,
            "{found}"
        );
    }
    let calls = stage.received().into_iter().filter(|it| it["method"] == "tools/call");
    assert_eq!(Vec::from_iter(calls.map(|it| it["params"]["name"].clone())), ["price", "price"]);
}
