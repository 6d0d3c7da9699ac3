//! The demo's directory: its keys, and a configuration file like any other.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use sayso_db::MasterKey;
use sayso_protocol::secret;

use super::certificates;
use crate::files;

pub const CONFIG: &str = "sayso.toml";
pub const SHOP_KEY: &str = "shop.key";
const DATABASE_URL: &str = "database.url";

/// Holds the options for which the configuration was written.
const WRITTEN_FOR: &str = "demo.options";

#[derive(Clone, Copy)]
pub struct Ports {
    pub server: u16,
    pub gateway: u16,
    pub shop: u16,
}

impl Ports {
    pub fn free() -> Result<Self> {
        let bind = || TcpListener::bind(address(0));
        let (server, gateway, shop) = (bind()?, bind()?, bind()?);
        Ok(Self {
            server: server.local_addr()?.port(),
            gateway: gateway.local_addr()?.port(),
            shop: shop.local_addr()?.port(),
        })
    }
}

pub fn address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub struct Setup {
    pub directory: PathBuf,
    pub ports: Ports,
    pub tls: bool,
    /// Remembered for later runs.
    pub database: Option<String>,
}

impl Setup {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn issuer(&self) -> String {
        self.origin(self.ports.server)
    }

    pub fn resource(&self) -> String {
        self.origin(self.ports.gateway)
    }

    pub fn mcp(&self) -> String {
        format!("{}/mcp", self.resource())
    }

    pub fn shop(&self) -> String {
        format!("http://{}", address(self.ports.shop))
    }

    fn origin(&self, port: u16) -> String {
        format!("{}://{}", if self.tls { "https" } else { "http" }, address(port))
    }

    /// Writes whatever an earlier run has not.
    pub fn write_files(&self) -> Result<()> {
        ensure!(
            self.path(WRITTEN_FOR).exists() || !self.path(CONFIG).exists(),
            "{} was not written by the demo; give the demo a directory of its own",
            self.path(CONFIG).display()
        );
        files::create_directory(&self.directory)?;
        for (name, key) in [("master.key", MasterKey::generate()?), (SHOP_KEY, secret::generate())]
        {
            if !self.path(name).exists() {
                files::create(&self.path(name), &format!("{key}\n"))?;
            }
        }
        if let Some(url) = &self.database {
            files::replace(&self.path(DATABASE_URL), &format!("{url}\n"))?;
        }
        if self.tls && !self.path(certificates::CA).exists() {
            certificates::write(&self.directory)?;
        }
        self.write_configuration()
    }

    fn write_configuration(&self) -> Result<()> {
        let (config, written_for) = (self.path(CONFIG), self.path(WRITTEN_FOR));
        let database = match self.path(DATABASE_URL).exists() {
            true => format!(r#"{{ file = "{DATABASE_URL}" }}"#),
            false => r#""sayso.db""#.to_owned(),
        };
        let options = format!("issuer = {}\ndatabase = {database}\n", self.issuer());
        if config.exists() {
            if fs::read_to_string(&written_for)? == options {
                return Ok(());
            }
            let previous = config.with_extension("toml.previous");
            fs::rename(&config, &previous)?;
            tracing::warn!("the options changed; the old configuration is {}", previous.display());
        }
        files::replace(&written_for, &options)?;
        files::create(&config, &self.configuration(&database))
    }

    fn configuration(&self, database: &str) -> String {
        let with_tls = |line| if self.tls { line } else { "" };
        include_str!("sayso.toml")
            .replace("$issuer", &self.issuer())
            .replace("$database", database)
            .replace("$extra_ca", with_tls("extra_ca = \"ca.pem\"\n"))
            .replace("$server_address", &address(self.ports.server).to_string())
            .replace("$gateway_address", &address(self.ports.gateway).to_string())
            .replace("$tls", with_tls("tls = { certificate = \"cert.pem\", key = \"key.pem\" }\n"))
            .replace("$resource", &self.resource())
            .replace("$shop", &self.shop())
    }
}
