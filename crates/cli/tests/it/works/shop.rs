//! A connected agent at the shop, and the requests by which it gets and narrows works.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;
use sayso_protocol::grant::{ACCESS_TOKEN_URN, TOKEN_EXCHANGE};
use sayso_server::admin;
use serde_json::{Value, json};

use super::upstream::{setup, tip};
use crate::gateway::visit::{Call, Visit};
use crate::world::{Client, Finished, Page, Params, Reply, Setup, eventually, patched, with};

pub const SHOPPING: &str = "transaction_authority";
pub const DETAILS: &str = "authorization_details";
pub const TOTAL: &str = "boundary.total_amount_limit";

pub struct Shop(pub Visit);

/// What a token response with instances gave.
pub struct Held {
    pub token: String,
    pub refresh: String,
    /// The first of its `authorization_details`.
    pub instance: Value,
    pub work_id: String,
}

/// A guardrail on spending.
pub fn cap(dollars: impl Into<Value>) -> Value {
    let limit = json!({"value": dollars.into(), "currency": "USD"});
    json!({"type": SHOPPING, "boundary": {"total_amount_limit": limit}})
}

/// An instance that bounds spending alone.
pub fn budget(dollars: impl Into<Value>) -> Value {
    patched(cap(dollars), json!({"domain": "ecommerce"}))
}

pub fn budget_with(dollars: u32, changes: Value) -> Value {
    patched(budget(dollars), changes)
}

/// The value of `authorization_details`, from one instance or from an array.
pub fn details(instances: &Value) -> String {
    if instances.is_array() { instances.to_string() } else { format!("[{instances}]") }
}

pub async fn request(client: &Client, instances: &Value) -> Reply {
    client.client_credentials(&[(DETAILS, &details(instances))]).await
}

pub async fn exchange(client: &Client, token: &str, changes: Params<'_>) -> Reply {
    let usual = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token", token),
        ("subject_token_type", ACCESS_TOKEN_URN),
    ];
    client.post("/token", &with(&usual, changes)).await
}

pub async fn narrow(client: &Client, parent: &Held, instance: &Value) -> Reply {
    exchange(client, &parent.token, &[(DETAILS, &details(instance))]).await
}

/// Asserts an OAuth error whose description has `words`.
#[track_caller]
pub fn assert_refused(reply: &Reply, status: u16, error: &str, words: &str) {
    let description = reply.refused(status, error);
    assert!(description.contains(words), "no {words:?} in {description:?}");
}

#[track_caller]
pub fn assert_invalid(reply: &Reply, words: &str) {
    assert_refused(reply, 400, "invalid_request", words);
}

#[track_caller]
pub fn assert_denied(reply: &Reply, words: &str) {
    assert_refused(reply, 403, "insufficient_authorization", words);
}

/// The page at which a person must first decide.
#[track_caller]
pub fn prompt(reply: &Reply) -> &str {
    reply.refused(400, "interaction_required");
    reply.text("interaction_uri")
}

impl Shop {
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// With further tables in the configuration.
    pub async fn with(toml: &str) -> Self {
        Self::on(setup("").toml(toml)).await
    }

    pub async fn on(setup: Setup) -> Self {
        Self(Visit::begin(setup.start().await).await)
    }

    pub fn outlet(&self) -> String {
        format!("{}/outlet", self.world.gateway)
    }

    pub fn budget_at_both(&self, dollars: u32) -> Value {
        budget_with(dollars, json!({"locations": [self.world.gateway, self.outlet()]}))
    }

    /// Changes that give an instance or a guardrail a window, in seconds from now.
    pub fn window(&self, start: i64, end: i64) -> Value {
        let [start, end] = [start, end].map(|it| Timestamp::from_second(self.world.now() + it));
        json!({"boundary": {"time_window": {"start": start.unwrap(), "end": end.unwrap()}}})
    }

    pub async fn request(&self, instances: &Value) -> Reply {
        request(&self.client, instances).await
    }

