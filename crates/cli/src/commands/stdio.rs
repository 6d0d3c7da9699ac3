//! `sayso stdio`

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use sayso_protocol::Identifier;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::shell::{Bridge, CredentialsFile, LoginOptions};
use crate::signals::stop_requested;

#[derive(Args)]
pub struct Stdio {
    /// The MCP server's address at Sayso
    #[arg(value_name = "URL", default_value = "http://127.0.0.1:8401/mcp")]
    resource: Identifier,
    #[command(flatten)]
    options: LoginOptions,
    #[command(flatten)]
    credentials: CredentialsFile,
}

impl Stdio {
    pub async fn run(self) -> Result<()> {
        let bridge = Bridge::new(
            self.resource,
            self.options.extra_ca()?,
            self.credentials,
            !self.options.no_browser,
        )?;
        let outcome = tokio::select! {
            ended = pass_lines(&bridge) => ended,
            () = stop_requested()? => Ok(()),
        };
        bridge.close().await;
        outcome
    }
}

/// Until the input ends, and each request has its answer.
async fn pass_lines(bridge: &Arc<Bridge>) -> Result<()> {
    let (sender, mut lines) = mpsc::channel(1);
    // Not a task, whose read would keep the process from ending.
    std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    let (mut requests, mut listening) = (JoinSet::new(), JoinSet::new());
    while let Some(line) =
        lines.recv().await.transpose().context("cannot read the client's message")?
    {
        let (message, own) =
            (serde_json::from_str::<Value>(&line).unwrap_or_default(), Arc::clone(bridge));
        match (message.get("method").and_then(Value::as_str), message.get("id")) {
            _ if line.trim().is_empty() => {}
            (Some(method), Some(_)) if method != "initialize" => {
                drop(requests.spawn(async move { own.pass(line, &message).await }))
            }
            // What follows these depends on them.
            (method, _) => {
                bridge.pass(line, &message).await;
                if method == Some("notifications/initialized") {
                    listening.abort_all();
                    listening.spawn(own.listen());
                }
            }
        }
        while requests.try_join_next().is_some() {}
    }
    requests.join_all().await;
    Ok(())
}
