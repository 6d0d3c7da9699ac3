//! The running product: the server and the gateway, on one database.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use sayso_db::{Clock, Db};
use sayso_gateway::Parts;
use sayso_net::Shutdown;
use sayso_protocol::metadata::ServerMetadata;
use sayso_server::Settings;

use crate::Config;

/// How long requests in progress get to finish.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Serves in the background until [`App::stop`].
#[must_use]
pub struct App {
    parts: Parts,
}

impl App {
    /// Returns once both listeners accept requests.
    pub async fn start(config: Config, clock: Clock) -> Result<Self> {
        let server_listener = config.server.bind()?;
        let gateway_listener = config.gateway.as_ref().map(|it| it.bind()).transpose()?;
        let summary = config.summary();
        let warning = config.warning();

        let app = Self {
            parts: Parts {
                issuer: config.settings.issuer.clone(),
                db: config.database.open(clock).await?,
                master: config.master,
                outbound: config.outbound,
                shutdown: Shutdown::default(),
            },
        };
        let server = app.server(config.settings).await?;
        if let Some(listener) = gateway_listener {
            match sayso_gateway::router(config.apis, &app.parts).await {
                Ok(gateway) => listener.serve(gateway, &app.parts.shutdown),
                Err(error) => {
                    app.stop().await;
                    return Err(error).context("cannot start the gateway");
                }
            }
        }
        server_listener.serve(server, &app.parts.shutdown);

        summary.iter().for_each(|line| tracing::info!("{line}"));
        warning.inspect(|warning| tracing::warn!("{warning}"));
        Ok(app)
    }

    pub fn db(&self) -> &Db {
        &self.parts.db
    }

    /// Stops listening, and waits a while for requests in progress.
    pub async fn stop(self) {
        if !self.parts.shutdown.run(STOP_PATIENCE).await {
            tracing::warn!("stopping with requests still in progress");
        }
        self.parts.outbound.stop_serving_locally();
    }

    async fn server(&self, settings: Settings) -> Result<Router> {
        let Parts { issuer, db, master, outbound, shutdown } = &self.parts;
        sayso_server::pin_meanings(db, &settings.types).await?;
        let keys = sayso_server::open_keys(db, master).await?;
        let router = sayso_server::router(settings, db.clone(), keys, outbound, shutdown.clone());
        for prefix in [issuer.join("/"), ServerMetadata::url(issuer)] {
            outbound.serve_locally(prefix, router.clone());
        }
        Ok(router)
    }
}
