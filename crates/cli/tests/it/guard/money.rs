//! An API's own amounts, bills and refunds, through the library's public items.

use axum::body::Bytes;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Router};
use http::{Request, StatusCode};
use sayso_guard::bounds::Money;
use sayso_guard::{
    Billing, Caller, ChargeFilter, ChargeState, Outcome, Refund, Refusal, Rule, Step,
};

use super::{MASTER_KEY, builder, declare};
use crate::gateway::visit::{Visit, call};
use crate::works::shop::Shop;

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

async fn rule(_: Caller, _: Request<Bytes>) -> Result<Rule, Refusal> {
    let step = Step::new("notes.write", "Print a note");
    Ok(Rule::ask(step).costing(money("30 USD")).described("One print"))
}

#[tokio::test]
async fn the_library_bills_lists_settles_and_refunds_under_an_allowance() {
    let (world, socket) = declare().await;
    world.write("guard.db", "");
    let database = world.folder.path().join("guard.db");
    let starting = builder(&world.resource, &world.issuer);
    let guard = starting.start(database.to_str().unwrap(), MASTER_KEY).await.unwrap();
    let billing = || Billing::default().billed(money("25 USD")).reference("print-1");
    let app = Router::new()
        .route("/billed", post(async move || (Extension(billing()), "").into_response()))
        .route("/broken", post(async || StatusCode::INTERNAL_SERVER_ERROR))
        .layer(guard.layer(rule));
    tokio::spawn(axum::serve(socket, app).into_future());
    let shop = Shop(Visit::begin(world).await);
    shop.allow("60 USD", &format!("--user alice --ledger {}", shop.world.resource)).await;

    shop.send_approved(&call("POST /billed")).await.ok();
    assert_eq!(shop.send_approved(&call("POST /broken")).await.status, 500);
    shop.page_with("/allowances", "55.00 USD used").await;
    assert_eq!(
        shop.send(&call("POST /billed")).await.json["sayso_remaining"]["allowance"]["value"],
        5
    );

    let charges = guard.charges(&ChargeFilter::default()).await.unwrap();
    let unknown = charges.iter().find(|it| it.state == ChargeState::Unknown).unwrap();
    assert_eq!((charges.len(), unknown.description.as_str()), (2, "One print"));
    assert!(guard.settle(&unknown.id, Outcome::Refused, &Billing::default()).await.unwrap());
    let refund = Refund::of("print-1").amount(money("5 USD")).id("back-1");
    assert!(guard.refund(&refund).await.unwrap() && !guard.refund(&refund).await.unwrap());
    shop.page_with("/allowances", "20.00 USD used").await;
}
