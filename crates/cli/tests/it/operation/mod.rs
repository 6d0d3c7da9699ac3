//! Running it in production.

mod backup;
mod cluster;
mod database_copy;
mod forward_proxy;
#[cfg(target_os = "linux")]
mod full_disk;
mod keys;
mod logs;
mod monitoring;
mod moving;
pub mod nodes;
mod overload;
mod proxies;
mod pruning;
mod reloading;
mod roles;
mod secrets;
#[cfg(unix)]
mod signals;
mod slow_clients;
#[cfg(unix)]
mod starvation;

use std::fs;

use sayso_cli::Config;
use serde_json::json;

use crate::gateway::visit::{Call, call, challenge_in};
use crate::works::shop::{Held, Shop};
use crate::works::upstream::order;
use crate::world::{Finished, Page, Person, Port, Reply, World, eventually};

const LIVE: &str = "/.well-known/sayso/live";
const READY: &str = "/.well-known/sayso/ready";

impl World {
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// Changes `sayso.toml`, and tells the product nothing.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read("sayso.toml");
        assert!(text.contains(old), "no {old:?} in {text}");
        self.write("sayso.toml", &text.replace(old, new));
    }

    /// The value of `database`.
    pub fn database(&self) -> String {
        let config: toml::Table = self.read("sayso.toml").parse().unwrap();
        config["database"].as_str().unwrap().to_owned()
    }

    pub async fn reload(&self) -> Result<(), String> {
        self.app().reload(Config::load(self.config())).await.map_err(|it| format!("{it:#}"))
    }

    pub async fn rows(&self, table: &str) -> i64 {
        self.db().read().one(&format!("SELECT COUNT(*) FROM {table}"), &[]).await.unwrap()
    }

    async fn execute(&self, statement: &str) {
        let mut tx = self.db().write().await.unwrap();
        tx.execute(statement, &[]).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn log_in(&self, person: &Person, username: &str, password: &str) -> Page {
        let page = person.visit(&self.url("/login")).await;
        person.submit(&page.forms[0], &[("username", username), ("password", password)]).await
    }
}

impl Shop {
    /// The token for a laptop, which is dear enough to need a step of its own.
    async fn approved_laptop(&self, work: &Held) -> String {
        self.approve_challenge(&challenge_in(&self.spend(work, &order("laptop")).await)).await
    }

    pub async fn approve_challenge(&self, challenge: &str) -> String {
        let pending = self.client.ask(challenge, &[]).await.ok();
        self.person.approve(pending.text("user_approval_endpoint")).await;
        self.client.poll(pending.text("request_code")).await.ok().text("access_token").to_owned()
    }

    async fn until_acts(&self, count: usize) {
        eventually(async || self.acts().len() == count).await;
    }

    /// Lets the shop answer one request that it holds.
    async fn resume(&self) {
        Reply::to(self.world.http.post(format!("{}/resume", self.world.upstream.url))).await.ok();
    }
}

/// The listener for monitoring.
struct Monitor(Port);

impl Monitor {
    fn new() -> Self {
        Self(Port::free())
    }

    fn toml(&self) -> String {
        format!("[operation]\nmetrics_listen = \"127.0.0.1:{}\"\n", self.0.number)
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.0.number)
    }

    async fn value(&self, world: &World, series: &str) -> Option<i64> {
        let text = world.get(&self.url("/metrics")).await.ok().body;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map(|value| value.parse().unwrap())
    }
}

fn browse() -> Call {
    call("GET /products/mouse")
}

/// A tip of 10 USD, which the shop answers with `status` after [`Shop::resume`].
fn held_tip(status: u16) -> Call {
    call("POST /tips").json(json!({"amount": 10, "status": status, "hold": true}))
}

#[track_caller]
fn assert_unavailable(reply: &Reply) {
    reply.refused(503, "temporarily_unavailable");
    assert_eq!(reply.header("retry-after"), "2");
}

#[track_caller]
fn assert_succeeds(finished: &Finished) {
    assert_eq!(finished.code, Some(0), "{finished:?}");
}

#[track_caller]
fn assert_fails(finished: &Finished, words: &str) {
    assert!(finished.code == Some(1) && finished.stderr.contains(words), "{finished:?}");
}
