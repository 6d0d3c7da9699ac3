//! What hosted servers, and programs that start slowly, really do.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Json, Router};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::budgets::{buying, unknown_charges, with_work};
use super::client::{answer, done, failed, link, not_done};
use super::{API, RULES, Stage};
use crate::world::{Events, Reply, World};

async fn start(rules: &str) -> Stage {
    let toml =
        format!("{API}upstream = \"$upstream/rpc?project=p1\"\n{RULES}{}{rules}", buying(""));
    let router = Router::new()
        .route("/rpc", post(async || Redirect::temporary("/rpc/")))
        .route("/rpc/", post(serve));
    Stage::on(World::setup().toml(&toml).upstream(router.with_state(Arc::default())).start().await)
        .await
}

/// It has no sessions, and compresses every answer that is no stream.
async fn serve(State(answered): State<Arc<Notify>>, Json(message): Json<Value>) -> Response {
    let Some(id) = message["id"].as_str().filter(|_| message["method"].is_string()) else {
        if message["result"].is_object() {
            answered.notify_one();
        }
        return StatusCode::ACCEPTED.into_response();
    };
    let (params, text) =
        (&message["params"], |text: &str| json!({"content": [{"type": "text", "text": text}]}));
    let framed = |result: &dyn ToString| {
        format!(r#"{{"jsonrpc":"2.0","id":"{id}","result":{}}}"#, result.to_string())
    };
    let events = |body: Body| ([("content-type", "text/event-stream")], body).into_response();
    let body = match (message["method"].as_str().unwrap(), params["arguments"]["how"].as_str()) {
        ("initialize", _) => framed(&json!({"protocolVersion": params["protocolVersion"]})),
        ("tools/list", _) => framed(
            &r#"{"tools": [{"name": "read_note", "description": "Tea \ud83d\ude00\ud83d"}, {"name": "read_slowly", "execution": {"taskSupport": "required"}}]}"#,
        ),
        (_, Some("large")) => framed(&text(&"x".repeat(17 << 20))),
        (_, Some("large stream")) => {
            return events(format!("data: {}\n\n", framed(&text(&"x".repeat(18 << 20)))).into());
        }
        (_, Some("visit"))
            if params["arguments"]["count"].is_number() && !VISITED.replace(true) =>
        {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32042, "message": "Visit first"}})
                .to_string()
        }
        (_, Some("ask")) => {
            let question = json!({"jsonrpc": "2.0", "id": 5, "method": "elicitation/create"});
            let last = framed(&text("Thanks"));
            let last = stream::once(async move {
                answered.notified().await;
                last
            });
            let all = stream::iter([question.to_string()]).chain(last);
            return events(Body::from_stream(
                all.map(|it| Ok::<_, std::io::Error>(format!("data: {it}\n\n"))),
            ));
        }
        _ if params["name"] == "price" => framed(&json!({"structuredContent": {"usd": 25}})),
        _ => framed(&text("Done")),
    };
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(body.as_bytes()).unwrap();
    ([("content-encoding", "gzip"), ("content-type", "application/json")], gzip.finish().unwrap())
        .into_response()
}

