//! `sayso charge`

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use sayso_gateway::{Outcome, settle_unknown, unknown_charges};
use sayso_server::admin::{Event, Noun, Verb};
use serde_json::json;

use super::ConfigFile;
use crate::output;

#[derive(Args)]
pub struct Charge {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the charges whose outcome is unknown. Each still counts against its budget
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Settle one, after looking in the API's own records
    Settle { id: String, verdict: Verdict },
}

#[derive(Clone, Copy, ValueEnum)]
enum Verdict {
    /// The API did it, so the amount stays spent
    Keep,
    /// The API did not do it, so the amount goes back to the budget
    Release,
}

impl Charge {
    pub async fn run(self) -> Result<()> {
        let db = self.config.ledger().await?;
        match self.action {
            Action::List { json: true } => {
                let charges = unknown_charges(&db).await?.into_iter().map(|it| {
                    json!({
                        "charge_id": it.id,
                        "resource": it.resource,
                        "client_id": it.client_id,
                        "subject": it.subject,
                        "request": it.request,
                        "amount": it.amount,
                        "created_at": output::time(it.created_at),
                    })
                });
                output::json(&Vec::from_iter(charges))
            }
            Action::List { json: false } => {
                let rows = unknown_charges(&db).await?.into_iter().map(|it| {
                    let (time, api) = (format!("{:.0}", it.created_at), it.resource.to_string());
                    [it.id, time, it.amount, api, it.request, it.subject]
                });
                output::table(["CHARGE ID", "TIME", "AMOUNT", "API", "REQUEST", "SUBJECT"], rows)
            }
            Action::Settle { id, verdict } => {
                let (outcome, done) = match verdict {
                    Verdict::Keep => (Outcome::Done, "Kept"),
                    Verdict::Release => (Outcome::Refused, "Released"),
                };
                ensure!(
                    settle_unknown(&db, &id, outcome).await?,
                    "no charge with an unknown outcome has the id `{id}`; see `sayso charge list`"
                );
                self.config.audit(&db, Event(Noun::Charge, Verb::Settled), &id, done).await?;
                output::line(format!("{done} {id}."))
            }
        }
    }
}
