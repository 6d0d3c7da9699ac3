//! `sayso serve`

use std::path::Path;

use anyhow::Result;
use sayso_db::Clock;

use crate::signals::Signals;
use crate::{App, Config};

pub async fn run(config: &Path) -> Result<()> {
    let signals = Signals::listen()?;
    let loaded = Config::load(config)?;
    loaded.database.must_exist()?;
    let app = App::start(loaded, Clock::default()).await?;
    app.db().keep_reserve().await;
    tracing::info!("ready");
    signals.reload_until_stopped(&app, config).await;
    tracing::info!("stopping");
    app.drain_and_stop().await;
    Ok(())
}