thread_local! {
    /// Each test has a thread of its own, on which its server runs too.
    static VISITED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The messages with this method that were not redirected.
fn served(stage: &Stage, method: &str) -> Vec<Value> {
    let received =
        stage.world.upstream.received().into_iter().filter(|it| it.target == "/rpc/?project=p1");
    let messages = received.map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    messages.filter(|it| it["method"].as_str().unwrap_or("answer") == method).collect()
}

#[tokio::test]
async fn a_server_behind_a_query_a_redirect_and_gzip_is_read() {
    let stage = start("").await;
    let client = stage.stateless().await;
    let listed = client.ask("tools/list", json!({})).await;
    assert_eq!(
        listed["result"]["tools"],
        json!([{"name": "read_note", "description": "Tea 😀\u{fffd}"}])
    );
    for _ in 0..3 {
        assert_eq!(done(&client.call("read_note", json!({})).await), "Done");
    }
    assert_eq!(served(&stage, "tools/list").len(), 2, "the list is remembered");
    failed(&client.call("read_slowly", json!({})).await, -32602, "Unknown tool");
    for how in ["large", "large stream"] {
        failed(&client.call("read_note", json!({"how": how})).await, -32603, "too large");
    }
}

#[tokio::test]
async fn a_clients_own_meta_goes_only_with_a_safe_call() {
    let stage = start("").await;
    let client = with_work(&stage).await.initialize("2025-11-25").await;
    let meta = json!({"example.com/thread": 7, "IO.ModelContextProtocol/related-task": 1});
    for (name, arguments) in [("read_note", json!({})), ("buy", json!({"item": 1, "count": 1}))] {
        done(
            &client
                .ask("tools/call", json!({"name": name, "arguments": arguments, "_meta": meta}))
                .await,
        );
    }
    let sent =
        Vec::from_iter(served(&stage, "tools/call").iter().map(|it| it["params"]["_meta"].clone()));
    assert_eq!(sent, [json!({"example.com/thread": 7}), Value::Null, json!({})]);
}

#[tokio::test]
async fn a_call_that_is_made_again_after_a_visit_to_a_url_is_charged_once() {
    let stage = start("").await;
    let (client, order) = (with_work(&stage).await, json!({"item": 1, "count": 1, "how": "visit"}));
    failed(&client.call("buy", order.clone()).await, -32042, "Visit first");
    assert_eq!(unknown_charges(&stage).await, 1);
    done(&client.call("buy", order.clone()).await);
    assert_eq!(unknown_charges(&stage).await, 0);
    done(&client.call("buy", order.clone()).await);
    not_done(&client.call("buy", order).await, "10.00 USD is left");
}

#[tokio::test]
async fn only_the_client_that_a_server_without_sessions_asked_can_answer_it() {
    let stage = start("").await;
    let (client, other) =
        (with_work(&stage).await.initialize("2025-11-25").await, stage.in_session().await);
    let reply = |content| json!({"jsonrpc": "2.0", "id": 5, "result": {"action": "accept", "content": content}});
    for (name, arguments, is_judged) in [
        ("read_note", json!({"how": "ask"}), false),
        ("buy", json!({"how": "ask", "item": 1, "count": 1}), true),
    ] {
        let request =
            client.request("tools/call", json!({"name": name, "arguments": arguments}), &[]);
        let mut events = Events::open(request).await;
        assert_eq!(events.event().await.unwrap().1["method"], "elicitation/create");
        assert_eq!(Reply::to(other.post(&reply(json!({"wrap": true})), &[])).await.status, 400);
        assert_eq!(
            Reply::to(client.post(&reply(json!({"wrap": is_judged})), &[])).await.status,
            202
        );
        assert_eq!(done(&answer(events).await), "Thanks");
    }
    let answers = Vec::from_iter(
        served(&stage, "answer").iter().map(|it| it["result"]["content"]["wrap"].clone()),
    );
    assert_eq!(answers, [false, true]);
}

#[tokio::test]
async fn a_tools_rule_can_depend_on_its_arguments_and_a_client_can_shorten_the_hold() {
    let rules = r#"
        [[api.tool]]
        match = "mail"
        when."args.to".domain = "example.com"
        only = []
        safe = true
        [[api.tool]]
        match = "mail"
        ask = { scope = "notes.write", reason = "Mail {args.to}" }
    "#;
    let stage = start(rules).await;
    let client = stage.stateless().await;
    done(&client.call("mail", json!({"to": "a@example.com"})).await);
    let outside = json!({"name": "mail", "arguments": {"to": "a@example.org"}});
    let page =
        link(&Reply::to(client.request("tools/call", outside, &[("prefer", "wait=0")])).await.json);
    stage.alice.open(&page).await.shows("a@example.org");
    assert_eq!(served(&stage, "tools/call").len(), 1);
}

#[tokio::test]
async fn a_program_that_starts_slowly_is_waited_for_and_kept_for_the_next_try() {
    let server = r#"
        echo >> starts
        sleep 2
        while read -r line; do
            id=${line#*'"id":"'}
            printf '{"jsonrpc":"2.0","id":"%s","result":{"protocolVersion":"2025-11-25","starts":%s}}\n' "${id%%'"'*}" "$(wc -l < starts)"
        done
    "#;
    let toml = format!("{API}command = [\"sh\", \"server.sh\"]\ntimeout = 1");
    let stage = Stage::on(World::setup().toml(&toml).file("server.sh", server).start().await).await;
    let mut client = stage.stateless().await;
    client.version = "2025-11-25";
    let hello = || client.request("initialize", json!({"protocolVersion": "2025-11-25"}), &[]);
    assert!(hello().timeout(Duration::from_millis(700)).send().await.is_err());
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(Reply::to(hello()).await.json["result"]["starts"], 1);
}
