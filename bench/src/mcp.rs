//! A safe call of a tool, against Sayso's own safe route.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::Bench;
use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Table, verdict};
use crate::load::Load;
use crate::requests::read;
use crate::upstream::ANSWER;
use crate::wire::post;

const VERSION: &str = "2026-07-28";
/// One has a rule of its own, and the other falls under `read_*`.
const TOOLS: [&str; 2] = ["product", "read_product"];
const TOKENS: usize = 1000;

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut sayso = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
    let api = include_str!("../config/mcp.toml").replace("{api}", &sayso.api());
    sayso.add_to_configuration(&api.replace("{upstream}", &bench.upstream.port.to_string()))?;
    sayso.restart("warn", "/jwks").await?;
    let (of_route, of_tools) = (
        sayso.tokens(&sayso.api(), TOKENS).await?,
        sayso.tokens(&(sayso.api() + "/mcp"), TOKENS).await?,
    );
    let load = async |it: usize| {
        let requests = match it.checked_sub(1).and_then(|it| TOOLS.get(it)) {
            Some(tool) => {
                of_tools.iter().zip(0..).map(|(token, id)| call(tool, token, id)).collect()
            }
            None => of_route.iter().map(|it| read(it)).collect(),
        };
        Ok(Load::rotating(sayso.gateway_port, requests, ANSWER))
    };
    let names = ["a route", "an exact rule", "a wildcard"];
    let [route, exact, wildcard] =
        contest(&bench.options, "A safe MCP call", names, Duration::ZERO, load).await?;
    for (work, rates) in
        [("A safe MCP call, by an exact rule", exact), ("The same, by `*`", wildcard)]
    {
        let (ratio, peer) = (rates.over(&route), format!("Sayso's safe route {}", route.as_rate()));
        table.add(&[
            work,
            &peer,
            &rates.as_rate(),
            &ratio.as_ratio(),
            &verdict("0.7", ratio.median() >= 0.7),
            "",
            "",
        ]);
    }
    Ok(())
}

fn call(tool: &str, token: &str, id: u32) -> Vec<u8> {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": tool, "arguments": {"sku": "mouse"}, "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    let headers = [
        format!("Bearer {token}"),
        "accept: application/json, text/event-stream".to_owned(),
        format!("mcp-protocol-version: {VERSION}"),
        "mcp-method: tools/call".to_owned(),
        format!("mcp-name: {tool}"),
    ];
    post("/mcp", &headers.join("\r\n"), "application/json", &body.to_string())
}

/// What the upstream answers, as an MCP server.
pub fn answer(request: &str) -> Result<Value> {
    let request: Value = serde_json::from_str(request)?;
    let result = match request.get("method").and_then(Value::as_str) {
        Some("initialize") => json!({
            "protocolVersion": request.pointer("/params/protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }),
        Some("tools/list") => {
            json!({"tools": TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}))})
        }
        Some("tools/call") if request.pointer("/params/_meta").is_some() => {
            json!({"resultType": "complete", "content": [{"type": "text", "text": ANSWER}]})
        }
        Some("tools/call") => json!({"content": [{"type": "text", "text": ANSWER}]}),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Ok(json!({"jsonrpc": "2.0", "id": request.get("id"), "error": error}));
        }
    };
    Ok(json!({"jsonrpc": "2.0", "id": request.get("id"), "result": result}))
}
