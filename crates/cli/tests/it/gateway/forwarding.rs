//! What the upstream receives, and what the agent gets back.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::RawQuery;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

use super::visit::{Call, Visit, add_note, call};
use super::{API, CREDENTIAL, ROUTES, asking, notebook, start, start_on, start_with};
use crate::world::Events;

fn with_many_headers(call: Call) -> Call {
    let names = [
        "sayso-subject",
        "sayso_subject",
        "sayso-admin",
        "x-service-key",
        "cookie",
        "forwarded",
        "x-forwarded-user",
        "x-user-id",
        "remote-user",
        "x-api-key",
        "x-hop",
        "x-tenant",
        "prefer",
        "accept-language",
    ];
    names.iter().fold(call.header("connection", "x-hop"), |call, name| call.header(name, "agent"))
}

/// Checks the headers that the gateway adds, and gives the names of those that are the agent's.
fn agents_headers(visit: &Visit) -> Vec<String> {
    let headers = visit.last_received().headers;
    assert_eq!(headers["sayso-subject"], visit.person.sub);
    assert_eq!(headers["sayso-client-id"], visit.client.id);
    assert_eq!(headers["x-service-key"], format!("Key {CREDENTIAL}"));
    assert_eq!(headers["host"], visit.world.upstream.url.trim_start_matches("http://"));
    assert!(!headers.contains_key("authorization"));
    let own = headers.iter().filter(|(_, value)| *value == "agent");
    let mut names = Vec::from_iter(own.map(|(name, _)| name.to_string()));
    names.sort();
    names
}

fn with_timeout_of_one_second() -> String {
    format!("{API}timeout = 1\n{ROUTES}")
}

#[tokio::test]
async fn a_safe_route_swaps_the_agents_identity_headers_for_verified_ones() {
    let visit = start().await;
    visit.send(&with_many_headers(call("GET /notes"))).await.ok();
    assert_eq!(agents_headers(&visit), ["accept-language", "prefer", "x-tenant"]);
}

#[tokio::test]
async fn a_route_that_asks_swaps_the_identity_headers_too() {
    let route = asking("POST /tags", "Add a tag", r#"headers = ["Prefer"]"#);
    let visit = start_with(&route, notebook()).await;
    visit.send_approved(&with_many_headers(call("POST /tags"))).await.ok();
    assert_eq!(agents_headers(&visit), ["accept-language", "prefer", "x-tenant"]);
}

#[tokio::test]
async fn the_upstreams_credential_and_cookies_never_reach_the_agent() {
    let echo = async |headers: HeaderMap| {
        let key = headers["x-service-key"].to_str().unwrap().to_owned();
        ([("x-service-key", key.clone()), ("set-cookie", key), ("etag", "7".to_owned())], "notes")
    };
    let visit = start_with("", Router::new().fallback(echo)).await;
    let reply = visit.send(&call("GET /notes")).await.ok();
    assert_eq!((reply.header("etag"), reply.body.as_str()), ("7", "notes"));
    assert!(!format!("{reply:?}").contains(CREDENTIAL), "{reply:?}");
}

#[tokio::test]
async fn the_upstreams_401_becomes_502_so_that_the_agent_keeps_its_token() {
    let refusing = Router::new().fallback(async || (StatusCode::UNAUTHORIZED, CREDENTIAL));
    let reply = start_with("", refusing).await.send(&call("GET /notes")).await;
    assert_eq!(reply.refused(502, "server_error"), "the API refused the gateway's credential");
}

#[tokio::test]
async fn a_redirect_is_passed_on_and_points_at_the_gateway() {
    let redirect = async |RawQuery(to): RawQuery| (StatusCode::FOUND, [("location", to.unwrap())]);
    let visit = start_with("", Router::new().fallback(redirect)).await;
    for (to, seen) in [
        (
            format!("{}/notes/1", visit.world.upstream.url),
            format!("{}/notes/1", visit.world.gateway),
        ),
        ("/notes/1".to_owned(), "/notes/1".to_owned()),
        ("https://cdn.example/1".to_owned(), "https://cdn.example/1".to_owned()),
    ] {
        let reply = visit.send(&call(&format!("GET /notes?{to}"))).await;
        assert_eq!((reply.status, reply.header("location")), (302, seen.as_str()));
    }
    assert_eq!(visit.received().len(), 3);
}

#[tokio::test]
async fn each_event_of_a_stream_passes_at_once_also_after_the_timeout() {
    let due = Arc::new(Semaphore::new(0));
    let events_due = Arc::clone(&due);
    let events = async move || {
        let ticks = stream::unfold(events_due, async |due| {
            due.acquire().await.unwrap().forget();
            Some((Ok::<_, Infallible>("data: tick\n\n"), due))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(ticks))
    };
    let upstream = Router::new().route("/notes", axum::routing::get(events));
    let upstream = upstream.fallback(std::future::pending::<()>);
    let visit = start_on(&with_timeout_of_one_second(), upstream).await;
    let request = visit.without_token(&call("GET /notes")).bearer_auth(&visit.token);
    let mut events = Events::open(request).await;
    for _ in 0..2 {
        due.add_permits(1);
        assert_eq!(events.block().await.unwrap(), "data: tick\n\n");
        // Another request's timing out shows that the timeout has passed.
        assert_eq!(visit.send(&call("GET /notes/slow")).await.status, 504);
    }
}

#[tokio::test]
async fn a_stream_outlasts_its_token_and_is_cut_off_when_its_agent_is_stopped() {
    let events = async || {
        let ticks = stream::repeat(()).then(async |()| {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            Ok::<_, Infallible>("data: tick\n\n")
        });
        ([("content-type", "text/event-stream")], Body::from_stream(ticks))
    };
    for (is_asked, seconds) in [(false, 0), (false, 4000), (true, 100)] {
        let visit = start_with("", Router::new().fallback(events)).await;
        let (request, token) = match is_asked {
            true => (add_note("Milk"), visit.approval(&add_note("Milk")).await),
            false => (call("GET /notes"), visit.token.clone()),
        };
        let mut response = visit.without_token(&request).bearer_auth(token).send().await.unwrap();
        visit.world.advance(seconds);
        // For longer than it takes to look at the token again.
        for _ in 0..30 {
            response.chunk().await.unwrap().unwrap();
        }
        let home = visit.person.open(&visit.world.url("/")).await;
        visit.person.submit(home.form_with("stop").unwrap(), &[]).await;
        crate::world::eventually(async || response.chunk().await.is_err()).await;
    }
}

#[tokio::test]
async fn a_large_upload_streams_through_a_safe_route() {
    let (visit, large) = (start().await, "a".repeat(3 * 1024 * 1024));
    visit.send(&call("POST /search").body("image/png", &large)).await.ok();
    assert!(visit.last_received().body == large);
}

#[tokio::test]
async fn an_upstream_that_is_down_gives_502() {
    let mut visit = start().await;
    visit.world.upstream.stop().await;
    let reply = visit.send_approved(&add_note("Milk")).await;
    assert!(reply.refused(502, "server_error").contains("nothing was done"));
    visit.send(&call("DELETE /notes/1")).await.refused(502, "server_error");
}

#[tokio::test]
async fn an_upstream_that_is_slow_gives_504_and_says_that_it_may_have_acted() {
    let silent = Router::new().fallback(std::future::pending::<()>);
    let visit = start_on(&with_timeout_of_one_second(), silent).await;
    let reply = visit.send_approved(&add_note("Milk")).await;
    assert!(reply.refused(504, "server_error").contains("may have acted"));
}