    /// By client credentials, with the owner's approval.
    pub async fn work(&self, instances: &Value) -> Held {
        self.work_of(&self.client, instances).await
    }

    pub async fn work_of(&self, client: &Client, instances: &Value) -> Held {
        self.person.approve(prompt(&request(client, instances).await)).await;
        request(client, instances).await.into()
    }

    /// By authorization code, so that it acts for the person.
    pub async fn work_for_person(&self, instances: &Value) -> Held {
        self.client.connect(&self.person, &[(DETAILS, &details(instances))]).await.into()
    }

    pub async fn task(&self, work: &Held, instance: Value) -> Reply {
        self.request(&patched(instance, json!({"work_id": work.work_id}))).await
    }

    pub async fn copy(&self, parent: &Held, instance: &Value) -> Held {
        narrow(&self.client, parent, instance).await.into()
    }

    /// The same instances in a token for the other API.
    pub async fn at_outlet(&self, held: &Held) -> Held {
        self.client.refresh(&held.refresh, &[("resource", &self.outlet())]).await.into()
    }

    /// A new client, to which `first` may hand work.
    pub async fn delegate_of(&self, first: &Client) -> Client {
        let helper = self.world.client_with(|new| new.registration.name = "Helper".into()).await;
        admin::set_delegate(self.world.db(), &admin::Party::Operator, &first.id, &helper.id, true)
            .await
            .unwrap();
        helper
    }

    pub async fn work_page(&self, work: &Held) -> Page {
        self.person.open(&self.world.url(&format!("/works/{}", work.work_id))).await
    }

    pub async fn withdraw(&self, work: &Held) -> Page {
        let page = self.work_page(work).await;
        self.person.submit(page.form_with("decision").unwrap(), &[("decision", "withdraw")]).await
    }

    /// Runs the binary. `line` is split at its spaces.
    pub async fn sayso(&self, line: &str) -> Finished {
        self.world.sayso(&Vec::from_iter(line.split(' '))).await
    }

    pub async fn add_guardrail(&self, guardrail: &Value, options: &str) -> Finished {
        std::fs::write(self.world.folder.path().join("cap.json"), guardrail.to_string()).unwrap();
        self.sayso(format!("guardrail add cap.json --json {options}").trim_end()).await
    }

    pub async fn spend(&self, held: &Held, call: &Call) -> Reply {
        self.send_with(&held.token, call).await
    }

    pub async fn status(&self, held: &Held, call: &Call) -> u16 {
        self.spend(held, call).await.status
    }

    /// The dollars left, as a denial tells them.
    pub async fn left(&self, held: &Held) -> f64 {
        let denial = self.spend(held, &tip(1_000_000)).await;
        let left = denial.json["sayso_remaining"]["total_amount_limit"]["value"].as_f64();
        left.unwrap_or_else(|| panic!("nothing is said to remain in {denial:?}"))
    }

    /// The first refusal of a request that costs nothing, once the gateway has heard of an ending.
    pub async fn until_refused(&self, held: &Held) -> Reply {
        eventually(async || self.status(held, &tip(0)).await != 201).await;
        self.spend(held, &tip(0)).await
    }

    /// The bodies of the requests that asked the shop to act.
    pub fn acts(&self) -> Vec<Value> {
        let received = self.world.upstream.received().into_iter();
        received.filter_map(|request| serde_json::from_slice(&request.body).ok()).collect()
    }
}

impl From<Reply> for Held {
    #[track_caller]
    fn from(reply: Reply) -> Self {
        let (token, refresh) = (reply.text("access_token"), reply.text("refresh_token"));
        let instance = reply.json[DETAILS][0].clone();
        let work_id = instance["work_id"].as_str().unwrap().to_owned();
        Self { token: token.to_owned(), refresh: refresh.to_owned(), instance, work_id }
    }
}

impl Deref for Shop {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0
    }
}

impl DerefMut for Shop {
    fn deref_mut(&mut self) -> &mut Visit {
        &mut self.0
    }
}
