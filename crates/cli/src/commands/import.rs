//! `sayso import`

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args, Subcommand};
use sayso_gateway::{Api, ApiConfig, starter_rules};
use sayso_protocol::Identifier;
use toml::Value;

use super::ConfigFile;
use crate::{Config, output};

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    source: Source,
}

#[derive(Subcommand)]
enum Source {
    /// List an MCP server's tools, and print rules to review and add to the configuration
    Mcp(Mcp),
}

#[derive(Args)]
#[command(group(ArgGroup::new("server").required(true)))]
struct Mcp {
    /// The server's own URL
    #[arg(value_name = "URL", group = "server")]
    upstream: Option<Identifier>,
    /// The program that is the server, and its arguments
    #[arg(last = true, group = "server")]
    command: Vec<String>,
    /// The name or resource of a configured server. Prints only the rules that it lacks
    #[arg(long, group = "server", conflicts_with_all = ["name", "resource"])]
    api: Option<String>,
    /// What people will know it as
    #[arg(long, default_value = "MCP server")]
    name: String,
    /// The URL that clients will call
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8401/mcp")]
    resource: Identifier,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let Source::Mcp(mcp) = self.source;
        let config = Config::load(&self.config.path)?;
        let (api, table) = match &mcp.api {
            Some(named) => (configured(&config, named)?, None),
            None => {
                let is_new = config.settings.resources.iter().all(|it| it.id != mcp.resource);
                ensure!(
                    is_new,
                    "{} is configured already; name it with --api, or give another --resource",
                    mcp.resource
                );
                let keys = mcp.keys();
                let directory = self.config.path.parent().unwrap_or(Path::new("."));
                let api = toml::from_str::<ApiConfig>(&keys)?;
                (api.compile(directory, &config.settings.types)?, Some(format!("[[api]]\n{keys}")))
            }
        };
        let rules = starter_rules(&api, &config.outbound).await;
        let rules = rules.map_err(|cause| anyhow!("cannot list the tools: {cause}"))?;
        tracing::info!("rules to review: {}", rules.len());
        table.iter().chain(&rules).try_for_each(|it| output::line(format!("\n{}", it.trim_end())))
    }
}

impl Mcp {
    fn keys(&self) -> String {
        let server = match &self.upstream {
            Some(url) => format!("upstream = {}", Value::from(url.as_str())),
            None => format!("command = {}", Value::from(self.command.clone())),
        };
        let [resource, name] = [self.resource.as_str(), &self.name].map(Value::from);
        format!("resource = {resource}\nname = {name}\nmcp = true\n{server}\n")
    }
}

fn configured(config: &Config, named: &str) -> Result<Api> {
    let mut servers = config.apis.iter().filter(|api| api.is_mcp());
    let found = servers.find(|api| api.name() == named || api.resource().is(named)).cloned();
    found
        .with_context(|| format!("no [[api]] with `mcp = true` has the name or resource `{named}`"))
}
