//! A deployment on a set's configuration, and what its people and agents keep outside the database.
//!
//! Records hold URLs, so those name no port: the tests' clients resolve them to free ones.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use reqwest::ClientBuilder;
use reqwest::cookie::{CookieStore, Jar};
use sayso_db::Clock;
use sayso_protocol::jose::SigningKey;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::database::Engine;
use crate::gateway::visit::Visit;
use crate::people::provider::Provider;
use crate::works::shop::{Held, Shop};
use crate::world::{CALLBACK, Client, Foreign, PASSWORD, Person, Port, Reply, Upstream, World};

const ISSUER: &str = "https://localhost";
pub const SHOP: &str = "https://shop.example";
pub const TOOLS: &str = "https://tools.example/mcp";
const COMPANY: &str = "https://login.example";
/// Each with the index of the port that answers for it.
const HOSTS: [(&str, usize); 3] = [("localhost", 0), ("shop.example", 1), ("tools.example", 1)];

pub struct Site {
    /// Mostly with alice, and her agent Runner.
    shop: Shop,
    pub database: String,
    pub provider: Provider,
    /// The provider's real origin, at which agents publish their documents too.
    pub publisher: String,
    /// Of webhooks and push messages.
    pub receiver: Upstream,
    kept: RefCell<Map<String, Value>>,
    jars: RefCell<HashMap<String, Arc<Jar>>>,
}

