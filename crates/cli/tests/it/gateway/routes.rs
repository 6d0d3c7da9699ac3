//! Which route, and which API, takes a request.

use super::visit::{call, challenge_in};
use super::{API, ROUTES, asking, notebook, safe, start, start_on, start_with};
use crate::world::{METADATA, Reply};

#[tokio::test]
async fn what_matches_no_route_is_refused() {
    let visit = start().await;
    for line in ["GET /", "GET /admin", "PUT /notes", "GET /notes/", "GET /Notes", "GET /notes/1/x"]
    {
        visit.send(&call(line)).await.refused(403, "access_denied");
    }
    assert_eq!(visit.send(&call("GET /.well-known/other")).await.status, 404);
    assert!(visit.received().is_empty());
}

#[tokio::test]
async fn the_most_specific_route_wins_whatever_the_order() {
    let routes = safe("GET /files/{*path}") + &asking("GET /files/diary", "Read your diary", "");
    let visit = start_with(&routes, notebook()).await;
    visit.send(&call("GET /files/a/b/c")).await.ok();
    visit.send(&call("HEAD /files/a")).await.ok();
    challenge_in(&visit.send(&call("GET /files/diary")).await);
    challenge_in(&visit.send(&call("GET /files/%64iary")).await);
    assert_eq!(visit.send(&call("HEAD /files/diary")).await.status, 403);
    assert_eq!(visit.received(), ["GET /files/a/b/c", "HEAD /files/a"]);
}

#[tokio::test]
async fn an_encoded_slash_is_one_segment_and_is_forwarded_as_sent() {
    let visit = start().await;
    visit.send(&call("GET /notes/work%2Fplan?q=a%20b+c&q=%2f")).await.ok();
    assert_eq!(visit.received(), ["GET /notes/work%2Fplan?q=a%20b+c&q=%2f"]);
}

#[tokio::test]
async fn apis_under_different_paths_have_their_own_tokens_routes_and_documents() {
    let wiki = API.replace("$gateway", "$gateway/wiki").replace("$upstream", "$upstream/v2");
    let toml = format!("{API}{ROUTES}{wiki}{}", safe("GET /pages"));
    let visit = start_on(&toml, notebook()).await;
    let resource = format!("{}/wiki", visit.world.gateway);
    let metadata = visit.world.get(&format!("{}{METADATA}/wiki", visit.world.gateway)).await;
    assert_eq!(metadata.text("resource"), resource);

    visit.send(&call("GET /wiki/pages")).await.refused(401, "invalid_token");
    let granted = visit.client.client_credentials(&[("resource", &resource)]).await;
    let token = granted.text("access_token");
    visit.send_with(token, &call("GET /wiki/pages")).await.ok();
    visit.send_with(token, &call("GET /wiki/notes")).await.refused(403, "access_denied");
    visit.send_with(token, &call("GET /notes")).await.refused(401, "invalid_token");
    assert_eq!(visit.received(), ["GET /v2/pages"]);
}

#[tokio::test]
async fn apis_on_different_hosts_are_told_apart_by_the_host_header() {
    let other = API.replace("$gateway", "http://localhost:9");
    let visit = start_on(&format!("{API}{ROUTES}{other}"), notebook()).await;
    let on = |host| {
        Reply::to(visit.without_token(&call(&format!("GET {METADATA}")).header("host", host)))
    };
    assert_eq!(on("LOCALHOST:9").await.text("resource"), "http://localhost:9");
    assert_eq!(on("localhost:10").await.status, 404);
    visit.send(&call("GET /notes")).await.ok();
}

#[tokio::test]
async fn a_browser_gets_its_preflight_answered_and_can_read_the_challenge() {
    let visit = start().await;
    let from_page = |line| call(line).header("origin", "https://app.example");
    let preflight = from_page("OPTIONS /notes")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization,content-type");
    let answer = Reply::to(visit.without_token(&preflight)).await.ok();
    assert_eq!(answer.header("access-control-allow-origin"), "*");
    assert_eq!(answer.header("access-control-allow-methods"), "POST");
    assert_eq!(answer.header("access-control-allow-headers"), "authorization,content-type");

    let challenged = visit.send(&from_page("POST /notes").json(r#"{"title":"Milk"}"#)).await;
    assert_eq!(challenged.header("access-control-allow-origin"), "*");
    assert!(challenged.header("access-control-expose-headers").contains("www-authenticate"));
    assert!(visit.received().is_empty());
}
