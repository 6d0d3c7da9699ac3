//! Values shown as their rule says.

use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::gateway::visit::{Visit, call};
use crate::world::{Page, World};

const API: &str = r#"
[[api]]
resource = "$gateway"
name = "Files"
upstream = "$upstream"
scope.write = { title = "Write", description = "Change things." }

[[api.route]]
match = "POST /edit"
show."body.new" = { as = "diff", against = "body.old" }
ask = { scope = "write", reason = "Edit" }

[[api.route]]
match = "POST /write"
lookup.file = "/file"
show."body.content" = { as = "diff", against = "file.content", base64 = true }
ask = { scope = "write", reason = "Write" }

[[api.route]]
match = "POST /send"
ask = { scope = "write", reason = "Send" }
[api.route.show]
"body.to" = "recipients"
"body.text" = "message"
"body.picture" = "image"
"body.raw" = "base64"
"body.at" = "time"
"body.fee" = { as = "money", currency = "{body.currency}", minor = true }
"#;

async fn page(path: &str, body: Value) -> (Visit, Page) {
    let file = async || Json(json!({"content": STANDARD.encode("one\ntwo\n")}));
    let upstream = Router::new().route("/file", get(file)).route("/{any}", post(async || ""));
    let visit = Visit::begin(World::setup().toml(API).upstream(upstream).start().await).await;
    let page = visit.page(&call(&format!("POST {path}")).json(body)).await;
    (visit, page)
}

#[tokio::test]
async fn a_diff_shows_what_changes_and_counts_what_does_not() {
    let old = String::from_iter((1..=40).map(|it| format!("line {it}\n")));
    let new = old.replace("line 20\n", "<script>alert(1)</script>\n");
    let (_, page) = page("/edit", json!({"old": old, "new": new})).await;
    page.shows("16 unchanged lines").shows("17 unchanged lines").shows("The exact value");
    assert!(page.html.contains(r#"<span class="line removed"><b>−</b><span>line 20"#));
    assert!(!page.html.contains("<script>alert"));
}

#[tokio::test]
async fn a_diff_that_is_too_long_for_the_page_says_what_is_replaced() {
    let old = String::from_iter((1..=3000).map(|it| format!("{it}\n")));
    let (_, page) = page("/edit", json!({"old": old, "new": "x\n"})).await;
    page.shows("Lines removed: 3000. Lines added: 1.").shows("Read the whole request");
}

#[tokio::test]
async fn a_diff_can_be_against_a_lookup_in_base64() {
    let content = STANDARD.encode("one\nthree\n");
    let (_, page) = page("/write", json!({"content": content})).await;
    assert!(page.html.contains("<b>−</b><span>two") && page.html.contains("<b>+</b><span>three"));
    page.shows(&content);
}

#[tokio::test]
async fn recipients_come_before_the_message_however_the_request_is_ordered() {
    let to = ["ana@example.com", "eve@example.net"];
    let (_, page) = page("/send", json!({"text": "Dear all", "raw": "x", "to": to})).await;
    let at = |words| page.text.find(words).unwrap();
    assert!(at(to[0]) < at("Dear all") && at(to[1]) < at("Dear all"), "{}", page.text);
}

#[tokio::test]
async fn money_times_and_base64_stand_beside_the_exact_value() {
    let raw = STANDARD.encode("rm -rf <dir>");
    let body = json!({"fee": 1999, "currency": "usd", "at": 1_800_000_000, "raw": raw});
    let (_, page) = page("/send", body).await;
    page.shows("19.99 USD sent as 1999").shows("15 Jan 2027, 08:00 UTC sent as 1800000000");
    page.shows("rm -rf <dir>").shows(&raw);
}

#[tokio::test]
async fn only_an_image_that_cannot_hold_a_script_is_served_and_only_to_the_approver() {
    let gif = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";
    let (visit, shown) = page("/send", json!({"picture": gif})).await;
    let path = shown.html.split("<img src=\"").nth(2).unwrap().split('"').next().unwrap();
    let image = visit.person.open(&visit.world.url(path)).await;
    assert_eq!(image.headers["content-type"], "image/gif");
    assert_eq!(image.headers["x-content-type-options"], "nosniff");
    assert_eq!(visit.world.person("bob").await.open(&visit.world.url(path)).await.status, 404);

    let svg = STANDARD.encode("<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>");
    let (visit, shown) = page("/send", json!({"picture": svg})).await;
    assert!(!shown.shows(&svg).html.contains("/images/"));
    assert_eq!(visit.person.open(&format!("{}/images/0", shown.url)).await.status, 404);
}
