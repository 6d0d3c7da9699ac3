//! `sayso serve`

use std::path::Path;
use std::pin::pin;

use anyhow::Result;
use sayso_db::Clock;

use crate::{App, Config, signals};

pub async fn run(config: &Path) -> Result<()> {
    let mut stop_requested = pin!(signals::stop_requested()?);
    let mut reload_requests = signals::Reloads::listen()?;
    let app = App::start(Config::load(config)?, Clock::default()).await?;
    tracing::info!("ready");
    loop {
        tokio::select! {
            () = &mut stop_requested => break,
            () = reload_requests.next() => match app.reload(Config::load(config)).await {
                Ok(()) => tracing::info!("reloaded"),
                Err(error) => tracing::error!("not reloaded; the old settings stay: {error:#}"),
            },
        }
    }
    tracing::info!("stopping");
    app.drain_and_stop().await;
    Ok(())
}
