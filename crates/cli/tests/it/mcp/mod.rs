//! An MCP server behind the gateway, as a client and the server itself see it.

mod budgets;
pub mod client;
mod continuations;
mod explain;
mod group;
mod held;
mod hosted;
mod import;
mod input;
mod nodes;
mod plans;
#[cfg(unix)]
mod programs;
mod questions;
mod rules;
pub mod server;
mod sessions;
mod settings;
mod upstreams;

use client::Mcp;
use serde_json::Value;

use crate::world::{Person, World};

const API: &str = r#"
[[api]]
resource = "$gateway/mcp"
name = "Notebook"
mcp = true
"#;

const RULES: &str = r#"
scope."notes.write" = { title = "Write notes", description = "Add or change a note." }

[[api.tool]]
match = "read_*"
safe = true

[[api.tool]]
match = "add_note"
ask = { scope = "notes.write", reason = "Add the note {args.title}" }

[[api.tool]]
match = "wipe"
hidden = true
"#;

struct Stage {
    world: World,
    alice: Person,
}

impl Stage {
    /// The usual rules before [`server`], with more `keys` of the API and more `rules`.
    async fn start(keys: &str, rules: &str) -> Self {
        let toml = format!("{API}upstream = \"$upstream/rpc\"\n{keys}{RULES}{rules}");
        Self::on(World::setup().toml(&toml).upstream(server::router()).start().await).await
    }

    async fn on(mut world: World) -> Self {
        world.resource = format!("{}/mcp", world.gateway);
        Self { alice: world.person("alice").await, world }
    }

    /// A public client of alice's, which needs no `initialize`.
    async fn stateless(&self) -> Mcp {
        Mcp::log_in(&self.world, &self.alice, &[]).await
    }

    async fn in_session(&self) -> Mcp {
        self.stateless().await.initialize("2025-11-25").await
    }

    /// The messages that reached the server.
    fn received(&self) -> Vec<Value> {
        let bodies = self.world.upstream.received().into_iter().map(|it| it.body);
        bodies.map(|body| serde_json::from_slice(&body).unwrap_or_default()).collect()
    }

    /// The arguments of each call to `tool` that reached the server.
    fn calls(&self, tool: &str) -> Vec<Value> {
        let calls = self.received().into_iter().filter(|it| it["params"]["name"] == tool);
        calls.map(|it| it["params"]["arguments"].clone()).collect()
    }
}
