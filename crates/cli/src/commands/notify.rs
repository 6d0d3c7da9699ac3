//! `sayso notify`

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use sayso_server::notify::{Trial, try_channel};

use super::ConfigFile;
use crate::{Config, output};

#[derive(Args)]
pub struct Notify {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Send a test message now, and say why if it fails
    Test {
        /// `email`, `push`, or the name of a webhook or an approver
        channel: String,
        /// Whom to send it to. Slack, ntfy and approvers need nobody
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
}

impl Notify {
    pub async fn run(self) -> Result<()> {
        let Action::Test { channel, user } = self.action;
        let Config { settings, master, outbound, .. } = Config::load(&self.config.path)?;
        let means = (self.config.database().await?, &master, outbound);
        let mut failures = Vec::new();
        for Trial { to, failure } in try_channel(means, settings, &channel, user.as_deref()).await?
        {
            match failure {
                None => output::line(format!("Sent to {to}."))?,
                Some(cause) => failures.push(format!("not sent to {to}: {cause}")),
            }
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }
}
