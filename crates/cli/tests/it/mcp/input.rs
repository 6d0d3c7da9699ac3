//! Bad input gets the protocol's error, and never reaches the server.

use reqwest::Method;
use serde_json::{Value, json};

use super::Stage;
use super::client::{done, failed};
use crate::gateway::visit::param;
use crate::world::Reply;

fn call_with(params: &str) -> String {
    format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}"#)
}

#[tokio::test]
async fn a_malformed_message_gets_an_error_that_names_the_cause() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let (before, read) = (stage.received().len(), call_with(r#"{"name": "read_note"}"#));
    let add =
        |arguments| call_with(&format!(r#"{{"name": "add_note", "arguments": {arguments}}}"#));
    let deep = format!("{}{}", "[".repeat(40), "]".repeat(40));
    for (body, status, code, words) in [
        (format!("[{read}]"), 400, -32600, "batches"),
        ("{".to_owned(), 400, -32700, "not JSON"),
        (String::new(), 400, -32700, "not JSON"),
        (read.replace("2.0", "1.0"), 400, -32600, "`jsonrpc`"),
        (read.replace(": 1,", ": null,"), 400, -32600, "`id`"),
        (read.replace(r#""id": 1,"#, ""), 400, -32600, "needs an `id`"),
        (read.replace(r#""id": 1,"#, r#""id": 1, "result": {},"#), 400, -32600, "send one"),
        (read.replace("tools/call", "tasks/get"), 200, -32601, "tasks/get"),
        (read.replace("tools/call", "Tools/Call"), 200, -32601, "Tools/Call"),
        (call_with(r#"{"name": "read_note", "name": "wipe"}"#), 400, -32600, "repeats"),
        (call_with(r#"{"name": "read_note", "n\u0061me": "wipe"}"#), 400, -32600, "repeats"),
        (call_with(r#"["read_note"]"#), 400, -32600, "`params`"),
        (call_with(r#"{"name": ["read_note"]}"#), 200, -32602, "`name`"),
        (add(r#"{"title": "a", "title": "b"}"#), 400, -32600, "repeats the key `title`"),
        (add(r#"{"title": "a", "Title": "b"}"#), 200, -32602, "another field"),
        (add("[]"), 200, -32602, "`arguments`"),
        (add(&deep), 400, -32600, "levels deep"),
    ] {
        let reply = Reply::to(client.post(&body, &[])).await;
        assert_eq!(reply.status, status, "{body}: {reply:?}");
        failed(&reply.json, code, words);
    }
    for header in [("content-type", "text/plain"), ("content-encoding", "gzip")] {
        assert_eq!(Reply::to(client.post(&read, &[header])).await.status, 415);
    }
    assert_eq!(Reply::to(client.http(Method::PUT, &[]).body(read)).await.status, 405);
    assert_eq!(stage.received().len(), before);
}

#[tokio::test]
async fn an_oversized_message_is_refused() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    // A length alone, because a refusal closes the connection while a body is being written.
    let length = (4 * 1024 * 1024 + 1).to_string();
    let body =
        reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<String>>());
    let reply =
        Reply::to(client.http(Method::POST, &[("content-length", &length)]).body(body)).await;
    assert_eq!(reply.status, 413);
    failed(&reply.json, -32600, "larger than 4194304 bytes");
    assert!(stage.received().is_empty());
    done(&client.call("read_note", json!({"text": "x".repeat(1536 * 1024)})).await);
}

#[tokio::test]
async fn headers_must_agree_with_the_body() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let send = async |tool, header| {
        let params = json!({"name": tool, "arguments": {"region": "eu"}});
        Reply::to(client.request("tools/call", params, &[header])).await
    };
    for header in [
        ("mcp-name", "read_note"),
        ("mcp-name", ""),
        ("mcp-name", "=?base64?cmVhZF9ub3Rl?="),
        ("mcp-method", "tools/list"),
        ("mcp-method", ""),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-protocol-version", ""),
        ("mcp-param-region", "us"),
    ] {
        let reply = send("add_note", header).await;
        assert_eq!(reply.status, 400, "{header:?}");
        failed(&reply.json, -32020, header.0);
    }
    let unsupported = send("read_note", ("mcp-protocol-version", "2099-01-01")).await;
    failed(&unsupported.json, -32022, "Unsupported");
    assert_eq!(unsupported.json["error"]["data"]["supported"][0], "2026-07-28");
    let unknown = client.send("tasks/get", json!({})).await;
    assert_eq!((unknown.status, &unknown.json["error"]["code"]), (404, &json!(-32601)));
    assert!(stage.received().is_empty());

    done(&send("read_note", ("mcp-name", "=?base64?cmVhZF9ub3Rl?=")).await.json);
    done(&send("read_note", ("mcp-param-region", "eu")).await.json);
    let last = stage.world.upstream.received().pop().unwrap();
    let mirrors = ["mcp-method", "mcp-name", "mcp-param-region"].map(|name| &last.headers[name]);
    assert_eq!(mirrors, ["tools/call", "read_note", "eu"]);
}

#[tokio::test]
async fn a_request_without_a_session_must_give_its_version_and_capabilities() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    for meta in [
        json!({"io.modelcontextprotocol/protocolVersion": client.version}),
        json!({"io.modelcontextprotocol/clientCapabilities": {}}),
    ] {
        let body = call_with(&json!({"name": "add_note", "_meta": meta}).to_string());
        let mirrors = [("mcp-method", "tools/call"), ("mcp-name", "add_note")];
        let reply = Reply::to(client.post(&body, &mirrors)).await;
        assert_eq!(reply.status, 400);
        failed(&reply.json, -32602, "`_meta` needs");
    }
    assert!(stage.received().is_empty());
}

#[tokio::test]
async fn the_server_gets_only_what_was_judged_with_every_number_as_written() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    let body = call_with(
        r#"{"name": "read_note", "Name": "wipe", "task": {}, "_meta": {"sayso/admin": true},
            "arguments": {"id": 123456789012345678901234567890.10}}"#,
    );
    done(&Reply::to(client.post(&body, &[("sayso-subject", "bob"), ("cookie", "a=b")])).await.json);
    let last = stage.world.upstream.received().pop().unwrap();
    assert!(str::from_utf8(&last.body).unwrap().contains("123456789012345678901234567890.10"));
    let params = serde_json::from_slice::<Value>(&last.body).unwrap()["params"].take();
    assert_eq!((params.as_object().unwrap().len(), &params["_meta"]), (3, &json!({})));
    assert_eq!(last.headers["sayso-subject"], stage.alice.sub);
    assert!(["authorization", "cookie"].iter().all(|name| !last.headers.contains_key(*name)));
}

#[tokio::test]
async fn a_request_needs_a_token_and_an_allowed_origin() {
    let stage = Stage::start("origins = [\"https://App.example:443\"]", "").await;
    let client = stage.stateless().await;
    let list = async |header| Reply::to(client.request("tools/list", json!({}), &[header])).await;
    let anonymous = list(("authorization", "")).await;
    assert_eq!(anonymous.status, 401);
    assert!(!anonymous.header("www-authenticate").contains("scope="));
    let metadata = stage.world.get(&param(&anonymous, "resource_metadata").unwrap()).await;
    assert_eq!(metadata.text("resource"), stage.world.resource);
    assert_eq!(list(("origin", "https://other.example")).await.status, 403);
    assert!(stage.received().is_empty());

    let allowed = list(("origin", "https://app.example")).await.ok();
    assert!(allowed.header("access-control-expose-headers").contains("mcp-session-id"));
    assert_eq!(allowed.json["result"]["cacheScope"], "private");
}
