//! What real APIs and their SDKs send and expect.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use http::HeaderMap;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::visit::{Visit, add_note, call, challenge_in};
use super::{API, ROUTES, asking, notebook, safe, start, start_on, start_with};
use crate::world::World;

async fn start_with_keys(keys: &str, upstream: Router) -> Visit {
    start_on(&format!("{API}{keys}\n{ROUTES}"), upstream).await
}

#[tokio::test]
async fn a_header_that_could_change_the_operation_is_shown_bound_and_forwarded() {
    let visit = start_with_keys("ignored_headers = ['X-Edge']", notebook()).await;
    for (name, value) in [
        ("if-match", "\"7\""),
        ("content-range", "bytes 0-1/9"),
        ("prefer", "return=minimal"),
        ("x-dry-run", "1"),
    ] {
        let request = add_note("Tea").header(name, value);
        let fields = visit.fields(&visit.challenge(&request).await).await;
        assert_eq!(fields, json!({format!("header.{name}"): format!("“{value}”")}));
        let token = visit.approval(&request).await;
        challenge_in(&visit.send_with(&token, &add_note("Tea")).await);
        let noisy = request
            .header("x-edge", "1")
            .header("sec-fetch-mode", "cors")
            .header("prefer", "scope-challenge");
        visit.send_with(&token, &noisy).await.ok();
        let received = visit.last_received().headers;
        assert_eq!(received[name], value);
        assert!(!received.contains_key("x-edge") && !received.contains_key("sec-fetch-mode"));
    }
}

#[tokio::test]
async fn every_request_has_a_user_agent_and_an_empty_post_its_length() {
    let visit = start_with(&asking("POST /close", "Close", ""), notebook()).await;
    visit.send_approved(&call("POST /close")).await.ok();
    let closed = visit.last_received().headers;
    assert_eq!([&closed["content-length"], &closed["via"]], ["0", "1.1 sayso"]);
    visit.challenge(&call("DELETE /notes/1")).await;
    assert!(visit.last_received().headers["user-agent"].to_str().unwrap().starts_with("Sayso/"));
    visit
        .send(&call("GET /notes").header("user-agent", "mine").header("via", "1.1 edge"))
        .await
        .ok();
    let read = visit.last_received().headers;
    assert_eq!(read["user-agent"], "mine");
    assert_eq!(Vec::from_iter(read.get_all("via")), ["1.1 edge", "1.1 sayso"]);
}

#[tokio::test]
async fn links_lead_to_the_gateway_and_a_browser_can_read_them() {
    let echo = async |headers: HeaderMap| {
        let link = headers["x-link"].clone();
        [("link", link), ("content-location", headers["x-place"].clone())]
    };
    let visit = start_with("", Router::new().fallback(echo)).await;
    let (api, gateway) = (&visit.world.upstream.url, &visit.world.gateway);
    let links = [
        (
            r#"<$/notes?page=2>; rel="next"; title="a, <$/b>", <$/notes/9>; rel=up"#,
            r#"<@/notes?page=2>; rel="next"; title="a, <$/b>", <@/notes/9>; rel=up"#,
        ),
        ("<https://public.example/notes?page=2>; rel=next", "<@/notes?page=2>; rel=next"),
        ("<$/books/7/notes?page=2>; rel=\"last\"", "<@/notes?page=2>; rel=\"last\""),
        (
            "<https://docs.example/notes?v=2>; rel=help, <?page=2>; rel=next",
            "<https://docs.example/notes?v=2>; rel=help, <?page=2>; rel=next",
        ),
    ];
    for (sent, expected) in links {
        let request = call("GET /notes")
            .header("x-link", &sent.replace('$', api))
            .header("x-place", &format!("{api}/notes/1"));
        let reply = visit.send(&request.header("origin", "https://app.example")).await.ok();
        assert_eq!(reply.header("link"), expected.replace('$', api).replace('@', gateway));
        assert_eq!(reply.header("content-location"), format!("{gateway}/notes/1"));
        let exposed = reply.header("access-control-expose-headers");
        assert!(exposed.contains("link") && exposed.contains("etag"), "{exposed}");
    }
}

#[tokio::test]
async fn a_repeated_name_is_a_list_unless_a_rule_reads_it_as_one_value() {
    let routes = [
        asking("DELETE /loans", "End loans", ""),
        asking("DELETE /all", "End {query.id[*]}", ""),
        asking("DELETE /one", "End {query.id}", ""),
        asking("DELETE /first", "End {query.id[0]}", ""),
        asking("POST /charges", "Charge {body.amount}", "body = 'form'"),
    ];
    let visit = start_with(&routes.concat(), notebook()).await;
    let both = call("DELETE /loans?id=a&id=b");
    assert_eq!(
        visit.fields(&visit.challenge(&both).await).await,
        json!({"query.id[0]": "“a”", "query.id[1]": "“b”"})
    );
    visit.send_approved(&both).await.ok();
    assert_eq!(visit.received(), ["DELETE /loans?id=a&id=b"]);
    assert_eq!(visit.challenge(&call("DELETE /all?id=a&id=b")).await["reason"], "End “a”, “b”");
    assert_eq!(visit.challenge(&call("DELETE /all?id=a")).await["reason"], "End “a”");
    let expanded = "amount=5&expand[]=a&expand[]=b";
    visit.send_approved(&call("POST /charges").form(expanded)).await.ok();
    assert_eq!(visit.last_received().body, expanded);
    let refused = [
        call("DELETE /one?id=a&id=b"),
        call("DELETE /first?id=a&id=b"),
        call("POST /charges").form("amount=5&amount=500"),
        call("POST /charges").form("amount=5&a[][b]=1&a[][b]=2"),
    ];
    visit
        .send(&call("POST /charges").form("amount=5&[amount]=500"))
        .await
        .refused(400, "invalid_request");
    for request in refused {
        assert!(
            visit.send(&request).await.refused(400, "invalid_request").contains("repeats"),
            "{request:?}"
        );
    }
}

