//! `sayso explain`, beside what the running gateway does with the same request.

use std::fs;

use axum::{Json, Router};
use serde_json::{Value, json};

use super::visit::{Visit, call};
use super::{CREDENTIAL, asking, notebook, start, start_with};

const ORDERS: &str = r#"
[[api.guardrail]]
type = "transaction_authority"
boundary.total_amount_limit = { value = 5000, currency = "USD" }

[[api.route]]
match = "POST /orders"
lookup.product = "/products/{body.sku}"
ask = { above = "200 USD", scope = "notes.write", reason = "Buy {product.name} for {amount}" }
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "{product.price}", quantity = "{body.quantity}", currency = "USD" }
bounded.facts.category = "{product.category}"
"#;

async fn explain(visit: &Visit, line: &str, more: &[&str]) -> Value {
    let args = Vec::from_iter(["explain", "--json"].into_iter().chain(line.split(' ')));
    visit.world.sayso(&[&args, more].concat()).await.json()
}

#[tokio::test]
async fn it_shows_the_reason_and_fields_of_the_real_challenge_and_forwards_nothing() {
    let keys = "headers = [\"If-Match\"]\nhide = [\"body.pin\"]\nask.localizations.de = \"Ändern\"";
    let visit =
        start_with(&asking("PUT /notes/{id}", "Retitle as {body.title}", keys), notebook()).await;
    let (line, body) = ("PUT /notes/7?draft=1", r#"{"title": "T\"ea\u202e", "pin": 1234}"#);
    let found = explain(&visit, line, &["-d", body, "-H", "If-Match: 3"]).await;
    let challenge = visit.challenge(&call(line).json(body).header("if-match", "3")).await;
    assert_eq!([&found["route"], &found["decision"]], ["PUT /notes/{id}", "ask"]);
    assert_eq!([&found["reason"], &found["scope"]], [&challenge["reason"], &challenge["scope"]]);
    let listed = |list: &Value, key| {
        Value::from_iter(list.as_array().unwrap().iter().map(|it| it[key].clone()))
    };
    assert_eq!(
        listed(&found["fields"], "name"),
        json!(["path.id", "query.draft", "pin", "title", "header.if-match"])
    );
    assert_eq!(
        listed(&found["fields"], "value"),
        json!(["7", "1", "(hidden)", "T\"ea\u{202e}", "3"])
    );
    assert_eq!(explain(&visit, line, &["-d", body, "--language", "de"]).await["reason"], "Ändern");

    let whole = format!("GET {}/notes", visit.world.gateway);
    assert_eq!(explain(&visit, &whole, &[]).await["decision"], "forward");
    assert_eq!(visit.received(), [""; 0]);
    let elsewhere = visit.world.sayso(&["explain", "GET", &visit.world.url("/notes")]).await;
    assert_eq!(elsewhere.code, Some(1));
    assert!(elsewhere.stderr.contains(&visit.world.gateway), "{elsewhere:?}");
}

#[tokio::test]
async fn json_has_a_fields_own_value_and_the_table_what_the_person_sees() {
    let visit = start().await;
    let body = json!({"title": "Tea", "text": "Say \"hi\"\nthen go"}).to_string();
    let found = explain(&visit, "POST /notes", &["-d", &body]).await;
    assert_eq!(
        found["fields"],
        json!([{"name": "text", "value": "Say \"hi\"\nthen go", "uncounted": false}])
    );
    let printed = visit.world.sayso(&["explain", "POST", "/notes", "-d", &body]).await;
    assert!(printed.stdout.contains("Field     text: “Say \"hi\"↵then go”\n"), "{printed:?}");
}

#[tokio::test]
async fn it_refuses_what_the_gateway_refuses_in_the_same_words() {
    let visit = start().await;
    for (line, body) in [
        ("PATCH /notes/1", "{}"),
        ("POST /notes", "{}"),
        ("POST /notes", r#"{"title": "a", "title": "b"}"#),
        ("POST /search", r#"{"_method": "DELETE"}"#),
        ("GET /notes", "{}"),
    ] {
        let found = explain(&visit, line, &["-d", body]).await;
        let real = visit.send(&call(line).json(body)).await;
        let real: Value = json!([
            real.status,
            serde_json::from_str::<Value>(&real.body).unwrap()["error_description"]
        ]);
        assert_eq!(json!([found["status"], found["description"]]), real, "{line}");
    }
}

#[tokio::test]
async fn lookups_go_to_the_api_unless_a_file_answers_them() {
    let mut visit = start().await;
    let printed = visit.world.sayso(&["explain", "delete", "/notes/7", "--subject", "bob"]).await;
    let expected = "API       Notebook\n\
                    Route     DELETE /notes/{id}\n\
                    Lookup    /notes/7 got {\"title\":\"Shopping\"}\n\
                    Scope     notes.write\n\
                    Reason    Delete the note “Shopping”\n\
                    Decision  ask the person\n";
    assert_eq!(printed.stdout, expected, "{printed:?}");
    let headers = visit.last_received().headers;
    assert_eq!(headers["sayso-subject"], "bob");
    assert_eq!(headers["x-service-key"], format!("Key {CREDENTIAL}"));

    let answers = json!({"/notes/7": {"title": "Taxes"}}).to_string();
    fs::write(visit.world.folder.path().join("answers.json"), answers).unwrap();
    let from_file = ["--lookups", "answers.json"];
    assert_eq!(
        explain(&visit, "DELETE /notes/7", &from_file).await["reason"],
        "Delete the note “Taxes”"
    );
    assert_eq!(explain(&visit, "DELETE /notes/8", &from_file).await["status"], 400);
    assert_eq!(visit.received(), ["GET /notes/7"]);

    visit.world.upstream.stop().await;
    let failed = explain(&visit, "DELETE /notes/7", &[]).await;
    assert_eq!(failed["status"], 502);
    assert!(failed["lookups"][0]["problem"].is_string(), "{failed}");
}

#[tokio::test]
async fn a_bounded_route_shows_its_facts_and_is_judged_by_guardrails_and_a_work() {
    let product = async || Json(json!({"name": "Mouse", "price": "25.00", "category": "mice"}));
    let visit = start_with(ORDERS, Router::new().fallback(product)).await;
    let work = json!({
        "type": "transaction_authority", "domain": "ecommerce",
        "boundary": {"total_amount_limit": {"value": 300, "currency": "USD"}},
    });
    fs::write(visit.world.folder.path().join("work.json"), work.to_string()).unwrap();
    let order = async |quantity: u32, more: &[&str]| {
        let body = json!({"sku": "mouse", "quantity": quantity}).to_string();
        explain(&visit, "POST /orders", &[&["-d", &body], more].concat()).await
    };
    let small = order(2, &[]).await;
    let facts = &small["bounded"]["facts"];
    assert_eq!(
        json!([facts["amount"], facts["category"], facts["merchant"]]),
        json!([["50.00 USD"], ["mice"], []])
    );
    assert_eq!(small["decision"], "forward");
    assert_eq!(order(10, &["--work", "work.json"]).await["reason"], "Buy “Mouse” for 250.00 USD");
    for (found, words) in [
        (order(13, &["--work", "work.json"]).await, "needs 325.00 USD, and 300.00 USD is left"),
        (order(201, &[]).await, "this API never allows it"),
    ] {
        assert!(found["description"].as_str().unwrap().contains(words), "{found}");
    }
}
