//! The running product: the server and the gateway, together or alone, on one database.

mod generation;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use generation::{Doors, Generation};
use sayso_db::{Clock, Db};
use sayso_net::{Certificate, Listener, Shutdown, Switch};

use crate::Config;
use crate::config::{Endpoint, Fixed};
use crate::operation::{self, Node, Part};
use crate::recovery::recover;

/// How long open connections get to finish. A forwarded request is waited for beyond this.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Serves in the background until [`App::stop`].
#[must_use]
pub struct App {
    node: Arc<Node>,
    shutdown: Shutdown,
    doors: Doors,
    /// The server's and the gateway's.
    certificates: [Option<Certificate>; 2],
    fixed: Fixed,
    drain: Duration,
}

impl App {
    /// Returns once every listener accepts requests.
    pub async fn start(config: Config, clock: Clock) -> Result<Self> {
        let settings = &config.operation;
        let bind = |endpoint: &Option<Endpoint>| -> Result<Option<Listener>> {
            let listener = endpoint.as_ref().map(Endpoint::bind).transpose()?;
            let listener = listener.map(|it| it.with_idle_timeout(settings.idle_timeout()));
            Ok(listener.map(|it| it.with_connections(settings.limits.connections.get())))
        };
        let (server, gateway) = (bind(&config.server)?, bind(&config.gateway)?);
        let (monitoring, public) = (bind(&config.monitoring)?, bind(&config.public)?);

        let db = config.database.open(config.role, clock).await?;
        if db.is_restored().await? {
            for line in recover(&db, &config.master, config.role).await? {
                tracing::warn!("{line}");
            }
        }
        let app = Self {
            node: Arc::new(Node::new(db, config.role, &settings.limits)),
            shutdown: Shutdown::default(),
            doors: Doors::default(),
            certificates: [&server, &gateway].map(|it| it.as_ref().map(Listener::certificate)),
            fixed: config.fixed(),
            drain: settings.drain(),
        };
        let pruning = operation::prune(Arc::clone(&app.node), settings.keep_records());
        if let Err(error) = app.apply(config).await {
            app.stop().await;
            return Err(error);
        }
        app.serve(server, Part::Server, &app.doors.server);
        app.serve(gateway, Part::Gateway, &app.doors.gateway);
        app.serve(public, Part::Public, &app.doors.public);
        if let Some(listener) = monitoring {
            listener.serve(operation::monitoring(&app.node), &app.shutdown);
        }
        app.shutdown.tasks.spawn(app.shutdown.begun.clone().run_until_cancelled_owned(pruning));
        Ok(app)
    }

    pub fn db(&self) -> &Db {
        &self.node.db
    }

    /// Takes on a configuration without dropping a request. If it is refused, the old one stays whole.
    pub async fn reload(&self, config: Result<Config>) -> Result<()> {
        let outcome = async {
            let config = config?;
            if let Some(setting) = self.fixed.first_change(&config.fixed()) {
                bail!("{setting} has changed, which takes a restart");
            }
            self.apply(config).await
        };
        let outcome = outcome.await;
        self.node.metrics.reloaded(outcome.is_ok());
        outcome
    }

    /// Reports not ready, goes on serving for the configured time, and then finishes what is left.
    pub async fn drain_and_stop(self) {
        self.node.begin_draining();
        tokio::time::sleep(self.drain).await;
        self.stop().await;
    }

    /// Stops listening, and waits for requests in progress.
    pub async fn stop(self) {
        if !self.shutdown.run(STOP_PATIENCE).await {
            tracing::warn!("stopping with connections still open");
        }
        self.doors.close();
        self.node.set_parts(None, None);
    }

    async fn apply(&self, config: Config) -> Result<()> {
        let (summary, warnings) = (config.summary(), config.warnings());
        let identities = [&config.server, &config.gateway].map(|it| it.as_ref()?.tls());
        let generation = Generation::build(config, self.db(), &self.doors, &self.shutdown).await?;
        let recheck = generation.install(&self.doors, &self.node);
        for (certificate, identity) in self.certificates.iter().zip(identities) {
            certificate.as_ref().inspect(|certificate| certificate.replace(identity));
        }
        summary.iter().for_each(|line| tracing::info!("{line}"));
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if let Some(recheck) = recheck {
            let unfinished = "the configuration is in effect, but not all that it forbids has \
                              been ended; reload or start again";
            Box::pin(recheck.run()).await.context(unfinished)?;
        }
        Ok(())
    }

    fn serve(&self, listener: Option<Listener>, part: Part, door: &Switch) {
        if let Some(listener) = listener {
            listener.serve(operation::front(&self.node, part, door.handler()), &self.shutdown);
        }
    }
}
