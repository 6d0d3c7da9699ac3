//! `sayso import`

mod mcp;
mod openapi;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::ConfigFile;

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
    /// List an MCP server's tools, and print rules to review and add to the configuration
    Mcp(mcp::Mcp),
}

impl Import {
    pub async fn run(self) -> Result<()> {
        match self.source {
            Source::Openapi(openapi) => openapi.run(&self.config.path),
            Source::Mcp(mcp) => mcp.run(&self.config.path).await,
        }
    }
}
