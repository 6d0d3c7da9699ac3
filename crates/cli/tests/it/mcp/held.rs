//! Calls that wait for a person.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Stage;
use super::client::{Mcp, answer, done, failed, link, not_done};
use crate::gateway::visit::challenge_in;
use crate::world::{Reply, claims};

const SHORT: &str = "hold = 1";
const DENIAL: &str = "io.modelcontextprotocol/authorization";

fn note(title: &str) -> Value {
    json!({"title": title, "body": "Milk"})
}

async fn prompts(stage: &Stage) -> i64 {
    let pending = "SELECT COUNT(*) FROM approvals WHERE state = 'pending'";
    stage.world.db().read().one(pending, &[]).await.unwrap()
}

#[tokio::test]
async fn a_call_waits_with_progress_that_only_rises_and_runs_after_approval() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let arguments = json!({"title": "Shopping", "slow": true});
    let (mut call, page) = client.waiting_call("add_note", arguments.clone()).await;
    stage.alice.open(&page).await.shows("Add the note “Shopping”");
    assert!(stage.calls("add_note").is_empty());
    stage.alice.approve(&page).await;

    let mut progress = vec![0.0];
    let last = loop {
        let (_, message) = call.event().await.unwrap();
        let Some(count) = message["params"]["progress"].as_f64() else { break message };
        assert_eq!(message["params"]["progressToken"], "mine");
        progress.push(count);
    };
    assert!(progress.len() > 1 && progress.is_sorted_by(|a, b| a < b), "{progress:?}");
    assert_eq!(done(&last), "Slowly");
    assert_eq!(stage.calls("add_note"), [arguments]);
}

#[tokio::test]
async fn a_denial_is_a_result_and_its_retry_asks_nobody() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let (call, page) = client.waiting_call("add_note", note("Shopping")).await;
    stage.alice.deny(&page).await;
    let denied = answer(call).await;
    not_done(&denied, "Do not try it again");
    assert_eq!(denied["result"]["resultType"], "complete");
    assert_eq!(denied["result"]["_meta"][DENIAL]["remediation"], "unavailable");
    not_done(&client.call("add_note", note("Shopping")).await, "Do not try it again");
    assert_eq!((prompts(&stage).await, stage.calls("add_note").len()), (0, 0));
}

#[tokio::test]
async fn a_call_that_outlasts_the_hold_gives_the_link_and_its_retry_runs_once() {
    let stage = Stage::start(SHORT, "").await;
    let client = stage.in_session().await;
    let page = link(&client.call("add_note", note("Shopping")).await);
    stage.alice.approve(&page).await;
    assert!(stage.calls("add_note").is_empty());

    assert_ne!(link(&client.call("add_note", note("Secrets")).await), page);
    // Another session, id and spelling make no other call.
    let client = client.initialize("2025-06-18").await;
    let retry = r#"{"jsonrpc": "2.0", "id": "again", "method": "tools/call", "params":
        {"arguments": { "title": "Sh\u006fpping", "body": "Milk" }, "name": "add_note"}}"#;
    let retried = Reply::to(client.post(&retry, &[])).await.ok().json;
    done(&retried);
    assert_eq!(retried["id"], "again");

    assert_ne!(link(&client.call("add_note", note("Shopping")).await), page);
    assert_eq!(stage.calls("add_note"), [note("Shopping")]);
}

#[tokio::test]
async fn a_token_that_expires_during_the_wait_leaves_the_approval_to_a_retry() {
    let stage = Stage::start("", "").await;
    let mut client = stage.stateless().await;
    let left = claims(&client.token)["exp"].as_i64().unwrap() - stage.world.now();
    stage.world.advance(u64::try_from(left).unwrap() - 60);
    let (call, page) = client.waiting_call("add_note", note("Shopping")).await;
    stage.world.advance(61);
    stage.alice.approve(&page).await;
    not_done(&answer(call).await, "has expired. Make exactly the same call again");

    client = Mcp::through(client.oauth, &stage.alice, &[]).await;
    done(&client.call("add_note", note("Shopping")).await);
    assert_eq!(stage.calls("add_note").len(), 1);
}

