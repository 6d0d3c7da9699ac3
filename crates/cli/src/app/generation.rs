//! The server and the gateway as one configuration makes them. A reload makes them anew.

use std::sync::Arc;

use anyhow::Result;
use sayso_db::{Db, Keyring};
use sayso_gateway::{Aliases, Gateway, Parts};
use sayso_net::{Handler, Shutdown, Switch, without_cors};
use sayso_protocol::metadata::ServerMetadata;
use sayso_server::Recheck;

use crate::Config;
use crate::operation::Node;

/// Where requests for each part go, from outside and from the other part.
#[derive(Default)]
pub struct Doors {
    pub server: Switch,
    pub gateway: Switch,
    pub public: Switch,
}

impl Doors {
    /// Lets go of the parts, which hold the doors in turn.
    pub fn close(&self) {
        self.server.replace(Handler::default());
        self.gateway.replace(Handler::default());
        self.public.replace(Handler::default());
    }
}

pub struct Generation {
    server: Option<(Handler, Arc<Keyring>)>,
    recheck: Option<Recheck>,
    public: Handler,
    gateway: Option<Arc<Gateway>>,
    aliases: Option<Aliases>,
    cors: bool,
}

impl Generation {
    /// Does all that can fail, and changes nothing that is being served.
    pub async fn build(
        config: Config,
        db: &Db,
        doors: &Doors,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let Config { settings, apis, master, mut outbound, operation, .. } = config;
        let (issuer, share) = (settings.issuer.clone(), operation.limits.requests_per_client.get());
        if config.server.is_some() {
            for prefix in [issuer.join("/"), ServerMetadata::url(&issuer)] {
                outbound.serve_locally(prefix, doors.server.handler());
            }
        }
        for prefix in apis.iter().flat_map(sayso_gateway::protocol_prefixes) {
            outbound.serve_locally(prefix, doors.gateway.handler());
        }
        let aliases = settings.discovery_aliases.then(|| Aliases::new(&apis, &issuer));
        let parts = Parts { issuer, db: db.clone(), master, outbound, shutdown: shutdown.clone() };

        let mut generation = Self {
            public: Handler::default(),
            server: None,
            recheck: None,
            gateway: None,
            aliases,
            cors: config.cors,
        };
        if config.gateway.is_some() {
            let gateway = Gateway::new(apis, &parts, share).await;
            generation.gateway = Some(gateway?);
        }
        if config.server.is_some() {
            let keys = sayso_server::open_keys(db, &parts.master, &settings.notifications).await?;
            let token_keys = Arc::clone(&keys.tokens);
            sayso_server::pin_meanings(db, &settings.types).await?;
            sayso_server::note_issuer(db, &settings.issuer).await?;
            let Parts { db, outbound, shutdown, master, .. } = parts;
            if settings.public_url.is_some() {
                let keys = sayso_server::open_keys(&db, &master, &settings.notifications).await?;
                generation.public = sayso_server::public_handler(
                    settings.clone(),
                    db.clone(),
                    keys,
                    &outbound,
                    shutdown.clone(),
                );
            }
            let (handler, recheck) =
                sayso_server::handler(settings, db, keys, &outbound, shutdown, share);
            generation.server = Some((handler, token_keys));
            generation.recheck = Some(recheck);
        }
        Ok(generation)
    }

    /// Returns what is left to do: ending what the new rules forbid.
    pub fn install(self, doors: &Doors, node: &Node) -> Option<Recheck> {
        let (server, keys) = self.server.unzip();
        let finish = |handler| if self.cors { handler } else { without_cors(handler) };
        doors.server.replace(finish(server.unwrap_or_default()));
        doors.public.replace(self.public);
        if let Some(gateway) = &self.gateway {
            doors.gateway.replace(finish(match self.aliases {
                Some(aliases) => aliases.around(gateway.handler()),
                None => gateway.handler(),
            }));
            // Last, because the server answers by asking the gateway for its keys.
            gateway.connect();
        }
        node.set_parts(keys, self.gateway);
        self.recheck
    }
}
