//! The command line: a file for each group of commands.

mod charge;
mod check;
mod client;
mod demo;
mod guardrail;
mod init;
mod serve;
mod user;
mod work;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use sayso_db::{Clock, Db};
use tracing::level_filters::LevelFilter;

use crate::config::Database;

/// Lets an AI agent act for a person without being trusted
#[derive(Parser)]
#[command(name = "sayso", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// See an agent ask for approval, with the real server, gateway and agent
    Demo(demo::Demo),
    /// Write a configuration file, a master key and a database
    Init(init::Init),
    /// Run the authorization server and the gateway
    Serve(ConfigFile),
    /// Validate the configuration, and print what it would serve
    Check(ConfigFile),
    /// Manage the people who approve
    User(user::User),
    /// Manage the agents that may ask
    Client(client::Client),
    /// List, show and end the bounded works that people have approved
    Work(work::Work),
    /// Manage the ceilings on what can be approved
    Guardrail(guardrail::Guardrails),
    /// Settle charges whose outcome is unknown
    Charge(charge::Charge),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(long = "config", value_name = "FILE", default_value = "sayso.toml", global = true)]
    path: PathBuf,
}

impl ConfigFile {
    async fn database(&self) -> Result<Db> {
        Database::named_in(&self.path)?.open(Clock::default()).await
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn execute(command: Command) -> Result<()> {
    start_logging(match &command {
        Command::Demo(demo) if demo.tells_story() => LevelFilter::ERROR,
        _ => LevelFilter::INFO,
    })?;
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Init(init) => init.run().await,
        Command::Serve(config) => serve::run(&config.path).await,
        Command::Check(config) => check::run(&config.path),
        Command::User(user) => user.run().await,
        Command::Client(client) => client.run().await,
        Command::Work(work) => work.run().await,
        Command::Guardrail(guardrails) => guardrails.run().await,
        Command::Charge(charge) => charge.run().await,
    }
}

fn start_logging(default: LevelFilter) -> Result<()> {
    let level = match std::env::var("SAYSO_LOG").ok().filter(|level| !level.is_empty()) {
        Some(level) => {
            level.parse().ok().context("set SAYSO_LOG to off, error, warn, info, debug or trace")?
        }
        None => default,
    };
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .with_target(false)
        // Its report of a failed write would panic on the same closed pipe.
        .log_internal_errors(false)
        .init();
    Ok(())
}

#[cfg(test)]
mod tests {
    /// clap otherwise checks a subcommand only when it is used.
    #[test]
    fn every_command_is_well_formed() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
