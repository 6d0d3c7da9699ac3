//! What two parsers could read differently never reaches the upstream.

use serde_json::json;

use super::visit::{Call, Visit, add_note, call, challenge_in};
use super::{asking, notebook, safe, start, start_with};

async fn assert_all_get(status: u16, visit: &Visit, calls: impl IntoIterator<Item = Call>) {
    for call in calls {
        assert_eq!(visit.raw_status(&call).await, status, "{call:?}");
    }
    assert!(visit.received().is_empty());
}

fn multipart(line: &str, name: &str) -> Call {
    let body = format!("--x\r\nContent-Disposition: form-data; name={name}\r\n\r\nDELETE\r\n--x--");
    call(line).body("multipart/form-data; boundary=x", &body)
}

#[tokio::test]
async fn paths_that_a_server_might_normalize_are_refused() {
    let visit = start_with(&safe("GET /files/{*path}"), notebook()).await;
    let paths = [
        "../admin",
        "./a",
        "%2e%2E/admin",
        "..%2Fadmin",
        "..%5Cadmin",
        "%252e%252e/admin",
        "..;/admin",
        "a//b",
        "a\\b",
        "a;v=1",
        "a%00",
        "a%0d%0a",
        "%ff",
    ];
    assert_all_get(400, &visit, paths.map(|path| call(&format!("GET /files/{path}")))).await;
}

#[tokio::test]
async fn a_safe_route_cannot_be_used_to_spell_one_that_asks() {
    let routes = safe("GET /files/{*path}")
        + &asking("GET /files/diary", "Read your diary", "")
        + &asking("GET /notes/{id}/share", "Share a note", "");
    let visit = start_with(&routes, notebook()).await;
    let paths = [
        "/files/Diary",
        "/files/diary/",
        "/files/diary.json",
        "/files/diary%20",
        "/notes/1%2Fshare",
    ];
    assert_all_get(400, &visit, paths.map(|path| call(&format!("GET {path}")))).await;
    visit.send(&call("GET /files/diary-of-a-nobody")).await.ok();
}

#[tokio::test]
async fn method_overrides_are_refused_on_every_kind_of_route() {
    let routes = asking("POST /files", "Upload", r#"body = "opaque""#)
        + &asking("POST /form", "Submit", r#"body = "form""#);
    let visit = start_with(&routes, notebook()).await;
    let calls = [
        call("POST /search").header("x-http-method-override", "DELETE"),
        call("GET /notes").header("x-original-url", "/admin"),
        call("POST /search?_method=DELETE"),
        call("POST /search?a=1;%5FMETHOD=DELETE"),
        call("POST /search").form("_method=DELETE"),
        call("POST /search").json(json!({"_method": "DELETE"})),
        multipart("POST /search", r#""_method""#),
        // Without its type, which this asks the gateway to drop, the body is a form to Rack.
        call("POST /search")
            .body("text/plain", "_method=DELETE")
            .header("connection", "content-type"),
        call("POST /search").header("content-type", "text/plain").form("_method=DELETE"),
        call("POST /notes").json(json!({"title": "Milk", "_method": "DELETE"})),
        call("POST /form").form(".method=DELETE"),
        call("POST /files").form("_method=DELETE"),
        multipart("POST /files", "_method"),
    ];
    assert_all_get(400, &visit, calls).await;
}

#[tokio::test]
async fn json_that_only_a_lenient_parser_reads_cannot_hide_a_method_override() {
    let plain = r#"{"_method":"DELETE"}"#;
    let bodies = [
        format!("\u{feff}{plain}"),
        format!("{plain} and more"),
        plain.chars().flat_map(|it| [it, '\0']).collect(),
        r#"{"\ud800":1,"_method":"DELETE"}"#.to_owned(),
        r#"{"n":NaN,"_method":"DELETE"}"#.to_owned(),
    ];
    assert_all_get(400, &start().await, bodies.map(|it| call("POST /search").json(it))).await;
}

#[tokio::test]
async fn ordinary_bodies_pass_a_safe_route_unchanged() {
    let visit = start().await;
    visit.send(&multipart("POST /search", "payment_method")).await.ok();
    visit.send(&call("POST /search").json(json!({"q": "a&_method=b"}))).await.ok();
    for json in ["\u{feff}{}", "{}\n{}\n", "[1]"] {
        visit.send(&call("POST /search").json(json)).await.ok();
    }
    visit.send(&call("POST /search").form("q=1&q=2")).await.ok();
    assert_eq!(visit.last_received().body, "q=1&q=2");
}

#[tokio::test]
async fn a_get_with_a_body_is_refused() {
    let hiding = call("GET /notes").body("text/plain", "DELETE /notes/1 HTTP/1.1\r\n\r\n");
    assert_all_get(400, &start().await, [hiding]).await;
}

#[tokio::test]
async fn a_field_that_could_be_read_twice_is_refused() {
    let visit = start_with(&asking("POST /form", "Submit", r#"body = "form""#), notebook()).await;
    let note = |query: &str, body| call(&format!("POST /notes{query}")).json(body);
    let calls = [
        note("", r#"{"title":"a","title":"b"}"#),
        note("", r#"{"title":"a","\u0074itle":"b"}"#),
        note("", r#"{"title":"a","Title":"b"}"#),
        note("", r#"{"title":"a","to":[{"id":1,"ID":2}]}"#),
        note("", r#"{"title":"a"} {"title":"b"}"#),
        note("?title=b", r#"{"title":"a"}"#),
        note("?x=1;y=2", r#"{"title":"a"}"#),
        note("?x=%ff", r#"{"title":"a"}"#),
        call("POST /form").form("to=a&to[]=b"),
        call("POST /form").form("ship_to=a&ship.to=b"),
        add_note("a").header("content-type", "text/plain"),
        add_note("a").header("authorization", "Bearer another"),
    ];
    assert_all_get(400, &visit, calls).await;
}

#[tokio::test]
async fn a_body_in_another_format_or_encoding_is_refused() {
    let visit = start().await;
    let typed = |content_type| call("POST /notes").body(content_type, r#"{"title":"a"}"#);
    let calls = [
        typed("text/plain"),
        typed("application/x-www-form-urlencoded"),
        typed("application/json; charset=utf-16"),
        add_note("a").header("content-encoding", "gzip"),
        call("POST /search").form("q=1").header("content-encoding", "gzip"),
    ];
    assert_all_get(415, &visit, calls).await;
    challenge_in(&visit.send(&typed("Application/JSON;charset=UTF-8")).await);
}

#[tokio::test]
async fn a_request_beyond_a_limit_is_refused_with_its_cause() {
    let visit = start().await;
    let with = |extra| call("POST /notes").json(format!(r#"{{"title":"a","extra":{extra}}}"#));
    let deep = visit.send(&with("[".repeat(32) + &"]".repeat(32))).await;
    assert!(deep.refused(400, "invalid_request").contains("32 levels"));
    challenge_in(&visit.send(&with(json!(vec![1; 600]).to_string())).await);

    let large = add_note(&"a".repeat(1024 * 1024));
    let long_head = call("GET /notes").header("x-padding", &"a".repeat(200 * 1024));
    assert_all_get(413, &visit, [large]).await;
    assert_all_get(431, &visit, [long_head]).await;
}
