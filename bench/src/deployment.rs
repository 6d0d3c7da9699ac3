//! Sayso, set up as an operator would: by its commands and its configuration file.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sayso_protocol::{Identifier, secret};
use serde_json::Value;
use tempfile::TempDir;

use crate::load::CONNECTIONS;
use crate::process::{Process, free_port, pinned};
use crate::wire::basic;
use crate::{Bench, distance};

pub const PASSWORD: &str = "a password for the benchmark";
pub const INTROSPECTION_SECRET: &str = "a-secret-for-the-benchmark";
const READY: Option<&str> = Some("/.well-known/sayso/ready");

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// A millisecond away.
    DistantPostgres,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// The server and the gateway in one process.
    Whole,
    WholeWithTls,
    /// The gateway's port is a second process's. On SQLite that is a gateway with a database of its
    /// own, and on PostgreSQL another whole node.
    TwoNodes,
}

/// A confidential client, and the person who owns it.
#[derive(Clone)]
pub struct Agent {
    pub id: String,
    pub authorization: String,
    pub owner: String,
}

pub struct Deployment {
    pub nodes: Vec<Process>,
    pub issuer: Identifier,
    pub server_port: u16,
    pub gateway_port: u16,
    /// One for each connection of a load.
    pub agents: Vec<Agent>,
    pub certificate: Option<rcgen::Certificate>,
    binary: PathBuf,
    directory: TempDir,
}

impl Deployment {
    pub async fn start(bench: &Bench, engine: Engine, layout: Layout) -> Result<Self> {
        let (server_port, gateway_port) = (free_port()?, free_port()?);
        let scheme = if layout == Layout::WholeWithTls { "https" } else { "http" };
        let mut this = Self {
            nodes: Vec::new(),
            issuer: format!("{scheme}://127.0.0.1:{server_port}").parse()?,
            server_port,
            gateway_port,
            agents: Vec::new(),
            certificate: None,
            binary: fs::canonicalize(&bench.options.sayso)?,
            directory: TempDir::new_in(&bench.directory)?,
        };
        this.command(&["init", ".", "--issuer", &format!("http://127.0.0.1:{server_port}")], "")?;
        let files = this.configure(bench.upstream.port, engine, layout)?;
        this.agents = (0..CONNECTIONS).map(|it| this.add_agent(it)).collect::<Result<_>>()?;
        for (file, port) in files {
            let probe = READY.filter(|_| this.certificate.is_none());
            this.nodes.push(this.serve(file, port, probe, "warn").await?);
        }
        Ok(this)
    }

    /// Starts the one node again, on the same database.
    pub async fn restart(&mut self, log_level: &str, probe: &str) -> Result<&Process> {
        self.nodes.clear();
        let node = self.serve("sayso.toml", self.server_port, Some(probe), log_level).await?;
        Ok(self.nodes.push_mut(node))
    }

    /// The resource that the gateway serves.
    pub fn api(&self) -> String {
        format!("http://127.0.0.1:{}", self.gateway_port)
    }

