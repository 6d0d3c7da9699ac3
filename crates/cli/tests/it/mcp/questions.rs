//! What a client answers when the server asks it something in the middle of a call.

use serde_json::{Value, json};

use super::Stage;
use super::budgets::{buying, with_work};
use super::client::{Mcp, answer, done, failed, not_done};
use super::continuations::begin;
use crate::world::{Events, Reply, eventually};

const ASK: &str =
    r#"ask = { above = "50 USD", scope = "notes.write", reason = "Buy {item.name}" }"#;

fn accepting(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

fn with_input(mut params: Value, given: Value) -> Value {
    params["inputResponses"] = json!({"more": given});
    params
}

/// Begins a purchase about which the server asks the client, in its session.
async fn asked(client: &Mcp) -> Events {
    let arguments = json!({"item": 7, "count": 1, "asks": true});
    let params = json!({"name": "buy", "arguments": arguments, "_meta": {"progressToken": 1}});
    let mut events = Events::open(client.request("tools/call", params, &[])).await;
    assert_eq!(events.event().await.unwrap().1["method"], "elicitation/create");
    events
}

async fn reply(client: &Mcp, result: Value) -> u16 {
    Reply::to(client.post(&json!({"jsonrpc": "2.0", "id": 0, "result": result}), &[])).await.status
}

/// The client's answers that reached the server.
async fn heard(stage: &Stage, count: usize) -> Vec<Value> {
    let answers = || Vec::from_iter(stage.received().into_iter().filter(|it| it["id"] == 0));
    eventually(async || answers().len() >= count).await;
    answers()
}

#[tokio::test]
async fn input_that_a_rule_does_not_list_is_refused_by_name_and_the_call_can_still_go_on() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await;
    let rest = begin(&client).await;
    for (given, name) in [
        (accepting(json!({"quantity": 400, "wrap": true})), "`client_input.more.quantity`"),
        (json!({"action": "accept"}), "`client_input.more`"),
        (
            json!({"role": "assistant", "content": {"text": "400"}}),
            "`client_input.more.content.text`",
        ),
    ] {
        not_done(&client.ask("tools/call", with_input(rest.clone(), given)).await, name);
    }
    assert_eq!(stage.calls("buy").len(), 1);
    done(&client.ask("tools/call", with_input(rest, accepting(json!({"wrap": true})))).await);
    let declined = with_input(begin(&client).await, json!({"action": "decline"}));
    done(&client.ask("tools/call", declined).await);
}

#[tokio::test]
async fn a_rule_that_can_ask_shows_the_person_the_input_and_charges_once() {
    let stage = Stage::start("", &buying(ASK)).await;
    let client = with_work(&stage).await;
    let (_, rest) = (begin(&client).await, begin(&client).await);
    let rest = with_input(rest, accepting(json!({"quantity": 400})));
    let mut forged = rest.clone();
    forged["requestState"] = "another".into();
    failed(&client.ask("tools/call", forged).await, -32602, "not for this call");

    let (call, page) = client.waiting("tools/call", rest).await;
    let shown = stage.alice.open(&page).await;
    shown.shows("Not counted in the amount").shows("client_input.more.quantity 400");
    assert_eq!(stage.calls("buy").len(), 2);
    stage.alice.approve(&page).await;
    done(&answer(call).await);
    not_done(&client.call("buy", json!({"item": 7, "count": 1})).await, "10.00 USD is left");
}

#[tokio::test]
async fn input_after_an_approved_call_needs_an_approval_of_its_own() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let mut params = json!({"name": "add_note", "arguments": {"title": "Milk", "confirm": true}});
    let (call, page) = client.waiting("tools/call", params.clone()).await;
    stage.alice.approve(&page).await;
    params["requestState"] = answer(call).await["result"]["requestState"].clone();
    let rest = with_input(params, accepting(json!({"share": "everyone"})));
    let (call, page) = client.waiting("tools/call", rest).await;
    stage.alice.deny(&page).await.shows("“everyone”");
    not_done(&answer(call).await, "denied");
    assert_eq!(stage.calls("add_note").len(), 1);
}

#[tokio::test]
async fn any_input_passes_where_the_rule_allows_unlisted_fields() {
    let stage = Stage::start("", &buying("allow_unlisted_fields = true")).await;
    let client = with_work(&stage).await;
    let rest = with_input(begin(&client).await, accepting(json!({"quantity": 400})));
    done(&client.ask("tools/call", rest).await);
}

#[tokio::test]
async fn in_a_session_the_server_gets_an_error_in_place_of_unlisted_input() {
    let stage = Stage::start("", &buying("")).await;
    let client = with_work(&stage).await.initialize("2025-11-25").await;
    let _call = asked(&client).await;
    assert_eq!(reply(&client, accepting(json!({"quantity": 400}))).await, 202);
    failed(&heard(&stage, 1).await[0], -31403, "`client_input.answer.quantity`");
    assert_eq!(reply(&client, accepting(json!({"wrap": true}))).await, 202);
    assert_eq!(heard(&stage, 2).await[1]["result"], accepting(json!({"wrap": true})));

    let _another = asked(&client).await;
    assert_eq!(reply(&client, accepting(json!({"wrap": true}))).await, 409);
    failed(&heard(&stage, 3).await[2], -31403, "one call at a time");
}

#[tokio::test]
async fn in_a_session_an_answer_waits_for_the_person() {
    let stage = Stage::start("", &buying(ASK)).await;
    let client = with_work(&stage).await.initialize("2025-11-25").await;
    let mut call = asked(&client).await;
    assert_eq!(reply(&client, accepting(json!({"quantity": 400}))).await, 202);
    let (_, notice) = call.event().await.unwrap();
    let (_, page) = notice["params"]["message"].as_str().unwrap().split_once(" at ").unwrap();
    assert!(heard(&stage, 0).await.is_empty());
    stage.alice.approve(page).await.shows("client_input.answer.quantity 400");
    assert_eq!(heard(&stage, 1).await[0]["result"]["content"]["quantity"], 400);
}
