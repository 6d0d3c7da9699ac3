//! `sayso check`

use std::path::Path;

use anyhow::Result;

use crate::{Config, output};

pub fn run(path: &Path) -> Result<()> {
    let config = Config::load(path)?;
    output::line(format!("{} is valid.", path.display()))?;
    config.summary().iter().try_for_each(|line| output::line(format!("  {line}")))?;
    config.warnings().iter().try_for_each(|warning| output::line(format!("Note: {warning}.")))
}
