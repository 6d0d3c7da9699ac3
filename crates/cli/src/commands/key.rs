//! `sayso key`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use sayso_db::{KeyInfo, KeyState, MasterKey};
use sayso_server::admin::{Event, Noun, Verb};
use serde_json::{Value, json};

use super::ConfigFile;
use crate::config::master_key_named_in;
use crate::{files, output};

#[derive(Args)]
pub struct Key {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the keys that sign access tokens, challenges and evidence
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Replace the signing keys. Old and new overlap, so no request is refused
    Rotate {
        /// Only the key with this purpose, as `list` shows it
        #[arg(long)]
        purpose: Option<String>,
        /// For a leak: void the old keys at once, and all that they signed. Without --purpose,
        /// that includes every record of evidence
        #[arg(long)]
        leaked: bool,
    },
    /// Seal the signing keys under another master key
    ChangeMaster {
        /// The file that holds the new key. If there is none, a key is made and written there
        #[arg(value_name = "FILE")]
        new_key: PathBuf,
    },
}

impl Key {
    pub async fn run(self) -> Result<()> {
        let db = self.config.any_database().await?;
        let master = || master_key_named_in(&self.config.path);
        match self.action {
            Action::List { json: true } => {
                output::json(&Vec::from_iter(sayso_db::list_keys(&db).await?.iter().map(to_json)))
            }
            Action::List { json: false } => table(sayso_db::list_keys(&db).await?),
            Action::Rotate { purpose, leaked } => {
                let (master, which) = (master()?, purpose.as_deref());
                let (event, added) = match leaked {
                    true => (
                        Verb::Leaked,
                        sayso_db::rotate_keys_immediately(&db, &master, which).await?,
                    ),
                    false => (Verb::Rotated, sayso_db::rotate_keys(&db, &master, which).await?),
                };
                for key in &added {
                    self.config.audit(&db, Event(Noun::Key, event), &key.id, &key.purpose).await?;
                }
                table(added)
            }
            Action::ChangeMaster { new_key } => {
                let (old, name) = (master()?, new_key.display());
                // On disk before anything depends on it.
                if !new_key.exists() {
                    files::create(
                        &std::path::absolute(&new_key)?,
                        &(MasterKey::generate()? + "\n"),
                    )?;
                }
                let new =
                    fs::read_to_string(&new_key).with_context(|| format!("cannot read {name}"))?;
                let new = new.trim_start_matches('\u{feff}').parse();
                let new = new.with_context(|| name.to_string())?;
                let count = sayso_db::change_master_key(&db, &old, &new).await?;
                self.config.audit(&db, Event(Noun::Key, Verb::MasterChanged), "", "").await?;
                output::line(format!(
                    "Signing keys now sealed under {name}: {count}.\n\
                     Point `master_key` at it on every node, and reload them. Keep the old key for \
                     as long as you keep older backups."
                ))
            }
        }
    }
}

fn to_json(key: &KeyInfo) -> Value {
    let (state, signs_from, published_until) = match key.state {
        KeyState::Upcoming { signs_from } => ("upcoming", Some(signs_from), None),
        KeyState::Signing => ("signing", None, None),
        KeyState::Retiring { published_until } => ("retiring", None, Some(published_until)),
        KeyState::Retired => ("retired", None, None),
        KeyState::Leaked => ("leaked", None, None),
    };
    json!({
        "key_id": key.id,
        "purpose": key.purpose,
        "state": state,
        "signs_from": signs_from.map(output::time),
        "published_until": published_until.map(output::time),
    })
}

fn table(keys: Vec<KeyInfo>) -> Result<()> {
    let rows = keys.into_iter().map(|KeyInfo { purpose, id, state }| {
        let state = match state {
            KeyState::Upcoming { signs_from } => format!("signs from {signs_from:.0}"),
            KeyState::Signing => "signing".to_owned(),
            KeyState::Retiring { published_until } => {
                format!("published until {published_until:.0}")
            }
            KeyState::Retired => "retired".to_owned(),
            KeyState::Leaked => "leaked".to_owned(),
        };
        [purpose, id, state]
    });
    output::table(["PURPOSE", "KEY ID", "STATE"], rows)
}
