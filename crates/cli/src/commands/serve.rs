//! `sayso serve`

use std::path::Path;

use anyhow::Result;
use sayso_db::Clock;

use crate::{App, Config, signals};

pub async fn run(config: &Path) -> Result<()> {
    let stop_requested = signals::stop_requested()?;
    let app = App::start(Config::load(config)?, Clock::default()).await?;
    tracing::info!("ready");
    stop_requested.await;
    tracing::info!("stopping");
    app.stop().await;
    Ok(())
}
