//! Rules that share a `match`, and are chosen by their `when`.

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};

use super::visit::{Visit, call, param};
use super::{asking, notebook, safe, start_with};

fn safe_when(pattern: &str, keys: &str) -> String {
    format!("{}{keys}\n", safe(pattern))
}

/// `pass`, `ask`, or the status of a refusal.
async fn fate(visit: &Visit, line: &str, body: &Value) -> String {
    let reply = visit.send(&call(line).json(body)).await;
    match reply.status {
        200 => "pass".to_owned(),
        _ if param(&reply, "scope_challenge").is_some() => "ask".to_owned(),
        status => status.to_string(),
    }
}

async fn assert_fates(routes: &[String], line: &str, table: &[(Value, &str)]) {
    let visit = start_with(&routes.concat(), notebook()).await;
    for (body, expected) in table {
        assert_eq!(fate(&visit, line, body).await, *expected, "{body}");
    }
    assert_eq!(visit.received().len(), table.iter().filter(|it| it.1 == "pass").count());
}

#[tokio::test]
async fn what_could_be_main_asks_and_any_other_branch_is_safe() {
    let routes = [
        asking("POST /push", "Push", r#"when."body.branch".one_of = ["main"]"#),
        asking("POST /push", "Force", r#"when."body.force".present = true"#),
        safe("POST /push"),
    ];
    let table = [
        (json!({"branch": "fix"}), "pass"),
        (json!({"branch": ["a", "b"]}), "pass"),
        (json!({"branch": "main"}), "ask"),
        (json!({}), "ask"),
        (json!({"branch": null}), "ask"),
        (json!({"Branch": "main"}), "ask"),
        (json!({"branch": "MAIN"}), "ask"),
        (json!({"branch": "main\n"}), "ask"),
        (json!({"branch": "a/../main"}), "ask"),
        (json!({"branch": "m%61in"}), "ask"),
        (json!({"branch": ["fix", "main"]}), "ask"),
        (json!({"branch": {"name": "main"}}), "ask"),
        (json!({"branch": "fix", "force": true}), "ask"),
        (json!({"branch": "fix", "Force": true}), "ask"),
        (json!({"branch": "fix", "force": []}), "ask"),
        // Either of two rules that ask could be the right one.
        (json!({"force": true}), "400"),
    ];
    assert_fates(&routes, "POST /push", &table).await;
}

#[tokio::test]
async fn mail_is_safe_only_if_all_of_it_stays_in_the_company() {
    let when = r#"
        when."body.to".domain = "example.com"
        when."body.cc" = { domain = "example.com", optional = true }
        only = ["body.text"]"#;
    let routes = [safe_when("POST /mail", when), asking("POST /mail", "Send mail", "")];
    let table = [
        (json!({"to": "a@example.com", "text": "Hi"}), "pass"),
        (json!({"to": ["a@example.com", "b@EXAMPLE.com"], "cc": []}), "pass"),
        (json!({"to": ["a@example.com", "b@evil.example"]}), "ask"),
        (json!({"to": "a@example.com", "cc": "b@evil.example"}), "ask"),
        (json!({"to": "a@example.com", "CC": "b@evil.example"}), "ask"),
        (json!({"to": "a@example.com", "bcc": "b@evil.example"}), "ask"),
        (json!({"to": "b@evil.example,a@example.com"}), "ask"),
        (json!({"to": "b%evil.example@example.com"}), "ask"),
        (json!({"to": "a@example.com.evil.example"}), "ask"),
        (json!({"to": "a@notexample.com"}), "ask"),
        (json!({"to": []}), "ask"),
    ];
    assert_fates(&routes, "POST /mail", &table).await;
}

#[tokio::test]
async fn a_request_that_no_rule_fits_is_refused() {
    let when = r#"
        when."body.path" = { prefix = "docs/", suffix = ".md" }
        when."body.size".at_most = 10
        when."body.wipe" = { none_of = [true], optional = true }
        only = []"#;
    let table = [
        (json!({"path": "docs/a.md", "size": 10, "wipe": false}), "pass"),
        (json!({"path": "docs/a.md", "size": "9.5"}), "pass"),
        (json!({"path": "src/a.md", "size": 1}), "403"),
        (json!({"path": "docs/a.md", "size": 11}), "403"),
        (json!({"path": "docs/../a.md", "size": 1}), "400"),
        (json!({"path": "docs/a.md", "size": -50}), "400"),
        (json!({"path": "docs/a.md", "size": "1e3"}), "400"),
        (json!({"path": "docs/a.md", "size": 1, "wipe": 1}), "400"),
        (json!({"path": "docs/a.md", "size": 1, "wipe": "false"}), "400"),
        (json!({"path": "docs/a.md", "size": 1, "wipe": [false]}), "400"),
    ];
    assert_fates(&[safe_when("POST /save", when)], "POST /save", &table).await;
}

#[tokio::test]
async fn a_condition_can_rest_on_a_lookup_and_explain_says_why() {
    let pull = async |Path(number): Path<u8>| match number {
        1 | 2 => Ok(Json(json!({"base": if number == 1 { "main" } else { "next" }}))),
        3 => Err(StatusCode::NOT_FOUND),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let keys = "lookup.pull = '/pulls/{path.n}'\nwhen.'pull.base'.one_of = ['main']";
    let routes =
        asking("POST /merge/{n}", "Merge into {pull.base}", keys) + &safe("POST /merge/{n}");
    let visit =
        start_with(&routes, Router::new().route("/pulls/{n}", get(pull)).fallback(async || ()))
            .await;
    for (number, expected) in [(1, "ask"), (2, "pass"), (3, "400"), (4, "502")] {
        assert_eq!(fate(&visit, &format!("POST /merge/{number}"), &json!({})).await, expected);
    }
    assert_eq!(
        visit.received(),
        ["GET /pulls/1", "GET /pulls/2", "POST /merge/2", "GET /pulls/3", "GET /pulls/4"]
    );
    let explained = visit.world.sayso(&["explain", "POST", "/merge/2"]).await.stdout;
    assert!(
        explained.contains(
            r#"1 for POST /merge/{n} is passed over: it does not fit `pull.base` one_of ["main"]"#
        ),
        "{explained}"
    );
    assert!(explained.contains("2 for POST /merge/{n} has no `when`; it applies"), "{explained}");
}

#[tokio::test]
async fn check_finds_rules_that_can_never_apply() {
    let visit = start_with("", notebook()).await;
    let config = std::fs::read_to_string(visit.world.config()).unwrap();
    let ask = |when: &str| asking("POST /a", "Do", when);
    let table = [
        (ask("") + &ask("when.'body.a'.above = 1"), "so this can never apply"),
        (
            ask("when.'body.a'.prefix = 'x/'") + &ask("when.'body.a'.one_of = ['x/y']"),
            "rule 2 for `POST /a` of Notebook can never apply: rule 1",
        ),
        (ask("when.'body.a' = { above = 5, at_most = 5 }"), "can never apply: no value fits"),
        (ask("when.body.a.one_of = ['x']"), "put the selector in quotes"),
        (ask("when.'body.a'.matches = 'x'"), "`one_of` or `none_of`"),
        (safe_when("POST /a", "when.'body.a'.one_of = ['x']"), "list the other fields in `only`"),
    ];
    for (routes, words) in table {
        std::fs::write(
            visit.world.config(),
            config.replace("[server]", &format!("{routes}[server]")),
        )
        .unwrap();
        let checked = visit.world.sayso(&["check"]).await;
        assert!((checked.stdout.clone() + &checked.stderr).contains(words), "{words}: {checked:?}");
    }
}

#[tokio::test]
async fn an_item_that_lacks_or_respells_the_value_does_not_slip_past() {
    let routes = [
        asking("POST /cart", "Buy", r#"when."body.items[*].sku".one_of = ["gun"]"#),
        safe("POST /cart"),
    ];
    let table = [
        (json!({"items": [{"sku": "pen"}, {"sku": "ink"}]}), "pass"),
        (json!({"items": [{"sku": "pen"}, {"SKU": "gun"}]}), "ask"),
        (json!({"items": [{"sku": "pen"}, {}]}), "ask"),
    ];
    assert_fates(&routes, "POST /cart", &table).await;
    let routes = routes.map(|it| it.replace("body.items[*]", "body[*]"));
    assert_fates(&routes, "POST /cart", &table.map(|(body, fate)| (body["items"].clone(), fate)))
        .await;
}
