//! `sayso guardrail`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use sayso_bounds::{Guardrail, Types};
use sayso_db::Db;
use sayso_server::admin::{self, Party, Reach, StoredGuardrail};
use serde_json::{Value, json};

use super::ConfigFile;
use crate::config::Rules;
use crate::{files, output};

#[derive(Args)]
pub struct Guardrails {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Set a ceiling on every work of one type
    Add {
        /// A JSON object with `type` and `boundary`
        file: PathBuf,
        /// Supersede this guardrail in the same step, to tighten or relax it
        #[arg(long, value_name = "ID")]
        replace: Option<String>,
        /// Print {"guardrail_id": …, "works_ended": …}
        #[arg(long)]
        json: bool,
    },
    /// List the guardrails in effect, also those that clients proposed
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a guardrail. No work ends, and none grows
    Remove { id: String },
}

impl Guardrails {
    pub async fn run(self) -> Result<()> {
        let Rules { types, guardrails: settings } = Rules::named_in(&self.config.path)?;
        let db = self.config.database().await?;
        match self.action {
            Action::Add { file, replace, json } => {
                let guardrail = types.guardrail(&files::read_json(&file)?);
                let guardrail = guardrail.with_context(|| file.display().to_string())?;
                let added = admin::add_guardrail(
                    &db,
                    &Party::Operator,
                    &types,
                    &settings,
                    &guardrail,
                    replace.as_deref(),
                );
                let (id, ended) = added.await?;
                sayso_db::let_others_notice().await;
                if json {
                    return output::json(&json!({"guardrail_id": id, "works_ended": ended}));
                }
                output::line(format!("Added {id}: {}.", headline(&db, &guardrail)))?;
                output::line(match settings.end_exceeding_works {
                    true => format!("Works that exceeded it, now terminated: {ended}."),
                    false => "Works that are already active go on.".to_owned(),
                })
            }
            Action::List { json: true } => {
                let guardrails = admin::list_guardrails(&db).await?;
                output::json(&Vec::from_iter(guardrails.into_iter().map(to_json)))
            }
            Action::List { json: false } => list(&db, &types).await,
            Action::Remove { id } => {
                admin::remove_guardrail(&db, &Party::Operator, &id).await?;
                output::line(format!("Removed {id}."))
            }
        }
    }
}

fn headline(db: &Db, guardrail: &Guardrail) -> String {
    guardrail.describe(db.clock().now(), &TimeZone::UTC).headline
}

fn to_json(standing: StoredGuardrail) -> Value {
    let applies_to = match standing.applies_to {
        Reach::Everyone => "everyone".to_owned(),
        Reach::Client(id) => Party::Client(id).to_string(),
        Reach::Person(sub) => Party::Person(sub).to_string(),
    };
    json!({
        "guardrail_id": standing.id,
        "applies_to": applies_to,
        "proposer": standing.proposer,
        "guardrail": standing.guardrail,
        "created_at": output::time(standing.created_at),
    })
}

async fn list(db: &Db, types: &Types) -> Result<()> {
    let people = admin::list_people(db).await?;
    let rows = admin::list_guardrails(db).await?.into_iter().map(|standing| {
        let reach = match standing.applies_to {
            Reach::Everyone => "everyone".to_owned(),
            Reach::Client(id) => format!("client {id}"),
            Reach::Person(sub) => {
                let person = people.iter().find(|person| person.sub == sub);
                format!("user {}", person.map_or(&sub, |person| &person.username))
            }
        };
        let bounds = match types.guardrail(&standing.guardrail) {
            Ok(guardrail) => headline(db, &guardrail),
            Err(why) => format!("blocks its type until it is removed, because {why}"),
        };
        [standing.id, reach, bounds]
    });
    output::table(["GUARDRAIL ID", "APPLIES TO", "BOUNDS"], rows)
}