#[tokio::test]
async fn ten_retries_cause_one_prompt_and_one_call() {
    let stage = Stage::start(SHORT, "").await;
    let client = stage.stateless().await;
    let ten = async || join_all((0..10).map(|_| client.call("add_note", note("Shopping")))).await;
    let pages: HashSet<String> = ten().await.iter().map(link).collect();
    assert_eq!((pages.len(), prompts(&stage).await), (1, 1));

    stage.alice.approve(pages.iter().next().unwrap()).await;
    let ran = ten().await.into_iter().filter(|it| it["result"]["isError"] != true).count();
    assert_eq!((ran, stage.calls("add_note").len()), (1, 1));
}

#[tokio::test]
async fn an_approval_is_for_one_person_and_one_client() {
    let stage = Stage::start(SHORT, "").await;
    let (own, other_client) = (stage.stateless().await, stage.stateless().await);
    let same_client = stage.world.existing_client(&own.oauth.id, None);
    let bobs = Mcp::through(same_client, &stage.world.person("bob").await, &[]).await;
    let page = link(&own.call("add_note", note("Shopping")).await);
    stage.alice.approve(&page).await;
    for other in [other_client, bobs] {
        assert_ne!(link(&other.call("add_note", note("Shopping")).await), page);
    }
    done(&own.call("add_note", note("Shopping")).await);
}

#[tokio::test]
async fn a_cancelled_call_does_not_run_and_leaves_the_approval_to_its_retry() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let params = json!({"name": "add_note", "arguments": note("A"), "_meta": {"progressToken": 1}});
    let call = json!({"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": params});
    let mut events = crate::world::Events::open(client.post(&call, &[])).await;
    let (_, notice) = events.event().await.unwrap();
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}});
    assert_eq!(Reply::to(client.post(&cancel, &[])).await.status, 202);
    failed(&answer(events).await, -32603, "cancelled");

    let page = notice["params"]["message"].as_str().unwrap().rsplit(' ').next().unwrap();
    stage.alice.approve(page).await;
    assert!(stage.calls("add_note").is_empty());
    done(&client.call("add_note", note("A")).await);
}

#[tokio::test]
async fn a_continuation_is_tied_once_to_its_call() {
    let stage = Stage::start("", "").await;
    let (client, other) = (stage.stateless().await, stage.stateless().await);
    let arguments = json!({"title": "Shopping", "confirm": true});
    let (call, page) = client.waiting_call("add_note", arguments.clone()).await;
    stage.alice.approve(&page).await;
    let state = answer(call).await["result"]["requestState"].clone();
    let resume = async |client: &Mcp, arguments: &Value, state: &Value| {
        let mut params = json!({"name": "add_note", "arguments": arguments, "inputResponses": {}});
        params["requestState"] = state.clone();
        client.ask("tools/call", params).await
    };
    let refusal = "not for this call";
    failed(&resume(&client, &note("Secrets"), &state).await, -32602, refusal);
    failed(&resume(&other, &arguments, &state).await, -32602, refusal);
    failed(&resume(&client, &arguments, &json!("state-of-the-server")).await, -32602, refusal);
    failed(&resume(&client, &arguments, &Value::Null).await, -32602, refusal);

    done(&resume(&client, &arguments, &state).await);
    assert_eq!(stage.received().pop().unwrap()["params"]["requestState"], "state-of-the-server");
    failed(&resume(&client, &arguments, &state).await, -32602, refusal);
    assert_eq!(stage.calls("add_note").len(), 2);
}

#[tokio::test]
async fn an_agent_that_speaks_the_drafts_gets_the_ordinary_challenge() {
    let stage = Stage::start("", "").await;
    let agent = Mcp::through(stage.world.client(&stage.alice).await, &stage.alice, &[]).await;
    let send = async |title, token: &str| {
        let (bearer, params) =
            (format!("Bearer {token}"), json!({"name": "add_note", "arguments": note(title)}));
        let headers =
            [("prefer", sayso_protocol::held::PREFER_CHALLENGE), ("authorization", &bearer)];
        Reply::to(agent.request("tools/call", params, &headers)).await
    };
    let pending = agent.oauth.ask(&challenge_in(&send("A", &agent.token).await), &[]).await.ok();
    stage.alice.approve(pending.text("user_approval_endpoint")).await;
    let approved = agent.oauth.poll(pending.text("request_code")).await.ok();

    challenge_in(&send("B", approved.text("access_token")).await);
    done(&send("A", approved.text("access_token")).await.json);
    send("A", approved.text("access_token")).await.refused(401, "invalid_token");
    assert_eq!(stage.calls("add_note"), [note("A")]);
}
