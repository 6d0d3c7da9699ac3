//! Writing a configuration and starting on it.

use std::fs;

use axum::Router;
use sayso_db::{Clock, MasterKey};
use tempfile::TempDir;

use super::{Foreign, Port, Upstream, World, place};

#[derive(Default)]
pub struct Setup {
    toml: String,
    foreign_toml: String,
    server_toml: String,
    files: Vec<(String, String)>,
    upstream: Option<Router>,
    issuer_path: String,
    tls: bool,
    is_named: bool,
}

impl Setup {
    /// Adds to `sayso.toml`, top-level keys first. `$issuer`, `$gateway`, `$upstream` and
    /// `$foreign` stand for those URLs, here and in files.
    pub fn toml(mut self, text: &str) -> Self {
        self.toml += &format!("{text}\n");
        self
    }

    /// Adds to the `[[resource]]` of the foreign resource.
    pub fn foreign_toml(self, text: &str) -> Self {
        Self { foreign_toml: text.to_owned(), ..self }
    }

    pub fn policy(mut self, rules: &str) -> Self {
        self.server_toml += "policy = \"policy.cedar\"\n";
        self.file("policy.cedar", rules)
    }

    /// Writes a file beside `sayso.toml`.
    pub fn file(mut self, name: &str, text: &str) -> Self {
        self.files.push((name.to_owned(), text.to_owned()));
        self
    }

    /// Serves `router` at `$upstream`.
    pub fn upstream(self, router: Router) -> Self {
        Self { upstream: Some(router), ..self }
    }

    pub fn issuer_path(self, path: &str) -> Self {
        Self { issuer_path: path.to_owned(), ..self }
    }

    /// Names the issuer `localhost`, since passkeys need a domain.
    pub fn named(self) -> Self {
        Self { is_named: true, ..self }
    }

    /// Puts the server and the gateway on TLS, with the certificate in `cert.pem`.
    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    pub async fn start(mut self) -> World {
        let (ports, clock) = ([Port::free(), Port::free()], Clock::default());
        let [server_address, gateway_address] =
            ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
        let scheme = if self.tls { "https" } else { "http" };
        let host = if self.is_named { "localhost" } else { "127.0.0.1" };
        let issuer = format!("{scheme}://{host}:{}{}", ports[0].number, self.issuer_path);
        let gateway = format!("{scheme}://{gateway_address}");
        let foreign = Foreign::start(&issuer, &clock).await;
        let resource = if self.upstream.is_some() { &gateway } else { &foreign.id }.clone();
        let upstream = Upstream::start(self.upstream.take().unwrap_or_default()).await;

        let ca = self.tls.then(|| self.certify());
        let tls =
            ca.as_ref().map_or("", |_| r#"tls = { certificate = "cert.pem", key = "key.pem" }"#);
        let (database, Self { toml, foreign_toml, server_toml, .. }) =
            (place::fresh_database().await, &self);
        let config = format!(
            r#"issuer = "$issuer"
database = "{database}"
master_key = {{ file = "master.key" }}
{toml}
[server]
listen = "{server_address}"
{server_toml}
{tls}
[gateway]
listen = "{gateway_address}"
{tls}
[[resource]]
id = "$foreign"
scopes = ["notes.read", "notes.write", "notes.delete", "notes.undescribed"]
{foreign_toml}
"#
        );
        self = self.file("sayso.toml", &config).file("master.key", &MasterKey::generate().unwrap());
        let folder = TempDir::new().unwrap();
        for (name, text) in self.files {
            let text = text.replace("$issuer", &issuer).replace("$gateway", &gateway);
            let text = text.replace("$upstream", &upstream.url).replace("$foreign", &foreign.id);
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }

        let mut world = World {
            http: World::http_builder(ca.as_ref()).build().unwrap(),
            issuer,
            gateway,
            resource,
            foreign,
            upstream,
            clock,
            folder,
            ca,
            app: None,
            _ports: ports,
        };
        world.restart().await;
        world
    }

    fn certify(&mut self) -> String {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        self.files.push(("cert.pem".to_owned(), made.cert.pem()));
        self.files.push(("key.pem".to_owned(), made.signing_key.serialize_pem()));
        made.cert.pem()
    }
}
