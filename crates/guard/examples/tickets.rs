//! Sells tickets within an agent's budget, and asks the person above 100 USD. There is no gateway.

use axum::extract::{Request, State};
use axum::http::{StatusCode, request::Parts};
use axum::{Json, Router, body::Bytes, response::IntoResponse, response::Response, routing::post};
use sayso_bounds::{Behaviour, Fact, Money, Profile};
use sayso_guard::{Bounded, Guard, Refusal, Rule, ScopeDescription, Step, quote};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    show: String,
    seats: std::num::NonZeroU8,
}

async fn buy(State(guard): State<Guard>, head: Parts, body: Bytes) -> Result<Response, Refusal> {
    let caller = guard.authenticate(&head).await?;
    let order = serde_json::from_slice(&body);
    let Order { show, seats } = order.map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why))?;
    let dollars = 40 * u32::from(seats.get());
    let total = Money::new(dollars.into(), "USD").map_err(Refusal::out_of_bounds)?;

    let purchase = Behaviour::new("transaction_authority", "purchase").text("domain", "ecommerce");
    let mut bounded = Bounded::new("buy.json", purchase.fact("amount", Fact::Money(total.clone())));
    if dollars > 100 {
        let reason = format!("Buy {seats} seats at {} for {total}", quote(&show));
        bounded = bounded.and_ask(Step::new("tickets.buy", reason));
    }
    // Runs only if the guard permits it, and has charged the work.
    let sell = async move |_| Json(format!("{seats} seats at {show}")).into_response();
    Ok(guard.enforce(caller, Request::from_parts(head, body), Rule::bounded(bounded), sell).await)
}

async fn document(State(guard): State<Guard>, request: Request) -> Response {
    guard.document(&request).unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
}

pub async fn app(url: &str, issuer: &str, database: &str, key: &str) -> anyhow::Result<Router> {
    let guard = Guard::builder(url.parse()?, issuer.parse()?)
        .name("Box Office")
        .scope("tickets.buy", ScopeDescription::new("Buy tickets", "Pay with your saved card."))
        .profile("buy.json", Profile::new("transaction_authority", issuer.parse()?));
    let routes = Router::new().route("/tickets", post(buy)).fallback(document);
    Ok(routes.with_state(guard.start(database, key).await?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let key = anyhow::Context::context(std::env::var("GUARD_MASTER_KEY"), "set GUARD_MASTER_KEY")?;
    let app = app("http://127.0.0.1:3000", "http://127.0.0.1:8400", "guard.db", &key).await?;
    Ok(axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?)
}
