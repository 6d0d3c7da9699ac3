//! `sayso policy`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use sayso_server::admin::{self, Ruling, Verdict};

use super::ConfigFile;
use crate::{Config, files, output};

#[derive(Args)]
pub struct Policy {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show what the policy says of a sample request, and which rule says it
    Explain {
        /// A JSON object: `action` (connect, step, work or guardrail), and any of `client`,
        /// `user`, `groups`, `resource`, `scope`, `risk` and `bounds`
        #[arg(value_name = "FILE")]
        sample: PathBuf,
        /// Print {"outcome": …, "approver": …, "rule": …, "problem": …}
        #[arg(long)]
        json: bool,
    },
    /// Print the Cedar schema that rules are checked against
    Schema,
}

impl Policy {
    pub async fn run(self) -> Result<()> {
        let settings = Config::load(&self.config.path)?.settings;
        match self.action {
            Action::Schema => {
                output::line(admin::policy_schema(&settings.types, &settings.policy_resources())?)
            }
            Action::Explain { sample, json } => {
                let db = self.config.database().await?;
                let verdict = admin::explain(&db, &settings, files::read_json(&sample)?).await;
                let verdict = verdict.with_context(|| sample.display().to_string())?;
                if json { output::json(&verdict) } else { show(verdict) }
            }
        }
    }
}

fn show(Verdict { outcome, rule, problem }: Verdict) -> Result<()> {
    let outcome = match outcome {
        Ruling::Approve => "approve automatically".to_owned(),
        Ruling::Ask => "ask the person".to_owned(),
        Ruling::AskPerson(name) => format!("ask {name}"),
        Ruling::AskGroup(name) => format!("ask the group {name}"),
        Ruling::AskProgram(name) => format!("ask the program {name}"),
        Ruling::Refuse => "refuse".to_owned(),
    };
    output::line(format!("Outcome  {outcome}"))?;
    output::line(format!("Rule     {}", rule.as_deref().unwrap_or("none matches")))?;
    problem.map_or(Ok(()), |problem| output::line(format!("Problem  {problem}")))
}
