//! What can change while a call waits for more input.

use serde_json::{Value, json};

use super::Stage;
use super::budgets::{OFFER, buying, with_work};
use super::client::{Mcp, done, failed};
use crate::world::eventually;

const CHANGED: &str = "has changed";

/// Begins to buy a mouse, and gives the `params` that continue the call.
pub async fn begin(client: &Mcp) -> Value {
    let mut params = json!({"name": "buy", "arguments": {"item": 7, "count": 1, "confirm": true}});
    let first = client.ask("tools/call", params.clone()).await;
    assert_eq!(first["result"]["resultType"], "input_required", "{first}");
    params["requestState"] = first["result"]["requestState"].clone();
    params["inputResponses"] = json!({});
    params
}

#[tokio::test]
async fn a_call_does_not_go_on_at_another_price() {
    let threshold = r#"
[[api.tool]]
match = "buy"
lookup.item = { tool = "price", arguments.item = "{args.item}" }
only = ["args.count", "args.confirm", "args.item"]
amount = { price = "{item.usd}", currency = "USD" }
ask = { above = "50 USD", scope = "notes.write", reason = "Pay {amount}" }
"#;
    for rule in [&buying(""), threshold] {
        let stage = Stage::start("", rule).await;
        let client = with_work(&stage).await;
        let rest = begin(&client).await;
        done(&client.call("read_note", json!({"is_dearer": true})).await);
        failed(&client.ask("tools/call", rest).await, -32602, CHANGED);
        assert_eq!(stage.calls("buy").len(), 1);
    }
}

#[tokio::test]
async fn a_call_does_not_go_on_once_its_budget_has_ended() {
    let stage = Stage::start(OFFER, &buying("")).await;
    let client = stage.stateless().await;
    let (kept, stopped) = (begin(&client).await, begin(&client).await);
    done(&client.ask("tools/call", kept).await);

    let works = stage.world.sayso(&["work", "list", "--json"]).await.stdout;
    let works: Value = serde_json::from_str(&works).unwrap();
    stage.world.sayso(&["work", "end", works[0]["work_id"].as_str().unwrap()]).await;
    let another = async || client.call("buy", json!({"item": 7, "count": 1})).await.to_string();
    eventually(async || another().await.contains("your budget was terminated")).await;
    failed(&client.ask("tools/call", stopped).await, -32602, CHANGED);
    assert_eq!(stage.calls("buy").len(), 3);
}

#[tokio::test]
async fn a_call_does_not_go_on_once_its_charge_is_released() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await;
    let rest = begin(&client).await;
    let (db, released) = (stage.world.db(), sayso_guard::Outcome::Refused);
    let charge = sayso_gateway::list_charges(db, &Default::default()).await.unwrap().remove(0);
    assert!(
        sayso_gateway::settle(db, &charge.id, (released, &Default::default()), db.clock().now())
            .await
            .unwrap()
            .is_some()
    );
    failed(&client.ask("tools/call", rest).await, -32602, CHANGED);
    assert_eq!(stage.calls("buy").len(), 1);
}

#[tokio::test]
async fn further_rounds_do_not_keep_a_call_open_beyond_an_hour() {
    let stage = Stage::start("", "").await;
    let mut client = stage.stateless().await;
    let mut tokens = client.oauth.connect(&stage.alice, &[]).await;
    let mut params = json!({"name": "read_note", "arguments": {"confirm": true}});
    for _ in 0..7 {
        let round = client.ask("tools/call", params.clone()).await;
        assert_eq!(round["result"]["resultType"], "input_required", "{round}");
        params["requestState"] = round["result"]["requestState"].clone();
        stage.world.advance(9 * 60);
        tokens = client.oauth.refresh(tokens.text("refresh_token"), &[]).await.ok();
        client.token = tokens.text("access_token").to_owned();
    }
    failed(&client.ask("tools/call", params).await, -32602, "has expired");
}
