//! `sayso init`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use sayso_db::{Clock, MasterKey};
use sayso_protocol::{Identifier, is_loopback};

use crate::config::{Database, Role, loopback_address};
use crate::{files, output};

const TLS_KEYS: &str = r#"
tls = { certificate = "cert.pem", key = "key.pem" }
# Behind a proxy that ends TLS, remove `tls`, listen where the proxy sends, and declare it:
# proxies = ["10.0.0.0/8"]"#;

#[derive(Args)]
pub struct Init {
    /// Where to put the files; it is created if need be
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The server's public URL: https, or http on loopback for development
    #[arg(long, value_name = "URL")]
    issuer: Identifier,
}

impl Init {
    pub async fn run(self) -> Result<()> {
        let Self { directory, issuer } = &self;
        ensure!(
            issuer.is_https() || is_loopback(issuer.url()),
            "{issuer} is plain http, which is allowed only on loopback; use https"
        );
        ensure!(issuer.url().port() != Some(0), "{issuer} has port 0; choose a fixed port");
        let [config, key, database] =
            ["sayso.toml", "master.key", "sayso.db"].map(|name| directory.join(name));
        for path in [&config, &key, &database] {
            ensure!(
                !path.exists(),
                "{} already exists, and init never overwrites; choose another directory",
                path.display()
            );
        }

        let master = MasterKey::generate()?;
        files::create_directory(directory)?;
        files::create(&key, &format!("{master}\n"))?;
        files::create(&config, &self.configuration())?;
        let db = Database::at(&database)?.open(Role::Both, Clock::default()).await?;
        sayso_server::open_keys(&db, &master.parse()?, &Default::default()).await?;
        output::line(self.next_steps())
    }

    fn configuration(&self) -> String {
        let issuer = &self.issuer;
        let port = issuer.url().port_or_known_default().unwrap_or(443);
        let everywhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, port));
        let listen = loopback_address(issuer).unwrap_or(everywhere);
        let (tls, shop) = match issuer.is_https() {
            true => (TLS_KEYS, "https://shop.example".to_owned()),
            false => ("", format!("http://127.0.0.1:{}", port.checked_add(1).unwrap_or(8401))),
        };
        // The issuer goes in last, since its text could look like a placeholder.
        include_str!("init.toml")
            .replace("$server", &format!("listen = \"{listen}\"{tls}"))
            .replace("$shop", &shop)
            .replace("$issuer", issuer.as_str())
    }

    fn next_steps(&self) -> String {
        let directory = self.directory.display();
        let tls = match self.issuer.is_https() {
            true => {
                "\n  - Put the issuer's certificate chain in cert.pem and its key in key.pem.\
                 \n    Behind a proxy that ends TLS, set `listen` and `proxies` in sayso.toml instead."
            }
            false => "",
        };
        format!(
            "Wrote sayso.toml, master.key and sayso.db in: {directory}

Next, in that directory:{tls}
  - Declare your API in sayso.toml, which has examples, and run: sayso check
  - Add a person:  sayso user add alice --password-stdin < FILE
  - Add an agent:  sayso client add \"My agent\" --owner alice
  - Start:         sayso serve"
        )
    }
}