#[tokio::test]
async fn a_parameter_can_be_part_of_a_segment() {
    let routes = [
        safe("POST /loans/{id}"),
        asking("POST /loans/{id}:cancel", "Cancel {path.id}", ""),
        asking("POST /books/{id}", "Change {path.id}", ""),
        safe("POST /books/{id}:search"),
        asking("POST /files/{name}.{type}", "Store {path.name} as {path.type}", ""),
        safe("GET /pulls/{n}.diff"),
        "[[api.route]]\nmatch = 'GET /notes/secret'\nhidden = true\n".to_owned(),
    ];
    let visit = start_with(&routes.concat(), notebook()).await;
    assert_eq!(visit.challenge(&call("POST /loans/a:b:cancel")).await["reason"], "Cancel “a:b”");
    assert_eq!(visit.challenge(&call("POST /files/a.txt")).await["reason"], "Store “a” as “txt”");
    let statuses = [
        ("POST /loans/7", 200),
        ("POST /books/7:search", 200),
        ("GET /pulls/7.diff", 200),
        ("GET /pulls/7", 403),
        ("GET /pulls/.diff", 403),
        ("GET /notes/secret", 403),
        ("GET /notes/Secret", 400),
        ("POST /loans/7:CANCEL", 400),
        ("POST /loans/7:cancel.json", 400),
        ("POST /loans/7:cancel%20", 400),
        ("POST /loans/7%3Acancel", 400),
        ("POST /books/7%3Asearch", 400),
        ("POST /files/a.tar.gz", 400),
    ];
    for (line, status) in statuses {
        assert_eq!(visit.send(&call(line)).await.status, status, "{line}");
    }
    assert_eq!(visit.received().len(), 3);
}

#[tokio::test]
async fn only_a_safe_read_is_sent_again_when_its_connection_closes() {
    // It answers every other request, and closes the connection on the rest.
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, own) = (listener.local_addr().unwrap(), Arc::clone(&count));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            if own.fetch_add(1, Ordering::SeqCst) % 2 == 1 {
                let answer = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 13\r\n\r\n{\"title\":\"T\"}";
                stream.write_all(answer.as_bytes()).await.unwrap();
            }
        }
    });
    let api = API.replace("$upstream", &format!("http://{address}"));
    let visit = start_on(&format!("{api}{ROUTES}"), notebook()).await;
    visit.send(&call("GET /notes")).await.ok();
    assert_eq!(visit.challenge(&call("DELETE /notes/1")).await["reason"], "Delete the note “T”");
    assert_eq!(visit.send_approved(&add_note("Tea")).await.status, 502);
    assert_eq!(count.load(Ordering::SeqCst), 5);
}

#[tokio::test]
async fn a_refusal_can_have_the_shape_of_the_apis_own_errors() {
    let keys = "hold = 1\nerror_body.error = { type = 'invalid_request_error', code = '{error}', message = '{message}', doc_url = '{url}', status = '{status}' }";
    let failing = Router::new().fallback(async || (http::StatusCode::NOT_FOUND, "its own"));
    let visit = start_with_keys(keys, failing).await;
    let pending = &visit.send(&add_note("Tea")).await.json["error"];
    assert_eq!(
        [&pending["code"], &pending["status"]],
        [&json!("interaction_required"), &json!(403)]
    );
    assert!(pending["message"].as_str().unwrap().contains(pending["doc_url"].as_str().unwrap()));
    let unknown = visit.send_with("wrong", &call("GET /notes")).await;
    assert_eq!(unknown.json["error"]["code"], "invalid_token");
    assert!(unknown.header("www-authenticate").contains("resource_metadata"));
    assert_eq!(visit.send(&call("GET /notes")).await.body, "its own");
    challenge_in(&visit.send(&add_note("Tea").header("prefer", "scope-challenge")).await);
}

