//! Bounded tools.

use serde_json::{Value, json};

use super::Stage;
use super::client::{Mcp, answer, done, failed, not_done};
use crate::world::{Events, eventually};

pub const OFFER: &str = r#"
default_work.type = "transaction_authority"
default_work.domain = "ecommerce"
default_work.boundary.total_amount_limit = { value = 60, currency = "USD" }
"#;

pub fn buying(keys: &str) -> String {
    format!(
        r#"
[[api.tool]]
match = "buy"
lookup.item = {{ tool = "price", arguments = {{ item = "{{args.item}}", fresh = true }} }}
only = ["args.usd", "args.fail", "args.confirm", "args.error", "args.status", "args.hang", "args.how", "args.asks", "client_input.*.wrap"]
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.facts.operation = "ecommerce.purchase"
bounded.amount = {{ price = "{{item.usd}}", quantity = "{{args.count}}", currency = "USD" }}
{keys}
"#
    )
}

/// A client whose token holds a work of 60 USD.
pub async fn with_work(stage: &Stage) -> Mcp {
    let work = json!([{
        "type": "transaction_authority",
        "domain": "ecommerce",
        "actions": ["purchase"],
        "boundary": {"total_amount_limit": {"value": 60, "currency": "USD"}},
    }]);
    Mcp::log_in(&stage.world, &stage.alice, &[("authorization_details", &work.to_string())]).await
}

fn mice(count: u32) -> Value {
    json!({"item": 7, "count": count})
}

pub async fn unknown_charges(stage: &Stage) -> i64 {
    sayso_gateway::count_unknown(stage.world.db()).await.unwrap()
}

#[tokio::test]
async fn a_tool_is_charged_the_price_that_the_server_gives() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await;
    done(&client.call("buy", json!({"item": 7, "count": 2, "usd": "0.01"})).await);
    assert_eq!(stage.calls("price"), [json!({"item": 7, "fresh": true})]);

    let over = client.call("buy", mice(1)).await;
    not_done(&over, "10.00 USD is left");
    let denial = &over["result"]["_meta"]["io.modelcontextprotocol/authorization"];
    assert_eq!(denial["remediationHints"][0]["type"], "authorization_remediation", "{over}");
    not_done(&client.call("buy", json!({"item": 0, "count": 1})).await, "does not know");
    not_done(&stage.stateless().await.call("buy", mice(1)).await, "needs an approved work");
    assert_eq!(stage.calls("buy").len(), 1);
}

#[tokio::test]
async fn a_stock_client_spends_is_stopped_stays_logged_in_and_goes_on_after_renewal() {
    let stage = Stage::start(OFFER, &buying("")).await;
    let client = stage.in_session().await;
    done(&client.call("buy", mice(2)).await);
    let stopped = client.call("buy", mice(1)).await;
    not_done(&stopped, "10.00 USD is left");
    done(&client.call("read_note", json!({})).await);

    let advice = stopped["result"]["content"][0]["text"].as_str().unwrap();
    let page = stage.alice.open(advice.rsplit_once("renew your budget at ").unwrap().1).await;
    stage.alice.submit(page.form_with("terms").unwrap(), &[("budget", "give")]).await;
    eventually(async || client.call("buy", mice(1)).await["result"]["isError"] != true).await;
    assert_eq!(stage.calls("buy"), [mice(2), mice(1)]);
    not_done(&client.call("buy", mice(2)).await, "35.00 USD is left");
}

#[tokio::test]
async fn a_stock_client_is_told_that_the_person_withdrew_its_budget() {
    let stage = Stage::start(OFFER, &buying("")).await;
    let client = stage.in_session().await;
    let home = stage.alice.open(&stage.world.url("/")).await;
    stage.alice.submit(home.form_with("decision").unwrap(), &[("decision", "withdraw")]).await;
    let stopped = client.call("buy", mice(1)).await;
    not_done(&stopped, "the person withdrew your budget");
    assert!(!stopped.to_string().contains("/budget?"), "{stopped}");
    done(&client.call("read_note", json!({})).await);
}

#[tokio::test]
async fn a_tools_error_stays_charged_unless_the_rule_calls_it_a_refusal() {
    for (keys, unknown) in [("", 1), ("error_is_refusal = true", 0)] {
        let stage = Stage::start("", &buying(keys)).await;
        let client = with_work(&stage).await;
        not_done(&client.call("buy", json!({"item": 7, "count": 2, "fail": true})).await, "Sold");
        assert_eq!(unknown_charges(&stage).await, unknown);
        assert_eq!(client.call("buy", mice(2)).await["result"]["isError"], unknown == 1);
    }
}

