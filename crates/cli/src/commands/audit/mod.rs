//! `sayso audit`

mod line;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use line::Line;
use sayso_db::Db;
use sayso_protocol::text;
use sayso_server::admin::{self, Entry, EntryKind, EvidenceKeys, Filter, Party};

use super::ConfigFile;
use crate::config::master_key_named_in;
use crate::output::{JsonArray, Table};
use crate::{files, output};

const ALIGNED_ROWS: usize = 500;

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List entries, the oldest first
    List {
        #[command(flatten)]
        matching: Matching,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print entries as JSON Lines, each decision with its signed record
    Export(Matching),
    /// Check the signed record of each decision, and fail if any does not hold
    Verify {
        /// Check this export instead of the database
        #[arg(conflicts_with = "Matching")]
        file: Option<PathBuf>,
        /// The output of `sayso audit keys`. With it, no configuration is needed
        #[arg(long, value_name = "FILE", requires = "file")]
        keys: Option<PathBuf>,
        #[command(flatten)]
        matching: Matching,
    },
    /// Print the public keys of all records, past and present, as a JWK Set
    Keys,
}

#[derive(Args)]
struct Matching {
    /// Only entries of this kind
    #[arg(long)]
    kind: Option<Kind>,
    /// Like work.approved or client.removed
    #[arg(long, value_parser = PossibleValuesParser::new(admin::Event::all().map(String::from)), hide_possible_values = true)]
    event: Option<String>,
    /// What concerns this person, and what they did
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// What concerns the agent with this id or name
    #[arg(long, value_name = "CLIENT")]
    client: Option<String>,
    /// An entry_id, which an evidence_ref is, or a target, such as a work_id
    #[arg(long)]
    id: Option<String>,
    /// From this time, like 2027-01-31 (in UTC) or 2027-01-31T09:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Decision,
    Ending,
    Change,
}

pub(super) fn time(text: &str) -> Result<Timestamp, jiff::Error> {
    if text.contains(':') {
        return text.parse();
    }
    Ok(text.parse::<Date>()?.to_zoned_datetime(TimeZone::UTC)?.timestamp())
}

impl Audit {
    pub async fn run(self) -> Result<()> {
        let config = &self.config;
        match self.action {
            Action::List { matching, json: true } => {
                let mut array = JsonArray::default();
                let print = |entry: &Entry| {
                    array.push(&Line::from(Entry { evidence: None, ..entry.clone() }))
                };
                matching.each(&config.database().await?, print).await?;
                array.end()
            }
            Action::List { matching, json: false } => {
                table(&config.database().await?, matching).await
            }
            Action::Export(matching) => {
                let print = |entry: &Entry| output::json(&Line::from(entry.clone()));
                matching.each(&config.database().await?, print).await
            }
            Action::Keys => output::json(stored_keys(config).await?.document()),
            Action::Verify { file, keys, matching } => {
                let keys = match keys {
                    Some(path) => EvidenceKeys::exported(files::read_json(&path)?)?,
                    None => stored_keys(config).await?,
                };
                let (mut good, mut bad) = (0_u64, 0_u64);
                let check = |entry: &Entry| {
                    match keys.verify(entry) {
                        Ok(is_signed) => good += u64::from(is_signed),
                        Err(why) => {
                            bad += 1;
                            output::line(text::plain(&format!("{}: {why}", entry.id), 300))?;
                        }
                    }
                    Ok(())
                };
                match file {
                    Some(path) => {
                        each_line(&path, check).with_context(|| path.display().to_string())?
                    }
                    None => matching.each(&config.database().await?, check).await?,
                }
                ensure!(bad == 0, "Records that do not hold: {bad} of {}.", good + bad);
                ensure!(good > 0, "No decision matches, so nothing was verified.");
                output::line(format!("Records verified: {good}."))
            }
        }
    }
}

impl Matching {
    async fn each(self, db: &Db, mut take: impl FnMut(&Entry) -> Result<()>) -> Result<()> {
        let Self { kind, event, user, client, id, since, until } = self;
        let client_id = match client {
            Some(client) => Some(admin::audited_client(db, &client).await?),
            None => None,
        };
        let kind = kind.map(|kind| match kind {
            Kind::Decision => EntryKind::Decision,
            Kind::Ending => EntryKind::Ending,
            Kind::Change => EntryKind::Change,
        });
        let (filter, mut last) = (Filter { kind, event, user, client_id, id, since, until }, None);
        loop {
            let mut page = admin::search_audit(db, &filter, last.as_ref()).await?;
            page.iter().try_for_each(&mut take)?;
            last = page.pop();
            if last.is_none() {
                return Ok(());
            }
        }
    }
}

fn each_line(path: &Path, mut take: impl FnMut(&Entry) -> Result<()>) -> Result<()> {
    for (number, line) in (1..).zip(BufReader::new(File::open(path)?).lines()) {
        let line = line?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            let entry = serde_json::from_str::<Line>(line).map(Entry::from);
            take(&entry.with_context(|| format!("line {number} is not an entry of an export"))?)?;
        }
    }
    Ok(())
}

async fn stored_keys(config: &ConfigFile) -> Result<EvidenceKeys> {
    let master = master_key_named_in(&config.path)?;
    Ok(EvidenceKeys::stored(&config.database().await?, &master).await?)
}

async fn table(db: &Db, matching: Matching) -> Result<()> {
    let people = admin::list_people(db).await?.into_iter();
    let names: HashMap<_, _> = people.map(|it| (it.sub, it.username)).collect();
    let name = |sub: &String| names.get(sub).unwrap_or(sub).clone();
    let row = |entry: &Entry| {
        let by =
            if let Party::Person(sub) = &entry.actor { name(sub) } else { entry.actor.to_string() };
        let person = entry.principal.as_ref().map_or("-".to_owned(), name);
        let (time, summary) = (format!("{:.0}", entry.time), text::plain(&entry.line(), 100));
        [time, entry.event.into(), by, person, entry.subject.clone(), summary]
    };
    let (mut table, mut rows) =
        (Table::new(["TIME", "EVENT", "ACTOR", "PERSON", "TARGET", "SUMMARY"]), Vec::new());
    let print = |entry: &Entry| {
        rows.push(row(entry));
        if rows.len() < ALIGNED_ROWS { Ok(()) } else { table.print(rows.drain(..)) }
    };
    matching.each(db, print).await?;
    table.print(rows)
}
