//! The command line: a file for each group of commands.

mod account;
mod allowance;
mod audit;
mod backup;
mod call;
mod charge;
mod check;
mod client;
mod content;
mod demo;
mod explain;
mod guardrail;
mod import;
mod init;
mod key;
mod login;
mod move_database;
mod notify;
mod policy;
mod recover;
mod run;
mod serve;
mod status;
mod stdio;
mod up;
mod user;
mod work;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};
use sayso_db::{Clock, Db};
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

use crate::config::{Database, Role};
use crate::{logging, output, shell};

/// Lets an AI agent act for a person without being trusted
#[derive(Parser)]
#[command(name = "sayso", version)]
struct Cli {
    /// The configuration file, for the commands that read one
    // clap hands this down to the command's own argument with the same id.
    #[arg(id = "config", long = "config", value_name = "FILE")]
    _config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// See an agent ask for approval, with the real server, gateway and agent
    Demo(demo::Demo),
    /// Put the MCP servers of Claude, Cursor or VS Code behind Sayso, and serve them until stopped
    Up(up::Up),
    /// Stop `sayso up`, and give each client its own configuration back
    Down(up::Down),
    /// Show the servers, requests and plans of `sayso up`, and what to fix
    Status(status::Status),
    /// Start an agent so that it cannot read or change Sayso's state
    Run(run::Run),
    /// Be an MCP server on standard input and output, for a client that cannot use HTTP
    Stdio(stdio::Stdio),
    /// Write a configuration file, a master key and a database
    Init(init::Init),
    /// Run the authorization server and the gateway. SIGHUP reloads the configuration
    Serve(ConfigFile),
    /// Validate the configuration, and print what it would serve
    Check(ConfigFile),
    /// Write starter rules from an OpenAPI document, a GraphQL schema or an MCP server
    Import(import::Import),
    /// Log in to an API, for `sayso call`
    Login(login::Login),
    /// Send a request as an agent, and wait if a person must approve it
    Call(call::Call),
    /// Show what the gateway would do with a request, without forwarding it
    Explain(explain::Explain),
    /// Manage the people who approve
    User(user::User),
    /// List and unlink people's own accounts at APIs
    Account(account::Account),
    /// Manage the agents that may ask
    Client(client::Client),
    /// List, show and end the bounded works that people have approved
    Work(work::Work),
    /// Manage the ceilings on what can be approved
    Guardrail(guardrail::Guardrails),
    /// Try the review policy on a sample request, and print its schema
    Policy(policy::Policy),
    /// Try a notification channel
    Notify(notify::Notify),
    /// List, export and verify decisions, endings and administrative changes
    Audit(audit::Audit),
    /// Cap what a person or an agent spends in a day, week or month
    Allowance(allowance::Allowance),
    /// List charges, settle those whose outcome is unknown, and record refunds
    Charge(charge::Charge),
    /// List and rotate signing keys, and change the master key
    Key(key::Key),
    /// Copy an SQLite database, also while the server runs
    Backup(backup::Backup),
    /// Make a restored database safe: end the tokens, works, connections and logins in it
    Recover(ConfigFile),
    /// Move everything from SQLite to an empty PostgreSQL database, with the server stopped
    MoveDatabase(move_database::MoveDatabase),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(id = "config", long = "config", value_name = "FILE", global = true)]
    #[arg(env = "SAYSO_CONFIG", default_value = "sayso.toml")]
    path: PathBuf,
}

impl ConfigFile {
    /// The server's database.
    async fn database(&self) -> Result<Db> {
        self.open(Role::has_server, "server").await
    }

    async fn ledger(&self) -> Result<Db> {
        self.open(Role::has_gateway, "gateway").await
    }

    async fn any_database(&self) -> Result<Db> {
        self.open(|_| true, "").await
    }

    /// A gateway on its own keeps no audit log.
    async fn audit(
        &self,
        db: &Db,
        event: sayso_server::admin::Event,
        subject: &str,
        summary: &str,
    ) -> Result<()> {
        if Database::named_in(&self.path)?.1.has_server() {
            sayso_server::admin::record_change(
                db,
                &sayso_server::admin::Party::Operator,
                event,
                subject,
                summary,
            )
            .await?;
        }
        Ok(())
    }

    async fn open(&self, runs_part: fn(Role) -> bool, part: &str) -> Result<Db> {
        let (database, role) = Database::named_in(&self.path)?;
        let file = self.path.display();
        ensure!(runs_part(role), "the `role` in {file} has no {part}; use the {part}'s own file");
        database.must_exist()?;
        database.open(role, Clock::default()).await
    }
}

/// The definition of the command line, to parse one without running it.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| in_runtime(command)));
    if let Ok(Err(error)) = &outcome {
        logging::last_words(&format!("{error:#}"));
    }
    logging::flush();
    match outcome {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => shell::exit_code(&error),
        Err(panic) => panic::resume_unwind(panic),
    }
}

fn in_runtime(command: Command) -> Result<()> {
    // On one core, this scheduler runs each stage of the waiting requests together, which is faster.
    let has_one_core = std::thread::available_parallelism().is_ok_and(|it| it.get() == 1);
    let mut runtime = match command {
        Command::Serve(_) if has_one_core => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };

    runtime.enable_all().build()?.block_on(execute(command))
}

async fn execute(command: Command) -> Result<()> {
    logging::start(match &command {
        Command::Demo(demo) if demo.tells_story() => LevelFilter::ERROR,
        Command::Up(_) => LevelFilter::WARN,
        Command::Status(_) => LevelFilter::ERROR,
        _ => LevelFilter::INFO,
    })?;
    if matches!(command, Command::Serve(_) | Command::Demo(_) | Command::Up(_)) {
        logging::never_block()?;
    }
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Up(up) => up.run().await,
        Command::Down(down) => down.run().await,
        Command::Status(status) => status.run().await,
        Command::Run(run) => run.run(),
        Command::Stdio(stdio) => stdio.run().await,
        Command::Init(init) => init.run().await,
        Command::Serve(config) => serve::run(&config.path).await,
        Command::Check(config) => check::run(&config.path),
        Command::Import(import) => import.run().await,
        Command::Login(login) => login.run().await,
        Command::Call(call) => call.run().await,
        Command::Explain(explain) => explain.run().await,
        Command::User(user) => user.run().await,
        Command::Account(account) => account.run().await,
        Command::Client(client) => client.run().await,
        Command::Work(work) => work.run().await,
        Command::Guardrail(guardrails) => guardrails.run().await,
        Command::Policy(policy) => policy.run().await,
        Command::Notify(notify) => notify.run().await,
        Command::Audit(audit) => audit.run().await,
        Command::Allowance(allowance) => allowance.run().await,
        Command::Charge(charge) => charge.run().await,
        Command::Key(key) => key.run().await,
        Command::Backup(backup) => backup.run(),
        Command::Recover(config) => recover::run(&config).await,
        Command::MoveDatabase(moving) => moving.run().await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sayso", &mut script);
            output::bytes(&script)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Cli, CommandFactory};

    #[test]
    fn every_listing_has_json() {
        let cli = Cli::command();
        let actions = cli.get_subcommands().flat_map(clap::Command::get_subcommands);
        let listings =
            Vec::from_iter(actions.filter(|it| ["list", "show"].contains(&it.get_name())));
        assert!(!listings.is_empty());
        for listing in listings {
            assert!(listing.get_arguments().any(|it| it.get_long() == Some("json")), "{listing:?}");
        }
    }

    /// clap otherwise checks a subcommand only when it is used.
    #[test]
    fn every_command_is_well_formed() {
        Cli::command().debug_assert();
    }
}
