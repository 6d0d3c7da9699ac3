//! `sayso recover`

use anyhow::Result;

use super::ConfigFile;
use crate::config::{Database, master_key_named_in};
use crate::output;
use crate::recovery::recover;

pub async fn run(config: &ConfigFile) -> Result<()> {
    let (master, (_, role)) =
        (master_key_named_in(&config.path)?, Database::named_in(&config.path)?);
    let report = recover(&config.any_database().await?, &master, role).await?;
    sayso_db::let_others_notice().await;
    report.into_iter().try_for_each(output::line)
}
