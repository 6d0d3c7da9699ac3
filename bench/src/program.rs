//! A safe call of a program's tool, against two bridges that check nothing.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Table, verdict};
use crate::load::Load;
use crate::upstream::ANSWER;
use crate::wire::post;
use crate::{Bench, mcp, peers};

/// With this as its only argument, the benchmark is the program.
pub const ARGUMENT: &str = "--be-mcp-server";
/// The newest that all three speak.
const VERSION: &str = "2025-11-25";
const ACCEPT: &str = "application/json, text/event-stream";
const SESSIONS: usize = 8;
/// So that no two calls in progress share an id.
const CALLS: usize = 8000;
const NODE_WARMING: Duration = Duration::from_secs(10);

pub fn serve() -> Result<()> {
    for line in std::io::stdin().lines() {
        let answer = mcp::answer(&line?)?;
        if answer.get("id").is_some_and(|it| !it.is_null()) {
            std::io::stdout().write_all(format!("{answer}\n").as_bytes())?;
        }
    }
    Ok(())
}

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let program = std::env::current_exe()?.display().to_string();
    let mut sayso = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
    let api = include_str!("../config/program.toml").replace("{api}", &sayso.api());
    sayso
        .add_to_configuration(&api.replace("{command}", &json!([program, ARGUMENT]).to_string()))?;
    sayso.restart("warn", "/jwks").await?;
    let tokens = sayso.tokens(&(sayso.api() + "/mcp"), SESSIONS).await?;
    let (one, other) =
        (peers::supergateway(bench, &program).await?, peers::mcp_proxy(bench, &program).await?);

    let mut loads = Vec::new();
    for port in [one.port, other.port, sayso.gateway_port] {
        let mut sessions = Vec::new();
        for token in &tokens {
            let session = open_session(&sayso.browser()?, port, token).await?;
            sessions.push(format!(
                "Bearer {token}\r\naccept: {ACCEPT}\r\nmcp-protocol-version: {VERSION}\r\nmcp-session-id: {session}"
            ));
        }
        let calls = Vec::from_iter(sessions.iter().cycle().zip(1..CALLS).map(|(headers, id)| {
            let params = json!({"name": "product", "arguments": {"sku": "mouse"}});
            let body =
                json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
            post("/mcp", headers, "application/json", &body.to_string())
        }));
        if port != sayso.gateway_port {
            Load::rotating(port, calls.clone(), ANSWER).run(NODE_WARMING).await?;
        }
        loads.push((port, calls));
    }
    let (work, names) = ("A safe MCP call to a program", ["supergateway", "mcp-proxy", "SQLite"]);
    let [one, other, own] = contest(&bench.options, work, names, Duration::ZERO, async |it| {
        let (port, calls) = loads.get(it).cloned().context("no such contender")?;
        Ok(Load::rotating(port, calls, ANSWER))
    })
    .await?;
    for (work, name, peer) in [(work, names[0], one), ("The same", names[1], other)] {
        let (ratio, peer) = (own.over(&peer), format!("{name} {}", peer.as_rate()));
        table.add(&[
            work,
            &peer,
            &own.as_rate(),
            &ratio.as_ratio(),
            &verdict("3", ratio.median() >= 3.0),
            "",
            "",
        ]);
    }
    Ok(())
}

async fn open_session(client: &reqwest::Client, port: u16, token: &str) -> Result<String> {
    let request = |body: Value| {
        let post = client.post(format!("http://127.0.0.1:{port}/mcp"));
        post.bearer_auth(token).header("accept", ACCEPT).json(&body)
    };
    let params = json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let answer = request(hello).send().await?.error_for_status()?;
    let session = answer
        .headers()
        .get("mcp-session-id")
        .context("no session was opened")?
        .to_str()?
        .to_owned();
    answer.bytes().await?;
    let done = request(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    done.header("mcp-session-id", &session)
        .header("mcp-protocol-version", VERSION)
        .send()
        .await?
        .error_for_status()?;
    Ok(session)
}
