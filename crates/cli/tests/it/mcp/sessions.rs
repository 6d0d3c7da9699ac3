//! Sessions and streams of a server that is reached over HTTP.

use reqwest::Method;
use serde_json::json;

use super::Stage;
use super::client::{Mcp, answer, done, failed};
use super::server::SESSION;
use crate::world::{Events, Reply};

const PUBLIC: &str = "[[api.mcp_resource]]\nmatch = \"notes://public/*\"\nsafe = true";

#[tokio::test]
async fn a_session_is_its_owners_alone() {
    let stage = Stage::start("", "").await;
    let own = stage.in_session().await;
    let same_client = stage.world.existing_client(&own.oauth.id, None);
    let bobs = Mcp::through(same_client, &stage.world.person("bob").await, &[]).await;
    let before = stage.received().len();
    for other in [bobs, stage.stateless().await] {
        for session in [&own.session, SESSION] {
            let headers = [("mcp-protocol-version", own.version), ("mcp-session-id", session)];
            let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
            for method in [Method::POST, Method::GET, Method::DELETE] {
                let request = other.http(method, &headers).body(ping.to_string());
                assert_eq!(Reply::to(request).await.status, 404);
            }
        }
    }
    assert_eq!(stage.received().len(), before);
    done(&own.call("read_note", json!({})).await);
}

#[tokio::test]
async fn a_session_outlasts_a_restart_and_ends_when_deleted() {
    let mut stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    stage.world.restart().await;
    done(&client.call("read_note", json!({})).await);
    Reply::to(client.http(Method::DELETE, &[])).await.ok();
    let last = stage.world.upstream.received().pop().unwrap();
    assert_eq!(
        (last.method, &last.headers["mcp-session-id"]),
        (Method::DELETE, &SESSION.parse().unwrap())
    );
    assert_eq!(client.send("ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn neither_side_is_offered_what_the_gateway_would_refuse() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    assert_eq!(stage.received()[0]["params"]["capabilities"], json!({"elicitation": {}}));
    let hello = json!({"protocolVersion": "2099-01-01", "capabilities": {}, "clientInfo": {}});
    let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}});
    assert_eq!(client.ask("initialize", hello).await["result"], agreed);
    let roots = json!({"jsonrpc": "2.0", "id": 1, "result": {"roots": [{"uri": "file:///"}]}});
    failed(&Reply::to(client.post(&roots, &[])).await.json, -32600, "roots");

    let discovered = stage.stateless().await.ask("server/discover", json!({})).await;
    assert_eq!(discovered["result"]["supportedVersions"], json!(["2026-07-28"]));
}

#[tokio::test]
async fn a_stream_tells_only_of_what_is_safe_and_ends_with_its_token() {
    let stage = Stage::start("", PUBLIC).await;
    let client = stage.in_session().await;
    let mut stream = Events::open(client.http(Method::GET, &[])).await;
    assert_eq!(stream.event().await.unwrap().1["params"]["uri"], "notes://public/menu");
    client.oauth.post("/revoke", &[("token", &client.token)]).await.ok();
    assert_eq!(stream.event().await, None);
}

#[tokio::test]
async fn a_subscription_covers_only_what_is_safe_and_is_closed_when_sayso_stops() {
    let mut stage = Stage::start("", PUBLIC).await;
    let uris = json!({"resourceSubscriptions": ["notes://public/menu", "notes://private/diary"]});
    let client = stage.stateless().await;
    let listen = client.request("subscriptions/listen", json!({"notifications": uris}), &[]);
    let mut stream = Events::open(listen).await;
    let granted = stream.event().await.unwrap().1["params"].take();
    assert_eq!(granted["notifications"]["resourceSubscriptions"], json!(["notes://public/menu"]));
    stage.world.stop().await;
    let closed = answer(stream).await;
    assert_eq!(closed["result"]["resultType"], "complete");
    assert_eq!(closed["id"], granted["_meta"]["io.modelcontextprotocol/subscriptionId"]);
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_fails_the_call_and_not_the_login() {
    let mut stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    stage.world.upstream.stop().await;
    let response = client.call("read_note", json!({})).await;
    failed(&response, -32603, "could not be reached; nothing was done");
}
