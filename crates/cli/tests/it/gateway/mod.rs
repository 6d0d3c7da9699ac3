//! An API behind the gateway, as an agent and the API itself see it.

mod agent;
mod ambiguity;
mod approvals;
mod challenges;
mod conditions;
mod diagnostics;
mod explain;
mod fairness;
mod forwarding;
mod graphql;
mod identity;
mod lookups;
mod masking;
mod real_apis;
mod reasons;
mod routes;
mod showing;
mod uploads;
pub mod visit;

use axum::{Json, Router};
use serde_json::json;
use visit::Visit;

use crate::world::World;

const CREDENTIAL: &str = "the-key-of-the-upstream";

const API: &str = r#"
[[api]]
resource = "$gateway"
name = "Notebook"
upstream = "$upstream"
credential = { header = "X-Service-Key", prefix = "Key ", secret = { file = "api.key" } }
"#;

const ROUTES: &str = r#"
[api.scope."notes.write"]
title = "Write notes"
description = "Add or change a note."
risk = "low"
localizations.de = { title = "Notizen schreiben", description = "Eine Notiz anlegen." }

[[api.route]]
match = "GET /notes"
safe = true

[[api.route]]
match = "GET /notes/{id}"
safe = true

[[api.route]]
match = "POST /search"
safe = true

[[api.route]]
match = "POST /notes"
ask = { scope = "notes.write", reason = "Add the note {body.title}" }

[[api.route]]
match = "DELETE /notes/{id}"
lookup.note = "/notes/{path.id}"
ask = { scope = "notes.write", reason = "Delete the note {note.title}" }
"#;

/// Accepts everything, so that whatever the gateway lets through is seen.
fn notebook() -> Router {
    Router::new().fallback(async || Json(json!({"title": "Shopping"})))
}

async fn start() -> Visit {
    start_with("", notebook()).await
}

/// `routes` are added to the usual ones.
async fn start_with(routes: &str, upstream: Router) -> Visit {
    start_on(&format!("{API}{ROUTES}{routes}"), upstream).await
}

async fn start_for_everyone(routes: &str) -> Visit {
    let api = API.replace("[[api]]", "[[api]]\nallow = 'everyone'");
    start_on(&format!("{api}{ROUTES}{routes}"), notebook()).await
}

async fn start_on(toml: &str, upstream: Router) -> Visit {
    let setup = World::setup().toml(toml).file("api.key", CREDENTIAL).upstream(upstream);
    Visit::begin(setup.start().await).await
}

/// A route that asks, with further `keys`.
fn asking(pattern: &str, reason: &str, keys: &str) -> String {
    format!(
        "[[api.route]]\nmatch = {pattern:?}\nask.scope = \"notes.write\"\nask.reason = {reason:?}\n{keys}\n"
    )
}

fn safe(pattern: &str) -> String {
    format!("[[api.route]]\nmatch = {pattern:?}\nsafe = true\n")
}
