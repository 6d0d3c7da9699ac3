//! `sayso import`

mod document;
mod mcp;
mod openapi;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use sayso_protocol::Identifier;

use super::ConfigFile;
use crate::Config;

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    source: Source,
}

#[derive(Subcommand)]
enum Source {
    /// Read an OpenAPI document, and print routes to review and add to the configuration
    Openapi(openapi::OpenApi),
    /// Read a GraphQL schema, and print rules to review and add to the configuration
    Graphql(document::Graphql),
    /// List an MCP server's tools, and print rules to review and add to the configuration
    Mcp(mcp::Mcp),
}

impl Import {
    pub async fn run(self) -> Result<()> {
        match self.source {
            Source::Openapi(openapi) => openapi.run(&self.config.path),
            Source::Graphql(graphql) => graphql.run(&self.config.path),
            Source::Mcp(mcp) => mcp.run(&self.config.path).await,
        }
    }
}

/// `path` where the gateway serves already, or else on the port after the issuer's.
fn default_resource(config: &Config, path: &str) -> Result<Identifier> {
    let issuer = &config.settings.issuer;
    let next_port = || {
        let port = issuer.url().port_or_known_default()?.checked_add(1)?;
        (!issuer.is_https()).then(|| format!("http://127.0.0.1:{port}"))
    };
    let served = config.apis.first().map(|api| api.resource().url().origin().ascii_serialization());
    let origin =
        served.or_else(next_port).context("give the URL that agents will call as --resource")?;
    Ok(format!("{origin}{path}").parse()?)
}
