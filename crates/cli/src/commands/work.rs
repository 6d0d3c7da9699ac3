//! `sayso work`

use anyhow::Result;
use clap::{Args, Subcommand};
use sayso_server::admin::{self, Overview};
use serde_json::{Value, json};

use super::ConfigFile;
use crate::config::Rules;
use crate::output;

#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the active works, the newest first
    List {
        /// Include those that have ended
        #[arg(long)]
        all: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a work's bounds, approver, spending and tasks, also after it has ended
    Show {
        /// Its work_id or evidence_ref
        id: String,
        /// Print a JSON array, since several works can share one evidence_ref
        #[arg(long)]
        json: bool,
    },
    /// Let a work go on that a charge above its reservation has paused
    Resume { id: String },
    /// Terminate a work, or one task, with everything below it
    End {
        /// A work_id, or a task_id that `show` gives
        id: String,
    },
}

impl Work {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        let types = || Rules::named_in(&self.config.path).map(|rules| rules.types);
        match self.action {
            Action::List { all, json } => {
                let works = admin::list_works(&db, &types()?, all).await?;
                match json {
                    true => output::json(&Vec::from_iter(works.iter().map(|it| to_json(it, [])))),
                    false => list("WORK ID", &works),
                }
            }
            Action::Show { id, json } => {
                let works = admin::find_works(&db, &types()?, &id).await?;
                match json {
                    true => output::json(&Vec::from_iter(works.iter().map(with_tasks))),
                    false => works.iter().try_for_each(show),
                }
            }
            Action::Resume { id } => {
                output::line(match admin::resume_work(&db, &admin::Party::Operator, &id).await? {
                    true => format!("Resumed {id}."),
                    false => format!("{id} is not paused."),
                })
            }
            Action::End { id } => {
                let earlier = admin::terminate(&db, &admin::Party::Operator, &id).await?;
                sayso_db::let_others_notice().await;
                output::line(match earlier {
                    None => format!("Terminated {id}. Its tokens no longer work."),
                    Some(reason) => format!("{id} had already ended: {reason}."),
                })
            }
        }
    }
}

fn with_tasks(work: &Overview) -> Value {
    let tasks = work.derived.iter().map(|task| {
        to_json(task, [("task_id", json!(task.id)), ("parent_id", json!(task.parent_id))])
    });
    to_json(work, [("tasks", tasks.collect())])
}

/// What a work and a task have in common, and `more`.
fn to_json<const N: usize>(work: &Overview, more: [(&str, Value); N]) -> Value {
    let spending = work.spending.iter().map(|total| {
        let [spent, limit, left] = &total.values;
        json!({"field": total.field, "spent": spent, "limit": limit, "left": left})
    });
    let common = [
        ("work_id", json!(work.work_id)),
        ("evidence_ref", json!(work.evidence_ref)),
        ("state", json!(work.state)),
        ("paused", json!(!work.pausing.is_empty())),
        ("client_id", json!(work.client_id)),
        ("client_name", json!(work.client_name)),
        ("person", json!(work.principal)),
        ("person_name", json!(work.principal_name)),
        ("as_itself", json!(work.sub.is_none())),
        ("approver", json!(work.approver)),
        ("approver_name", json!(work.approver_name)),
        ("locations", json!(work.locations)),
        ("instance", work.instance.clone()),
        ("spending", spending.collect()),
        ("created_at", json!(output::time(work.created_at))),
        ("expires_at", json!(output::time(work.expires_at))),
    ];
    common.into_iter().chain(more).collect()
}

fn state(work: &Overview) -> &str {
    if work.pausing.is_empty() { &work.state } else { "active, but paused" }
}

fn list(id_heading: &str, works: &[Overview]) -> Result<()> {
    let rows = works.iter().map(|work| {
        let spent: Vec<_> = work.spending.iter().map(|total| total.spent.as_str()).collect();
        let spent = if spent.is_empty() { "-".to_owned() } else { spent.join(", ") };
        let (id, state, headline) = (work.id.as_str(), state(work), work.headline());
        [id, state, &work.client_name, &work.approver_name, &spent, headline].map(str::to_owned)
    });
    output::table([id_heading, "STATE", "AGENT", "APPROVER", "SPENT", "BOUNDS"], rows)
}

fn show(work: &Overview) -> Result<()> {
    let fact = |label: &str, value: &str| output::line(format!("{label:<13} {value}"));
    output::line(work.headline())?;
    fact("work_id", &work.id)?;
    fact("evidence_ref", &work.evidence_ref)?;
    fact("State", state(work))?;
    fact("Agent", &format!("{} ({})", work.client_name, work.client_id))?;
    fact("Acts for", if work.sub.is_some() { &work.principal_name } else { "itself" })?;
    fact("Approved", &format!("{:.0} by {}", work.created_at, work.approver_name))?;
    fact("Expires", &format!("{:.0}", work.expires_at))?;
    for total in &work.spending {
        fact("Spent", &format!("{} of {}; {} left", total.spent, total.limit, total.left))?;
    }
    if let Some(description) = &work.description {
        description.rows.iter().try_for_each(|row| fact(&row.label, &row.words))?;
        description.open.iter().try_for_each(|sentence| fact("Left open", sentence))?;
    }
    if work.derived.is_empty() {
        return Ok(());
    }
    output::line("")?;
    list("TASK ID", &work.derived)
}
