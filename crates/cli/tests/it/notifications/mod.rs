//! Notifications, and programs as approvers. `interop/notifications.test.js` checks the wire forms
//! against others' libraries.

mod approvers;
mod bodies;
mod devices;
mod mail;
mod outbox;
mod settings;

use std::sync::{Arc, Mutex};

use axum::Router;
use sayso_server::admin::{self, Profile};
use serde_json::Value;
use tokio::sync::watch;

use crate::world::{Received, Scene, Setup, Upstream, World, eventually};

pub const SECRET: &str = "whsec_c2F5c28gdGVzdHMgc2lnbiB3aXRoIHRoaXMga2V5IQ==";

/// Where webhooks and push messages go.
struct Receiver {
    server: Upstream,
    /// `None` leaves requests unanswered.
    status: watch::Sender<Option<u16>>,
    retry_after: Arc<Mutex<String>>,
}

impl Receiver {
    async fn answering(status: impl Into<Option<u16>>) -> Self {
        let (status, retry_after) =
            (watch::Sender::new(status.into()), Arc::<Mutex<String>>::default());
        let (current, wait) = (status.subscribe(), Arc::clone(&retry_after));
        let router = Router::new().fallback(move || {
            let (mut current, wait) = (current.clone(), wait.lock().unwrap().clone());
            async move {
                let status = current.wait_for(Option::is_some).await.map_or(500, |it| it.unwrap());
                (
                    http::StatusCode::from_u16(status).unwrap(),
                    [("retry-after", wait)],
                    "says the receiver",
                )
            }
        });
        Self { server: Upstream::start(router).await, status, retry_after }
    }

    fn answer(&self, status: u16) {
        self.status.send_replace(Some(status));
    }

    fn count(&self) -> usize {
        self.server.received().len()
    }

    /// Waits for it. The first is 0.
    async fn message(&self, index: usize) -> Received {
        eventually(async || self.count() > index).await;
        self.server.received().remove(index)
    }

    async fn json(&self, index: usize) -> Value {
        serde_json::from_slice(&self.message(index).await.body).unwrap()
    }

    fn webhook(&self, name: &str, more: &str) -> String {
        format!(
            "[[server.notify.webhook]]\nname = \"{name}\"\nurl = \"{}/{name}\"\n\
             secret = {{ file = \"hook.key\" }}\n{more}\n",
            self.server.url
        )
    }
}

fn setup(toml: &str) -> Setup {
    World::setup().toml(toml).file("hook.key", SECRET)
}

impl World {
    async fn outbox_rows(&self, condition: &str) -> i64 {
        let query = format!("SELECT COUNT(*) FROM outbox WHERE {condition}");
        self.db().read().one(&query, &[]).await.unwrap()
    }

    async fn until_outbox_is_empty(&self) {
        eventually(async || self.outbox_rows("TRUE").await == 0).await;
    }

    /// Waits until this attempt has failed, and gives the seconds from then to the next.
    async fn until_put_back(&self, attempt: u32) -> i64 {
        let query = "SELECT MAX(due_at) FROM outbox WHERE lane <> 'overdue'";
        // One event announces the row, and one each retry.
        let events = "SELECT COUNT(*) FROM events WHERE topic = 'outbox' AND subject <> 'overdue'";
        let count = async || self.db().read().one::<i64>(events, &[]).await.unwrap();
        eventually(async || count().await > attempt.into()).await;
        self.db().read().one::<i64>(query, &[]).await.unwrap() / 1000 - self.now()
    }
}

impl Scene {
    async fn give_alice_a_phone(&self) {
        let profile = Profile { phone: Some("+15555550100".to_owned()), ..Profile::default() };
        admin::set_profile(self.world.db(), &admin::Party::Operator, "alice", &profile)
            .await
            .unwrap();
    }
}