#[tokio::test]
async fn an_upstream_can_have_a_query_and_several_headers() {
    let api = r#"
        [[api]]
        resource = "$gateway"
        name = "Notebook"
        upstream = "$upstream?project=p1&api_key=key-in-the-query"
        credential = [{ header = "X-Key", secret = { file = "api.key" } }, { header = "X-Mode", value = "test" }]
    "#;
    let echo = async |RawQuery(query): RawQuery| {
        let query = query.unwrap();
        (
            [("link", format!("</notes?{query}&page=2>; rel=next"))],
            json!({"title": query}).to_string(),
        )
    };
    let visit = start_on(&format!("{api}{ROUTES}"), Router::new().fallback(echo)).await;
    let reply = visit.send(&call("GET /notes?q=1").header("x-mode", "live")).await.ok();
    assert_eq!(reply.text("title"), "project=p1&api_key=****************&q=1");
    assert_eq!(reply.header("link"), "</notes?q=1&page=2>; rel=next");
    let headers = visit.last_received().headers;
    assert_eq!([&headers["x-key"], &headers["x-mode"]], [super::CREDENTIAL, "test"]);
    visit.challenge(&call("DELETE /notes/1")).await;
    assert_eq!(visit.last_received().target, "/notes/1?project=p1&api_key=key-in-the-query");
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"project\"\r\n\r\np2\r\n--b--";
    for request in [
        call("POST /search").form("project=p2"),
        call("POST /search").body("multipart/form-data; boundary=b", multipart),
    ] {
        assert!(visit.send(&request).await.refused(400, "invalid_request").contains("`project`"));
    }
    let placeholder = visit.challenge(&add_note("Tea").header("x-mode", "live")).await;
    assert_eq!(visit.fields(&placeholder).await, json!({}));
    for query in ["project=p2", "Project=p2", "project[]=p2", "a=1;project=p2"] {
        let reply = visit.send(&call(&format!("GET /notes?{query}"))).await;
        assert!(reply.refused(400, "invalid_request").contains("cannot set `project`"));
    }
}

#[tokio::test]
async fn a_lookup_follows_a_move_on_its_origin_and_reads_text_that_was_cut() {
    let router = Router::new()
        .route("/notes/1", get(async || Redirect::permanent("/notes/1/")))
        .route("/notes/1/", get(async || r#"{"title": "Tea \ud83d"}"#))
        .route("/notes/2", get(async || Redirect::permanent("http://127.0.0.1:1/").into_response()))
        .route("/notes/3", get(async || Redirect::permanent("/notes/3")));
    let visit = start_with("", router).await;
    let reason = visit.challenge(&call("DELETE /notes/1")).await["reason"].to_string();
    assert!(reason.contains("Tea \u{fffd}") || reason.contains("Tea ⟦U+FFFD⟧"), "{reason}");
    for id in [2, 3] {
        let reply = visit.send(&call(&format!("DELETE /notes/{id}"))).await;
        assert!(reply.refused(400, "invalid_request").contains("308"));
    }
}

#[tokio::test]
async fn an_api_can_be_in_a_file_of_its_own() {
    let setup = World::setup().toml("include = ['apis/notes.toml']").upstream(notebook());
    let setup = setup
        .file("apis/notes.toml", &format!("{API}{ROUTES}"))
        .file("apis/api.key", "beside-its-file");
    let visit = Visit::begin(setup.start().await).await;
    visit.send(&call("GET /notes")).await.ok();
    assert_eq!(visit.last_received().headers["x-service-key"], "Key beside-its-file");
    let file = visit.world.folder.path().join("apis/notes.toml");
    std::fs::write(
        &file,
        std::fs::read_to_string(&file).unwrap().replace("GET /notes/{id}", "GOT /"),
    )
    .unwrap();
    let checked = visit.world.sayso(&["check"]).await;
    assert!(checked.stderr.contains("apis/notes.toml:19: "), "{checked:?}");
}

#[tokio::test]
async fn what_takes_another_users_place_never_passes() {
    let visit = start().await;
    visit.send(&call("GET /notes").header("sudo", "root")).await.ok();
    assert!(!visit.last_received().headers.contains_key("sudo"));
    visit.send(&call("GET /notes?sudo=root")).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn hide_and_only_cover_what_a_form_spells_as_inside_a_field() {
    let keys = "body = 'form'\nhide = ['body.card', 'body.bank.iban']\nonly = ['body.card', 'body.bank', 'body.expand']";
    let visit = start_with(&asking("POST /pay", "Pay", keys), notebook()).await;
    let challenge = visit
        .challenge(
            &call("POST /pay").form("card[number]=4242&bank[iban]=DE1&bank[name]=B&expand[0]=a"),
        )
        .await;
    let shown = json!({"“card[number]”": "(hidden)", "“bank[iban]”": "(hidden)", "“bank[name]”": "“B”", "“expand[0]”": "“a”"});
    assert_eq!(visit.fields(&challenge).await, shown);
    visit.send(&call("POST /pay").form("tip[card]=1")).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn a_looked_up_name_stands_only_for_the_last_segment() {
    let route = asking(
        "POST /repos/{repo}/pulls/{n}",
        "Merge {pull.title}",
        "lookup.pull = '/repos/{path.repo}/pulls/{path.n}'",
    );
    let visit = start_with(&route, notebook()).await;
    let challenge = visit.challenge(&call("POST /repos/garden/pulls/6")).await;
    assert_eq!(visit.fields(&challenge).await, json!({"path.repo": "“garden”"}));
}