impl Site {
    /// Sayso is not started yet. The receiver answers with `status`.
    pub async fn new(
        set: &Path,
        engine: Engine,
        clock: Clock,
        kept: Map<String, Value>,
        status: u16,
    ) -> Self {
        let answer = async move || StatusCode::from_u16(status).unwrap();
        let receiver = Upstream::start(Router::new().fallback(answer)).await;
        let api = crate::mcp::server::router()
            .route("/token", post(super::accounts::issue))
            .route("/rides/{id}", get(async || StatusCode::NOT_FOUND));
        let upstream = Upstream::start(api.fallback(act)).await;
        let (provider, publisher) = company().await;
        let (ports, folder) = ([Port::free(), Port::free()], TempDir::new().unwrap());
        let database = engine.empty_database(folder.path()).await;

        for file in fs::read_dir(set.join("config")).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let mut config = fs::read_to_string(folder.path().join("sayso.toml")).unwrap();
        if set.ends_with("0.1") {
            // The upgrade steps in the changelog.
            config =
                config.replace("match = \"buy\"", "match = \"buy\"\nonly = [\"args.confirm\"]");
            let table = "[server.login.company]";
            config = config.replace(table, &format!("{table}\nallow = \"everyone\""));
        }
        // An account is sealed to its service's address. That is called only while the set is written.
        let service = kept.get("service").and_then(Value::as_str).unwrap_or(&upstream.url);
        // Through names, since a new port can begin with the digits of an old one.
        let places = [
            ("sayso.db", database.clone()),
            ("127.0.0.1:8400", address(&ports[0]).to_string()),
            ("127.0.0.1:8401", address(&ports[1]).to_string()),
            ("http://127.0.0.1:3000", upstream.url.clone()),
            ("http://127.0.0.1:3001", publisher.clone()),
            ("http://127.0.0.1:3002", receiver.url.clone()),
            ("http://127.0.0.1:3003", service.to_owned()),
        ];
        for (index, (written, _)) in places.iter().enumerate() {
            config = config.replace(written, &format!("$place{index}"));
        }
        assert!(!config.contains("127.0.0.1"), "an address is not the test's own: {config}");
        for (index, (_, free)) in places.iter().enumerate() {
            config = config.replace(&format!("$place{index}"), free);
        }
        let made = rcgen::generate_simple_self_signed(HOSTS.map(|it| it.0.to_owned())).unwrap();
        let (ca, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        for (name, text) in [("sayso.toml", &config), ("cert.pem", &ca), ("key.pem", &key)] {
            fs::write(folder.path().join(name), text).unwrap();
        }

        let world = World {
            issuer: ISSUER.to_owned(),
            gateway: SHOP.to_owned(),
            resource: SHOP.to_owned(),
            foreign: Foreign::start(ISSUER, &clock).await,
            upstream,
            clock,
            http: http_builder(Some(&ca), &ports).build().unwrap(),
            folder,
            ca: Some(ca),
            app: None,
            _ports: ports,
        };
        let (person, client) = (world.browser_for("", ""), world.existing_client("", None));
        let shop = Shop(Visit { world, person, client, token: String::new() });
        let (kept, jars) = (RefCell::new(kept), RefCell::default());
        Self { shop, database, provider, publisher, receiver, kept, jars }
    }

    /// Gives the shop its person and agent, once they are known.
    pub fn cast(&mut self, person: &str, agent: &str) {
        self.shop.person = self.browser(person);
        self.shop.client = self.agent(agent);
    }

    pub fn keep(&self, name: &str, value: impl Into<Value>) {
        self.kept.borrow_mut().insert(name.to_owned(), value.into());
    }

    pub fn has_kept(&self, name: &str) -> bool {
        self.kept.borrow().contains_key(name)
    }

    #[track_caller]
    pub fn kept_json(&self, name: &str) -> Value {
        let Some(value) = self.kept.borrow().get(name).cloned() else { panic!("no {name:?}") };
        value
    }

    #[track_caller]
    pub fn kept(&self, name: &str) -> String {
        self.kept_json(name).as_str().unwrap().to_owned()
    }

    pub fn all_kept(&self) -> Map<String, Value> {
        for (name, jar) in self.jars.borrow().iter() {
            let cookie = jar.cookies(&ISSUER.parse().unwrap());
            self.keep(&format!("cookie of {name}"), cookie.as_ref().map(|it| it.to_str().unwrap()));
        }
        self.keep("password", PASSWORD);
        self.keep("receiver", &*self.receiver.url);
        self.keep("publisher", &*self.publisher);
        self.keep("written at", self.world.clock.now().to_string());
        self.kept.borrow().clone()
    }

    /// Runs a command that must succeed, and gives what it printed.
    pub async fn run(&self, line: &str) -> String {
        let finished = self.sayso(line.trim_end()).await;
        assert_eq!(finished.code, Some(0), "{line}: {finished:?}");
        finished.stdout
    }

    pub async fn add_person(&self, name: &str, options: &str) -> Person {
        let line = format!("user add {name} --password-stdin --json {options}");
        let args = Vec::from_iter(line.split_whitespace());
        let added = self.world.sayso_with_input(&args, PASSWORD).await.json();
        self.keep(&format!("sub of {name}"), added["sub"].clone());
        self.browser(name)
    }

    /// `name` is a user name, or `USER/DEVICE` for a further browser. It has its old cookie.
    pub fn browser(&self, name: &str) -> Person {
        let (kept, mut jars) = (self.kept.borrow(), self.jars.borrow_mut());
        let text = |name: String| kept.get(&name).and_then(Value::as_str);
        let jar = jars.entry(name.to_owned()).or_insert_with(|| {
            let jar = Jar::default();
            if let Some(cookie) = text(format!("cookie of {name}")) {
                jar.add_cookie_str(&format!("{cookie}; Secure; Path=/"), &ISSUER.parse().unwrap());
            }
            Arc::new(jar)
        });
        let username = name.split('/').next().unwrap();
        let sub = text(format!("sub of {username}")).unwrap_or_default();
        let mut person = self.world.browser_for(username, sub);
        let builder = http_builder(self.world.ca.as_ref(), &self.world._ports);
        person.browser = builder.cookie_provider(Arc::clone(jar)).build().unwrap();
        person
    }

    pub async fn add_agent(&self, name: &str, options: &str) -> Client {
        let line = format!("client add {name} --redirect-uri {CALLBACK} --json {options}");
        self.keep_agent(name, &serde_json::from_str(&self.run(&line).await).unwrap())
    }

    /// From an answer with `client_id`, and perhaps `client_secret`.
    pub fn keep_agent(&self, name: &str, answer: &Value) -> Client {
        let credentials = json!({"id": answer["client_id"], "secret": answer["client_secret"]});
        self.keep(&format!("agent {name}"), credentials);
        self.agent(name)
    }

    /// With the key of the same name, if there is one.
    pub fn agent(&self, name: &str) -> Client {
        let kept = self.kept_json(&format!("agent {name}"));
        let mut client =
            self.world.existing_client(kept["id"].as_str().unwrap(), kept["secret"].as_str());
        let has_key = self.kept.borrow().contains_key(&format!("key of {name}"));
        client.key = has_key.then(|| self.key(name));
        client
    }

    pub fn new_key(&self, name: &str) -> SigningKey {
        let key = SigningKey::generate().unwrap();
        self.keep(&format!("key of {name}"), STANDARD.encode(key.to_pkcs8().unwrap()));
        key
    }

    pub fn key(&self, name: &str) -> SigningKey {
        let der = STANDARD.decode(self.kept(&format!("key of {name}"))).unwrap();
        SigningKey::from_pkcs8(&der).unwrap()
    }

    /// Keeps what the token endpoint gave.
    #[track_caller]
    pub fn keep_tokens(&self, name: &str, reply: &Reply) {
        self.keep(&format!("access token: {name}"), reply.text("access_token"));
        if let Some(token) = reply.json["refresh_token"].as_str() {
            self.keep(&format!("refresh token: {name}"), token);
        }
    }

    pub fn access_token(&self, name: &str) -> String {
        self.kept(&format!("access token: {name}"))
    }

    pub fn refresh_token(&self, name: &str) -> String {
        self.kept(&format!("refresh token: {name}"))
    }

    pub fn keep_work(&self, name: &str, work: &Held) {
        self.keep(&format!("access token: {name}"), &*work.token);
        self.keep(&format!("refresh token: {name}"), &*work.refresh);
        self.keep(&format!("instance: {name}"), work.instance.clone());
    }

    pub fn kept_work(&self, name: &str) -> Held {
        let instance = self.kept_json(&format!("instance: {name}"));
        let work_id = instance["work_id"].as_str().unwrap().to_owned();
        Held {
            token: self.access_token(name),
            refresh: self.refresh_token(name),
            instance,
            work_id,
        }
    }
}

fn address(port: &Port) -> SocketAddr {
    ([127, 0, 0, 1], port.number).into()
}

fn http_builder(ca: Option<&String>, ports: &[Port; 2]) -> ClientBuilder {
    let mut builder = World::http_builder(ca);
    for (host, port) in HOSTS {
        builder = builder.resolve(host, address(&ports[port]));
    }
    builder
}

/// The shop answers with the `status` and the `id` in a request's body, and that 4 USD were paid.
async fn act(body: Option<Json<Value>>) -> (StatusCode, Json<Value>) {
    let body = body.map(|it| it.0).unwrap_or_default();
    let status = body["status"].as_u64().unwrap_or(201).try_into().unwrap();
    (StatusCode::from_u16(status).unwrap(), Json(json!({"id": body["id"], "paid": 4})))
}

/// A provider that goes by a lasting name, and its real origin.
async fn company() -> (Provider, String) {
    let mut provider = Provider::start().await;
    let origin = std::mem::replace(&mut provider.server.url, COMPANY.to_owned());
    provider.change(json!({".well-known/openid-configuration": {
        "issuer": COMPANY,
        "authorization_endpoint": format!("{COMPANY}/authorize"),
        "token_endpoint": format!("{COMPANY}/token"),
        "userinfo_endpoint": format!("{COMPANY}/userinfo"),
        "jwks_uri": format!("{COMPANY}/keys"),
    }}));
    (provider, origin)
}

impl Deref for Site {
    type Target = Shop;

    fn deref(&self) -> &Shop {
        &self.shop
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Shop {
        &mut self.shop
    }
}
