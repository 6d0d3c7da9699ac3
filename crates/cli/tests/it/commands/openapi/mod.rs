//! `sayso import openapi`

mod again;
mod drafts;
mod input;
mod published;

use std::fs;

use axum::Router;
use serde_json::json;

use super::{Folder, printed};
use crate::gateway::visit::{Visit, call};
use crate::world::World;

const LIBRARY: &str = include_str!("library.yaml");

fn import(document: impl AsRef<[u8]>) -> crate::world::Finished {
    let folder = Folder::new();
    folder.write("document", document);
    folder.sayso("import openapi document")
}

#[test]
fn reads_are_safe_writes_ask_and_the_rest_is_a_comment() {
    let text = printed(import(LIBRARY));
    let table: toml::Table = text.parse().unwrap();
    let api = &json!(table)["api"][0];
    assert_eq!(
        [&api["name"], &api["upstream"]],
        ["Bibliothèque [[api.route]]", "https://library.example/v2"]
    );
    let routes = api["route"].as_array().unwrap().iter();
    let routes =
        routes.map(|it| json!([it["match"], it["safe"], it["ask"]["scope"], it["ask"]["reason"]]));
    let expected = json!([
        ["GET /books", true, null, null],
        [
            "POST /books",
            null,
            "rare-books.write",
            r#"Ajouter un livre à (caller.sub) """ \: title {body.title}"#
        ],
        ["GET /books/{book_id}", true, null, null],
        [
            "PUT /books/{book_id}",
            null,
            "books.write",
            "Replace approx. 9 pages: book id {path.book_id}, force {query.force}"
        ],
        [
            "PATCH /books/{book_id}",
            null,
            "books.write",
            "Send PATCH /books/(book-id): book id {path.book_id}, force {query.force}"
        ],
        [
            "DELETE /books/{book_id}",
            null,
            "books.delete",
            "Remove book by id: book id {path.book_id}, why not {query['why-not']}"
        ],
        ["GET /books/{id}.pdf", true, null, null],
        ["POST /café/login", null, "login.write", "Log in: user {body.user}"],
        ["POST /loans/{id}", null, "loans.write", "Renew a loan: id {path.id}"],
        ["POST /loans/{id}:cancel", null, "loans.write", "Cancel a loan: id {path.id}"],
    ]);
    assert_eq!(serde_json::Value::from_iter(routes), expected);
    for words in [
        "credential = { header = \"X-Library-Key\"",
        "OPTIONS /books: the gateway answers",
        "GET /archive/{year}: it would also let GET /archive/old through",
        "GET /search: the gateway refuses a body",
        "GET /archive: it has a server of its own",
        "members.yaml` is outside the document",
        "/staff: `#/paths/~1staff` leads to a cycle",
        "`#/components/requestBodies/Loop` leads to a cycle",
        "The header `X-User` is not forwarded",
        "as text or escaped bytes",
    ] {
        let is_told = text.lines().any(|line| line.starts_with("# ") && line.contains(words));
        assert!(is_told, "no {words:?} in {text}");
    }
}

#[tokio::test]
async fn the_routes_pass_the_check_and_work_behind_the_gateway() {
    let upstream = Router::new().fallback(async || "done");
    let mut world = World::setup().file("api.yaml", LIBRARY).upstream(upstream).start().await;
    let (upstream, gateway) = (world.upstream.url.clone(), world.gateway.clone());
    let args = ["import", "openapi", "api.yaml", "--upstream", &upstream, "--resource", &gateway];
    let routes = printed(world.sayso(&args).await);
    assert!(world.upstream.received().is_empty(), "the external reference was fetched");
    fs::write(world.config(), fs::read_to_string(world.config()).unwrap() + &routes).unwrap();
    printed(world.sayso(&["check"]).await);
    super::assert_fails(&world.sayso(&args).await, "configured already");
    world.restart().await;

    let visit = Visit::begin(world).await;
    visit.send(&call("GET /books")).await.ok();
    assert_eq!(
        visit.challenge(&call("POST /loans/7:cancel")).await["reason"],
        "Cancel a loan: id “7”"
    );
    visit.send(&call("GET /books/7.pdf")).await.ok();
    let book = call("POST /books").json(json!({"title": "Émile", "shelf": null}));
    let reason = visit.challenge(&book).await["reason"].clone();
    assert_eq!(reason, r#"Ajouter un livre à (caller.sub) """ \: title “Émile”"#);
    visit.send_approved(&book).await.ok();
    let login = visit.challenge(&call("POST /caf%C3%A9/login").form("user=al&password=pw")).await;
    assert_eq!(visit.fields(&login).await, json!({"password": "(hidden)"}));
    visit
        .send_approved(&call("PUT /books/7?force=true").body("application/pdf", "%PDF"))
        .await
        .ok();
    visit.send_approved(&call("DELETE /books/7?why-not=old").header("if-match", "3")).await.ok();
    assert_eq!(visit.last_received().headers["if-match"], "3");
    assert_eq!(visit.received().len(), 5);
}
