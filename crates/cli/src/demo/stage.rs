//! The server, the gateway and the shop, running together.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use sayso_db::{Clock, Db};
use sayso_net::{Listener, Shutdown};

use super::cast::Cast;
use super::setup::{self, Setup};
use super::shop;
use crate::{App, Config};

const SHOP_PATIENCE: Duration = Duration::from_secs(1);

pub struct Stage {
    pub cast: Cast,
    pub app: App,
    shop: Shutdown,
}

impl Stage {
    pub async fn start(setup: &Setup) -> Result<Self> {
        let address = setup::address(setup.ports.shop);
        let listener = Listener::bind(address, None, &[])
            .with_context(|| format!("the shop cannot listen on {address}; try another --port"))?;
        setup.write_files()?;
        let key = fs::read_to_string(setup.path(setup::SHOP_KEY))?;
        let shop = Shutdown::default();
        listener.serve(shop::router(key.trim()), &shop);

        let app = App::start(Config::load(setup.path(setup::CONFIG))?, Clock::default()).await?;
        let cast = Cast::recall_or_create(app.db(), &setup.path("cast.json")).await?;
        Ok(Self { cast, app, shop })
    }

    pub fn db(&self) -> &Db {
        self.app.db()
    }

    pub async fn stop(self) {
        self.app.stop().await;
        self.shop.run(SHOP_PATIENCE).await;
    }
}
