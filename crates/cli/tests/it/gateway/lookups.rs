//! Facts that come from the API, and not from the agent.

use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use serde_json::json;

use super::visit::{call, challenge_in};
use super::{CREDENTIAL, asking, notebook, start, start_with};

#[tokio::test]
async fn a_lookup_names_the_record_and_carries_the_callers_identity() {
    let visit = start().await;
    let challenge = visit.challenge(&call("DELETE /notes/7").header("x-tenant", "other")).await;
    assert_eq!(challenge["reason"], "Delete the note “Shopping”");
    assert_eq!(visit.received(), ["GET /notes/7"]);
    let headers = visit.last_received().headers;
    assert_eq!(headers["sayso-subject"], visit.person.sub);
    assert_eq!(headers["sayso-client-id"], visit.client.id);
    assert_eq!(headers["x-service-key"], format!("Key {CREDENTIAL}"));
    assert!(!headers.contains_key("authorization") && !headers.contains_key("x-tenant"));
}

#[tokio::test]
async fn a_path_value_is_not_listed_when_the_reason_names_its_record() {
    let lookups = r#"lookup = { note = "/notes/{path.id}", tag = "/tags/{path.tag}" }"#;
    let routes = asking("PUT /notes/{id}/tags/{tag}", "Tag {note.title}", lookups)
        + &asking("POST /pins", "Pin {note.title}", r#"lookup.note = "/notes/{body.id}""#);
    let visit = start_with(&routes, notebook()).await;
    for (request, listed) in [
        (call("DELETE /notes/7"), json!({})),
        (call("DELETE /notes/7%2F8"), json!({"path.id": "“7/8”"})),
        (call("PUT /notes/7/tags/3"), json!({"path.tag": "“3”"})),
        (call("POST /pins").json(json!({"id": 7})), json!({"id": "7"})),
    ] {
        assert_eq!(visit.fields(&visit.challenge(&request).await).await, listed, "{request:?}");
    }
}

#[tokio::test]
async fn a_lookup_takes_each_value_as_one_encoded_segment() {
    let route = asking("POST /pins", "Pin {note.title}", r#"lookup.note = "/notes/{body.id}""#);
    let visit = start_with(&route, notebook()).await;
    let pin = |id| call("POST /pins").json(json!({"id": id}));
    for id in [json!(".."), json!("../admin"), json!(""), json!(["1"]), json!(null), json!({})] {
        assert!(visit.send(&pin(id)).await.refused(400, "invalid_request").contains("body.id"));
    }
    visit.challenge(&pin(json!("a/b?c=d#e f%"))).await;
    assert_eq!(visit.received(), ["GET /notes/a%2Fb%3Fc%3Dd%23e%20f%25"]);
}

#[tokio::test]
async fn a_lookup_denies_unless_it_gets_200_with_what_the_rule_reads() {
    let answer = async |Path(id): Path<String>| match id.as_str() {
        "moved" => Redirect::to("/notes/200").into_response(),
        "html" => "<h1>Shopping</h1>".into_response(),
        "untitled" => Json(json!({})).into_response(),
        status => {
            (status.parse::<StatusCode>().unwrap(), Json(json!({"title": "a"}))).into_response()
        }
    };
    let visit = start_with("", Router::new().route("/notes/{id}", get(answer))).await;
    let cases = [
        ("moved", 400),
        ("404", 400),
        ("403", 400),
        ("203", 400),
        ("untitled", 502),
        ("401", 502),
        ("500", 502),
        ("html", 502),
    ];
    for (id, status) in cases {
        assert_eq!(visit.send(&call(&format!("DELETE /notes/{id}"))).await.status, status, "{id}");
    }
    assert_eq!(visit.received(), cases.map(|(id, _)| format!("GET /notes/{id}")));
}

#[tokio::test]
async fn an_approval_is_void_once_a_looked_up_fact_has_changed() {
    // The two titles differ only beyond what a reason shows.
    let title = |end| format!("{}{end}", "x".repeat(100));
    let current = Arc::new(Mutex::new(title("a")));
    let served = Arc::clone(&current);
    let upstream =
        Router::new().fallback(async move || Json(json!({"title": *served.lock().unwrap()})));
    let (visit, delete) = (start_with("", upstream).await, call("DELETE /notes/7"));
    let token = visit.approval(&delete).await;

    *current.lock().unwrap() = title("b");
    challenge_in(&visit.send_with(&token, &delete).await);
    assert_eq!(visit.received(), ["GET /notes/7"; 2]);

    *current.lock().unwrap() = title("a");
    visit.send_with(&token, &delete).await.ok();
    assert_eq!(visit.last_received().method, "DELETE");
}

#[tokio::test]
async fn a_lookup_is_made_once_for_each_distinct_line() {
    let keys = "lines = \"body.items[*]\"\nlookup.note = \"/notes/{line.id}\"";
    let titled = async |Path(id): Path<u32>| Json(json!({"title": format!("Note {id}")}));
    let upstream = Router::new().route("/notes/{id}", get(titled));
    let visit = start_with(&asking("POST /archive", "Archive {note.title}", keys), upstream).await;
    let archive = |ids: &[u32]| {
        let items = Vec::from_iter(ids.iter().map(|id| json!({"id": id})));
        call("POST /archive").json(json!({"items": items}))
    };
    let challenge = visit.challenge(&archive(&[2, 1, 2, 3])).await;
    assert_eq!(challenge["reason"], "Archive “Note 2”, “Note 1”, “Note 2” and 1 more");
    for ids in [&[][..], &[1; 101]] {
        assert!(
            visit.send(&archive(ids)).await.refused(400, "invalid_request").contains("1 to 100")
        );
    }
    assert_eq!(visit.received().len(), 3);
}