    pub fn browser(&self) -> Result<reqwest::Client> {
        let roots = self.certificate.iter().map(|it| reqwest::Certificate::from_der(it.der()));
        let builder = reqwest::Client::builder().cookie_store(true).no_proxy();
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        Ok(builder.tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?).build()?)
    }

    /// Writes a file for each node. Gives its name, and a port that the node listens on.
    fn configure(
        &mut self,
        upstream: u16,
        engine: Engine,
        layout: Layout,
    ) -> Result<Vec<(&'static str, u16)>> {
        self.write("policy.cedar", include_str!("../config/policy.cedar"))?;
        self.write("introspection.secret", INTROSPECTION_SECRET)?;
        let mut tls = "";
        if layout == Layout::WholeWithTls {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
            self.write("cert.pem", &made.cert.pem())?;
            self.write("key.pem", &made.signing_key.serialize_pem())?;
            self.certificate = Some(made.cert);
            tls = r#"tls = { certificate = "cert.pem", key = "key.pem" }"#;
        }
        let (issuer, api) = (&self.issuer, self.api());
        let head = |role: &str, database: &str| {
            let key = r#"master_key = { file = "master.key" }"#;
            format!("issuer = \"{issuer}\"\nrole = \"{role}\"\ndatabase = \"{database}\"\n{key}\n")
        };
        let fill = |template: &str, listener: &str, port: u16| {
            let text = template.replace(listener, &port.to_string()).replace("{tls}", tls);
            text.replace("{upstream}", &upstream.to_string()).replace("{api}", &api)
        };
        let server = |port| fill(include_str!("../config/server.toml"), "{server}", port);
        let gateway = |port| fill(include_str!("../config/gateway.toml"), "{gateway}", port);
        let database =
            if engine == Engine::Sqlite { "sayso.db".into() } else { new_database(engine)? };
        let whole = |one, other| head("both", &database) + &server(one) + &gateway(other);

        let (first, second) = match (layout, engine) {
            (Layout::TwoNodes, Engine::Sqlite) => {
                let resource = format!("[[resource]]\nid = \"{api}\"\nscopes = []\n");
                self.write("gateway.db", "")?;
                let apart = head("gateway", "gateway.db") + &gateway(self.gateway_port);
                (head("server", &database) + &server(self.server_port) + &resource, Some(apart))
            }
            (Layout::TwoNodes, Engine::Postgres) => (
                whole(self.server_port, free_port()?),
                Some(whole(free_port()?, self.gateway_port)),
            ),
            _ => (whole(self.server_port, self.gateway_port), None),
        };
        self.write("sayso.toml", &first)?;
        let mut files = vec![("sayso.toml", self.server_port)];
        if let Some(second) = second {
            self.write("second.toml", &second)?;
            files.push(("second.toml", self.gateway_port));
        }
        Ok(files)
    }

    fn add_agent(&self, number: usize) -> Result<Agent> {
        let owner = format!("person{number}");
        self.command(&["user", "add", &owner, "--password-stdin"], PASSWORD)?;
        let added = self.command(&["client", "add", "Agent", "--owner", &owner, "--json"], "")?;
        let added: Value = serde_json::from_str(&added)?;
        let id = text(&added, "client_id")?.to_owned();
        Ok(Agent { authorization: basic(&id, text(&added, "client_secret")?), id, owner })
    }

    async fn serve(
        &self,
        file: &str,
        port: u16,
        probe: Option<&str>,
        log: &str,
    ) -> Result<Process> {
        let mut serve = pinned(&self.binary);
        serve.args(["serve", "--config", file]).env("SAYSO_LOG", log);
        Process::start(&mut serve, self.directory.path(), port, probe).await
    }

    /// One for each person, too high to be reached.
    pub fn set_allowances(&self) -> Result<()> {
        self.agents.iter().try_for_each(|Agent { owner, .. }| {
            let limit = ["--amount", "1000000 USD", "--period", "month"];
            self.command(&[["allowance", "set", "--user", owner], limit].concat(), "").map(drop)
        })
    }

    pub async fn move_to_postgres(&mut self) -> Result<()> {
        let (url, file) =
            (new_database(Engine::Postgres)?, self.directory.path().join("sayso.toml"));
        self.nodes.clear();
        self.write("database.url", &url)?;
        self.command(&["move-database", "--to-file", "database.url"], "")?;
        self.write("sayso.toml", &fs::read_to_string(file)?.replace("sayso.db", &url))?;
        self.restart("warn", "/.well-known/sayso/ready").await.map(drop)
    }

    pub fn add_to_configuration(&self, tables: &str) -> Result<()> {
        let before = fs::read_to_string(self.directory.path().join("sayso.toml"))?;
        self.write("sayso.toml", &(before + tables))
    }

    pub fn command(&self, arguments: &[&str], input: &str) -> Result<String> {
        run(Command::new(&self.binary).args(arguments).current_dir(&self.directory), input)
    }

    fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.directory.path().join(name), content)?)
    }
}

pub fn text<'a>(object: &'a Value, member: &str) -> Result<&'a str> {
    let found = object.get(member).and_then(Value::as_str);
    found.with_context(|| format!("there is no `{member}` in {object}"))
}

/// The URL of an empty database in the cluster that `bench/run` started.
fn new_database(engine: Engine) -> Result<String> {
    let setting = |name| std::env::var(name).context("start this with bench/run");
    let (cluster, name) = (setting("SAYSO_TEST_POSTGRES")?, format!("bench_{}", secret::id()));
    let psql = setting("SAYSO_TEST_POSTGRES_BIN")? + "/psql";
    run(Command::new(psql).args([&cluster, "-c", &format!("CREATE DATABASE {name}")]), "")?;
    let mut url: reqwest::Url =
        format!("{}{name}?sslmode=disable", cluster.trim_end_matches("postgres")).parse()?;
    if let (Engine::DistantPostgres, Some(port)) = (engine, url.port()) {
        let _ = url.set_port(Some(distance::delay_to(port)?));
    }
    Ok(url.into())
}

fn run(command: &mut Command, input: &str) -> Result<String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    child.stdin.take().context("no standard input")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    let (status, said) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "{} ended with {status}: {said}", command.get_program().display());
    Ok(String::from_utf8(output.stdout)?)
}
