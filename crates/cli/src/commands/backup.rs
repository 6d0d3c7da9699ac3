//! `sayso backup`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::ConfigFile;
use crate::config::Database;
use crate::output;

#[derive(Args)]
pub struct Backup {
    #[command(flatten)]
    config: ConfigFile,
    /// The file to write, which must not exist
    file: PathBuf,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let (name, (database, _)) = (self.file.display(), Database::named_in(&self.config.path)?);
        sayso_db::backup(database.location(), &self.file)
            .with_context(|| format!("cannot back up {database} to {name}"))?;
        output::line(format!(
            "Wrote {name}. It is of use only with the master key; keep that apart."
        ))
    }
}
