//! An approval is for one operation, once.

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::visit::{add_note, call, challenge_in, finish};
use super::{asking, notebook, start, start_with};
use crate::world::eventually;

#[tokio::test]
async fn an_approved_token_is_refused_for_any_other_request() {
    let routes = asking("PUT /notes/{id}", "Change a note", r#"headers = ["If-Match"]"#)
        + &asking("PATCH /notes/{id}", "Change a note", r#"headers = ["If-Match"]"#);
    let visit = start_with(&routes, notebook()).await;
    let change = |line| call(line).json(r#"{"title":"Milk"}"#);
    let token = visit.approval(&change("PUT /notes/1")).await;
    for other in [
        change("PUT /notes/2"),
        change("PUT /notes/1?force=true"),
        change("PATCH /notes/1"),
        change("PUT /notes/1").header("if-match", "*"),
        call("PUT /notes/1").json(r#"{"title":"Beer"}"#),
        call("PUT /notes/1").body("application/merge-patch+json", r#"{"title":"Milk"}"#),
    ] {
        challenge_in(&visit.send_with(&token, &other).await);
    }
    visit.send_with(&token, &call("GET /notes")).await.refused(403, "insufficient_scope");
    assert!(visit.received().is_empty());

    visit.send_with(&token, &change("PUT /notes/1")).await.ok();
    assert_eq!(visit.last_received().body, r#"{"title":"Milk"}"#);
}

#[tokio::test]
async fn of_many_raced_uses_of_an_approval_one_is_forwarded() {
    let (visit, note) = (start().await, add_note("Milk"));
    let token = visit.approval(&note).await;
    let replies = join_all((0..20).map(|_| visit.send_with(&token, &note))).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(200), count(401)), (1, 19));
    assert_eq!(visit.received(), ["POST /notes"]);
}

#[tokio::test]
async fn a_restart_keeps_a_used_approval_used_and_an_unused_one_good() {
    let (mut visit, milk, tea) = (start().await, add_note("Milk"), add_note("Tea"));
    let (used, unused) = (visit.approval(&milk).await, visit.approval(&tea).await);
    visit.send_with(&used, &milk).await.ok();
    visit.world.restart().await;
    assert!(visit.send_with(&used, &milk).await.refused(401, "invalid_token").contains("used"));
    visit.send_with(&unused, &tea).await.ok();
}

#[tokio::test]
async fn an_approval_is_spent_even_if_the_upstream_fails() {
    let failing = axum::Router::new().fallback(async || http::StatusCode::INTERNAL_SERVER_ERROR);
    let (visit, note) = (start_with("", failing).await, add_note("Milk"));
    let token = visit.approval(&note).await;
    assert_eq!(visit.send_with(&token, &note).await.status, 500);
    visit.send_with(&token, &note).await.refused(401, "invalid_token");
}

#[tokio::test]
async fn allow_reuse_covers_the_routes_so_marked_until_the_token_expires() {
    let route = asking("POST /tags", "Add tags", "ask.allow_reuse = true");
    let visit = start_with(&route, notebook()).await;
    let tag = |name| call("POST /tags").json(json!({"name": name}));
    let token = visit.approval(&tag("red")).await;
    for name in ["red", "red", "blue"] {
        visit.send_with(&token, &tag(name)).await.ok();
    }
    challenge_in(&visit.send_with(&token, &add_note("Milk")).await);
    visit.world.advance(60);
    visit.send_with(&token, &tag("red")).await.refused(401, "invalid_token");
}

#[tokio::test]
async fn a_client_that_holds_the_scope_directly_is_not_asked() {
    let visit = super::start_for_everyone("").await;
    let scopes = "ai-agent-minimal notes.write".parse().unwrap();
    let trusted = visit.world.client_with(|new| new.registration.direct_scopes = scopes).await;
    let granted = trusted.client_credentials(&[("scope", "notes.write")]).await.ok();
    visit.send_with(granted.text("access_token"), &add_note("Milk")).await.ok();
    let reading = visit.send_with(granted.text("access_token"), &call("GET /notes")).await;
    assert!(reading.refused(403, "insufficient_scope").contains("minimal scope"));
}

#[tokio::test]
async fn a_token_revoked_while_its_body_is_on_the_way_is_refused() {
    let (visit, note) = (start().await, add_note("Milk").header("expect", "100-continue"));
    let token = visit.approval(&add_note("Milk")).await;
    let mut stream = visit.write_head(&token, &note).await;
    // The gateway asks for the body only once it has accepted the token.
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).await.unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");

    visit.revoke(&token).await;
    eventually(async || visit.send_with(&token, &call("GET /notes")).await.status == 401).await;
    assert_eq!(finish(stream, &note).await, 401);
    assert!(visit.received().is_empty());
}

#[tokio::test]
async fn a_route_with_an_amount_asks_only_above_its_threshold() {
    let keys = "ask.above = \"50 USD\"\namount = { price = \"{body.usd}\", currency = \"USD\" }";
    let visit = start_with(&asking("POST /tips", "Tip {amount}", keys), notebook()).await;
    let tip = |usd| call("POST /tips").json(json!({"usd": usd}));
    visit.send(&tip(50)).await.ok();
    assert_eq!(visit.send(&tip(-51)).await.status, 400);
    visit.send_approved(&tip(51)).await.ok();
    assert_eq!(visit.received(), ["POST /tips"; 2]);
}
