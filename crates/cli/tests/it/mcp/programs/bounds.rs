//! What a program, or its clients, could make grow.

use serde_json::json;

use super::{run, shell, shell_setup};
use crate::mcp::Stage;
use crate::mcp::client::{Mcp, failed};
use crate::world::eventually;

#[tokio::test]
async fn a_flood_on_standard_error_is_cut_short_also_across_restarts() {
    let mut stage = shell("", "").await;
    let client = stage.stateless().await;
    let running = stage.world.serve_from_binary().await;
    let flood = "head -c 20000000 /dev/zero >&2; yes $(printf %0900d 1) | head -n 5000 >&2";
    for _ in 0..2 {
        assert_eq!(run(&client, &format!("{flood}; echo Done")).await, "Done");
        client.call("run", json!({"script": "echo Last words >&2; kill $$"})).await;
    }
    eventually(async || running.log().matches("last_line=\"Last words\"").count() == 2).await;
    let log = running.log();
    assert!(log.contains("the rest of that minute is left out") && log.len() < 1_000_000);
}

#[tokio::test]
async fn a_secret_that_a_program_repeats_reaches_neither_the_agent_nor_the_log() {
    let keys = r#"env = { TOKEN = { file = "token" }, PEM = { file = "pem" } }"#;
    let setup = shell_setup("", keys).file("token", "open/sesame");
    let mut stage = Stage::on(setup.file("pem", "first-line\nsecond-line").start().await).await;
    let client = stage.stateless().await;
    let running = stage.world.serve_from_binary().await;
    assert_eq!(run(&client, "echo Using $TOKEN").await, "Using ***********");
    let script = "exec >&2; printenv PEM; echo open%2Fsesame; printf %3995s; echo $TOKEN; \
                  echo Bad token $TOKEN; kill $$";
    client.call("run", json!({"script": script})).await;
    eventually(async || running.log().contains("last_line=\"Bad token ***********\"")).await;
    let log = running.log();
    for part in ["open/", "sesame", "first-line", "second-line"] {
        assert!(!log.contains(part), "{part} is in {log}");
    }
}

#[tokio::test]
async fn a_person_gets_half_of_the_processes_however_many_clients_they_have() {
    let stage = shell("", "processes = 4\nallow = \"everyone\"").await;
    for _ in 0..2 {
        run(&stage.stateless().await, "").await;
    }
    let reply = stage.stateless().await.send("tools/call", json!({"name": "run"})).await;
    assert_eq!(reply.status, 503);
    failed(&reply.json, -32603, "no room");
    let bob = stage.world.person("bob").await;
    for _ in 0..2 {
        run(&Mcp::log_in(&stage.world, &bob, &[]).await, "").await;
    }
    // All are taken, and one who has two gives way.
    let carols = Mcp::log_in(&stage.world, &stage.world.person("carol").await, &[]).await;
    assert_eq!(run(&carols, "echo Hello").await, "Hello");
}
