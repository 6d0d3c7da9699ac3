//! One client whose requests reach two nodes.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Stage;
use super::budgets::{buying, with_work};
use super::client::{Mcp, link};
use super::continuations::begin;
use crate::operation::nodes::Inside;

/// Sends one call ten times at once, half of them to each node.
async fn ten(stage: &Stage, inside: &Inside, client: &Mcp, params: &Value) -> Vec<Value> {
    let oauth = inside.client(&stage.world, &client.oauth);
    let (token, session) = (client.token.clone(), client.session.clone());
    let nodes = [client, &Mcp { oauth, token, version: client.version, session }];
    join_all((0..10).map(|index| nodes[index % 2].ask("tools/call", params.clone()))).await
}

#[tokio::test]
async fn retries_at_two_nodes_share_a_session_one_prompt_and_one_call() {
    let (stage, inside) = (Stage::start("hold = 1", "").await, Inside::new());
    let _node = inside.node(&stage.world).await;
    let client = stage.in_session().await;
    let params = json!({"name": "add_note", "arguments": {"title": "Shopping"}});
    let pages: HashSet<_> = ten(&stage, &inside, &client, &params).await.iter().map(link).collect();
    assert_eq!(pages.len(), 1);
    stage.alice.approve(pages.iter().next().unwrap()).await;
    ten(&stage, &inside, &client, &params).await;
    assert_eq!(stage.calls("add_note").len(), 1);
}

#[tokio::test]
async fn a_call_is_continued_once_across_nodes() {
    let (stage, inside) = (Stage::start("", &buying("")).await, Inside::new());
    let _node = inside.node(&stage.world).await;
    let client = with_work(&stage).await;
    let answers = ten(&stage, &inside, &client, &begin(&client).await).await;
    assert_eq!(answers.iter().filter(|it| it["result"]["isError"] == false).count(), 1);
    assert_eq!(stage.calls("buy").len(), 2);
}