#[tokio::test]
async fn a_call_that_needs_more_input_is_charged_once_and_settled_by_its_last_answer() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await;
    let mut params = json!({"name": "buy", "arguments": {"item": 7, "count": 1, "confirm": true}});
    let first = client.ask("tools/call", params.clone()).await;
    assert_eq!(unknown_charges(&stage).await, 1);
    params["requestState"] = first["result"]["requestState"].clone();
    params["inputResponses"] = json!({});
    done(&client.ask("tools/call", params).await);
    assert_eq!(unknown_charges(&stage).await, 0);
    not_done(&client.call("buy", mice(2)).await, "35.00 USD is left");
}

#[tokio::test]
async fn a_large_call_inside_a_work_asks_and_is_charged_to_it() {
    let ask = r#"ask = { above = "30 USD", scope = "notes.write", reason = "Buy {item.name}" }"#;
    let stage = Stage::start("", &buying(ask)).await;
    let client = with_work(&stage).await;
    let (call, page) = client.waiting_call("buy", mice(2)).await;
    stage.alice.open(&page).await.shows("Buy “Mouse”").shows("50.00 USD");
    stage.alice.approve(&page).await;
    done(&answer(call).await);
    not_done(&client.call("buy", mice(1)).await, "10.00 USD is left");
}

#[tokio::test]
async fn beyond_the_budget_a_rule_can_ask_for_that_one_call() {
    let ask = r#"ask = { beyond_budget = true, scope = "notes.write", reason = "Pay {amount}" }"#;
    let stage = Stage::start("", &buying(ask)).await;
    let client = with_work(&stage).await;
    done(&client.call("buy", mice(2)).await);
    let (call, page) = client.waiting_call("buy", mice(3)).await;
    stage.alice.open(&page).await.shows("Pay 75.00 USD");
    stage.alice.approve(&page).await;
    done(&answer(call).await);
    assert_ne!(client.waiting_call("buy", mice(3)).await.1, page);
    assert_eq!(stage.calls("buy"), [mice(2), mice(3)]);
}

#[tokio::test]
async fn an_error_that_a_tool_could_raise_halfway_releases_nothing_whatever_its_status() {
    let stage = Stage::start("", &buying("")).await;
    let stateless = with_work(&stage).await;
    let in_session = with_work(&stage).await.initialize("2025-11-25").await;
    for (client, code, unknown) in [
        (&stateless, -32020, 0),
        (&stateless, -32021, 1),
        (&stateless, -32602, 2),
        (&in_session, -32020, 3),
        (&in_session, -32700, 4),
    ] {
        let arguments = json!({"item": 7, "count": 1, "error": code, "status": 400});
        let params = json!({"name": "buy", "arguments": arguments});
        failed(&client.send("tools/call", params).await.json, code, "Failed halfway");
        assert_eq!(unknown_charges(&stage).await, unknown, "{code}");
    }
    for (status, unknown) in [(401, 5), (403, 6), (404, 7)] {
        let arguments = json!({"item": 7, "count": 1, "error": -32603, "status": status});
        let client = with_work(&stage).await.initialize("2025-11-25").await;
        client.send("tools/call", json!({"name": "buy", "arguments": arguments})).await;
        assert_eq!(unknown_charges(&stage).await, unknown, "{status}");
    }
}

#[tokio::test]
async fn a_status_with_no_message_releases_a_charge_only_if_the_rule_lists_it() {
    for (keys, status, unknown) in
        [("", 429, 0), ("", 406, 1), ("released_on = [406]", 406, 0), ("released_on = []", 403, 1)]
    {
        let stage = Stage::start("", &buying(keys)).await;
        let params = json!({"name": "buy", "arguments": {"item": 7, "count": 1, "status": status}});
        with_work(&stage).await.send("tools/call", params).await;
        assert_eq!(
            (stage.calls("buy").len(), unknown_charges(&stage).await),
            (1, unknown),
            "{status}"
        );
    }
}

#[tokio::test]
async fn the_charge_of_a_call_that_is_still_running_is_not_for_the_operator_to_settle() {
    let stage = Stage::start("timeout = 100", &buying("")).await;
    let client = with_work(&stage).await;
    let params = json!({"name": "buy", "arguments": {"item": 7, "count": 1, "hang": true}});
    let _running = Events::open(client.request("tools/call", params, &[])).await;
    stage.world.advance(200);
    assert_eq!(unknown_charges(&stage).await, 0);
    stage.world.advance(3600);
    assert_eq!(unknown_charges(&stage).await, 1);
}

#[tokio::test]
async fn a_session_that_a_lookup_finds_gone_is_not_found() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await.initialize("2025-11-25").await;
    done(&client.call("read_note", json!({"has_forgotten_sessions": true})).await);
    let reply = client.send("tools/call", json!({"name": "buy", "arguments": mice(1)})).await;
    assert_eq!(reply.status, 404);
    failed(&reply.json, -32600, "send `initialize` again");
}
