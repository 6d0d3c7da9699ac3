//! Money as payment APIs handle it: allowances, minor units, billed amounts and refunds.

mod allowances;
mod listing;
mod settling;
mod stripe;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};

use crate::gateway::visit::{Call, call};
use crate::works::shop::Shop;
use crate::world::{Page, Reply, Setup, World, eventually};

const ROUTES: &str = r#"
minor_units.ISK = 2
scope.pay = { title = "Pay", description = "Charge the card." }

[[api.route]]
match = "POST /charges"
only = ["body.what", "body.order", "body.answer"]
description = "Buy {body.what}"
reconcile = { lookup = "/orders/{body.order}", after = 60 }
[api.route.bounded]
type = "transaction_authority"
action = "purchase"
facts = { operation = "ecommerce.purchase" }
not_applicable = ["category", "merchant"]
amount = { minor = "{body.amount}", currency = "{body.currency}" }
billed = { minor = "{response.amount}", currency = "{response.currency}" }
reference = "{response.id}"

[[api.route]]
match = "POST /small"
only = ["body.what", "body.order", "body.answer"]
category = "{body.what}"
amount = { minor = "{body.amount}", currency = "{body.currency}" }
reference = "{response.id}"
ask = { above = "50 USD", above_per_day = "9000 USD", scope = "pay", reason = "Pay {amount} for {body.what}" }

[[api.route]]
match = "POST /steps"
amount = { minor = "{body.amount}", currency = "{body.currency}" }
ask = { scope = "pay", reason = "Pay {amount}" }

[[api.route]]
match = "POST /refunds"
refund = { of = "{body.charge}", minor = "{response.amount}", currency = "{response.currency}" }
ask = { scope = "pay", reason = "Refund {body.charge}" }

[[api.route]]
match = "POST /cancellations"
refund.of = "{body.charge}"
ask = { scope = "pay", reason = "Cancel {body.charge}" }
"#;

/// Answers with the request, an id, and whatever is in its `answer`. There, `http` is the status, and
/// `forgets` keeps it from doing anything.
fn payments() -> Router {
    let orders = Arc::<Mutex<HashMap<String, Value>>>::default();
    let known = Arc::clone(&orders);
    let act = async move |Json(mut body): Json<Value>| {
        body["id"] = sayso_protocol::secret::id().into();
        let answer =
            crate::world::patched(body.clone(), body.get("answer").cloned().unwrap_or(json!({})));
        if let Some(order) = answer["order"].as_str().filter(|_| answer["forgets"] != true) {
            orders.lock().unwrap().entry(order.to_owned()).or_insert(answer.clone());
        }
        match answer["http"].as_u64().unwrap_or(200) as u16 {
            500 => (StatusCode::INTERNAL_SERVER_ERROR, Json(json!({}))),
            status => (StatusCode::from_u16(status).unwrap(), Json(answer)),
        }
    };
    let find = async move |Path(order): Path<String>| {
        known.lock().unwrap().get(&order).cloned().map(Json).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route("/orders/{order}", get(find)).route("/{any}", post(act))
}

/// The APIs are Outlet and Payments. The latter takes `keys`.
pub fn setup(keys: &str) -> Setup {
    let api = |path, name, keys| {
        format!(
            "[[api]]\nresource = \"$gateway{path}\"\nname = \"{name}\"\nupstream = \"$upstream\"\n{keys}\n{ROUTES}"
        )
    };
    let tables = api("/outlet", "Outlet", "") + &api("", "Payments", keys);
    World::setup().toml(&tables).upstream(payments())
}

pub async fn shop() -> Shop {
    Shop::on(setup("")).await
}

pub fn buy(path: &str, cents: u64, more: Value) -> Call {
    let usual = json!({"amount": cents, "currency": "usd", "what": "tea"});
    call(&format!("POST {path}")).json(crate::world::patched(usual, more))
}

/// Under a work.
pub fn charge(cents: u64) -> Call {
    buy("/charges", cents, json!({}))
}

/// With no work, and no prompt up to 50 USD.
pub fn small(cents: u64) -> Call {
    buy("/small", cents, json!({}))
}

pub fn refund(of: &Reply, cents: u64, answer: Value) -> Call {
    call("POST /refunds").json(
        json!({"charge": of.text("id"), "amount": cents, "currency": "usd", "answer": answer}),
    )
}

/// What a response or a refusal says is left of `field`.
#[track_caller]
fn left(reply: &Reply, field: &str) -> f64 {
    let told = serde_json::from_str(reply.header("sayso-remaining"))
        .unwrap_or(reply.json["sayso_remaining"].clone());
    told[field]["value"]
        .as_f64()
        .unwrap_or_else(|| panic!("nothing is said to remain in {reply:?}"))
}

impl Shop {
    /// Runs `allowance set` for a month, with `more` arguments.
    pub async fn allow(&self, amount: &str, more: &str) -> String {
        let mut arguments = vec!["allowance", "set", "--amount", amount];
        arguments.extend(
            more.split(' ')
                .chain(["--period", "month"].into_iter().filter(|_| !more.contains("--period"))),
        );
        let done = self.world.sayso(&arguments).await;
        assert_eq!(done.code, Some(0), "{done:?}");
        done.stdout
    }

    async fn allowance_left(&self) -> f64 {
        left(&self.send(&small(100_000_000)).await, "allowance")
    }

    /// Once the server has heard of what makes the page show `words`.
    pub async fn page_with(&self, path: &str, words: &str) -> Page {
        let url = self.world.url(path);
        for _ in 0..400 {
            if self.person.open(&url).await.text.contains(words) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        let page = self.person.open(&url).await;
        page.shows(words);
        page
    }

    async fn charges(&self, options: &str) -> Vec<Value> {
        self.sayso(format!("charge list --json {options}").trim_end())
            .await
            .json()
            .as_array()
            .unwrap()
            .clone()
    }

    /// Moves the clock on to a time in UTC, and logs the agent in again.
    async fn go_to(&mut self, time: &str) {
        let time: jiff::Timestamp = format!("{time}Z").parse().unwrap();
        self.world.advance((time.as_second() - self.world.now()).try_into().unwrap());
        self.0.token = self.client.connect(&self.person, &[]).await.text("access_token").to_owned();
    }
}

/// Waits for the gateway to have settled all that it can.
async fn until_unknown(shop: &Shop, count: i64) {
    eventually(async || sayso_gateway::count_unknown(shop.world.db()).await.unwrap() == count)
        .await;
}
