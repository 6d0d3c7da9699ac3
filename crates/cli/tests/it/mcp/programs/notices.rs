//! Notices for a client that does not read, from a program and from a server over HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::sse::{Event, Sse};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use super::{run, shell_setup};
use crate::mcp::{API, Stage};
use crate::world::{Events, World};

const NOTICES: usize = 64;
const NOTICE_BYTES: usize = 1_000_000;

fn notice(bytes: usize) -> String {
    let params = json!({"data": "a".repeat(bytes)});
    json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params}).to_string()
}

#[tokio::test]
async fn few_of_a_programs_notices_are_kept_for_a_client_that_does_not_read() {
    let setup =
        shell_setup(", 'notice.json'", "").file("notice.json", &(notice(NOTICE_BYTES) + "\n"));
    let stage = Stage::on(setup.start().await).await;
    let client = stage.in_session().await;
    let mut unread = Events::open(client.http(Method::GET, &[])).await;
    run(&client, &format!("for _ in $(seq {NOTICES}); do cat $1 >&3; done")).await;
    // A new stream ends the earlier one, after what was kept for it.
    let _next = Events::open(client.http(Method::GET, &[])).await;
    let mut kept = 0;
    while let Some(chunk) = unread.response.chunk().await.unwrap() {
        kept += chunk.len();
    }
    // The sockets' own buffers hold a few.
    assert!((1..NOTICES / 3).contains(&(kept / NOTICE_BYTES)), "{kept}");
}

#[tokio::test]
async fn a_server_is_read_only_as_fast_as_its_client_reads_and_a_huge_notice_is_left_out() {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    let answer = async move |Json(call): Json<Value>| {
        let last = json!({"jsonrpc": "2.0", "id": call["id"], "result": {}}).to_string();
        let notices = stream::iter([notice(4 * NOTICE_BYTES)])
            .chain(stream::repeat(notice(NOTICE_BYTES)).take(NOTICES));
        Sse::new(notices.chain(stream::iter([last])).map(move |message| {
            counter.fetch_add(1, Ordering::SeqCst);
            Ok::<_, Infallible>(Event::default().data(message))
        }))
    };
    let toml =
        format!("{API}upstream = \"$upstream/rpc\"\n[[api.tool]]\nmatch = \"a\"\nsafe = true");
    let setup = World::setup().toml(&toml).upstream(Router::new().route("/rpc", post(answer)));
    let client = Stage::on(setup.start().await).await;
    let call = client.stateless().await.request("tools/call", json!({"name": "a"}), &[]);
    let (mut events, mut read) = (Events::open(call).await, 0);
    while let Some(chunk) = events.response.chunk().await.unwrap() {
        read += chunk.len();
        let ahead = sent.load(Ordering::SeqCst) - read / NOTICE_BYTES;
        assert!(ahead < NOTICES / 2, "{ahead}");
    }
    assert_eq!(read / NOTICE_BYTES, NOTICES);
}
