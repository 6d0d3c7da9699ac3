//! GraphQL: each root field is judged, however it is written.

use axum::extract::Json;
use axum::{Router, routing::post};
use http::StatusCode;
use serde_json::{Value, json};

use super::visit::{Call, Visit, call};
use super::{API, ROUTES, start_on};

const RULES: &str = r#"
[api.scope."notes.delete"]
title = "Delete notes"
description = "Delete a note."

[[api.graphql]]
match = "query *"
safe = true

[[api.graphql]]
match = "query secrets"
hidden = true

[[api.graphql]]
match = "mutation add"
ask = { scope = "notes.write", reason = "Add {args.note.title}" }

[[api.graphql]]
match = "mutation remove"
ask = { scope = "notes.delete", reason = "Delete {args.id}" }

[[api.graphql]]
match = "mutation buy"
lookup.found = { query = "query($sku: ID!) { product(sku: $sku) { price } }", variables.sku = "{args.sku}" }
only = ["args.answer"]
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "{found.product.price}", currency = "USD" }
"#;

/// A request's variable `answer` has the status and the body to answer with.
async fn start() -> Visit {
    let answer = async |Json(request): Json<Value>| {
        let variables = &request["variables"];
        let product = (variables["sku"] != "none").then_some(json!({"price": 20}));
        let status =
            StatusCode::from_u16(variables["answer"][0].as_u64().unwrap_or(200) as u16).unwrap();
        (
            status,
            Json(
                variables["answer"]
                    .get(1)
                    .cloned()
                    .unwrap_or(json!({"data": {"product": product}})),
            ),
        )
    };
    start_on(
        &format!("{API}{ROUTES}{RULES}"),
        Router::new().route("/graphql", post(answer).get(async || "{}")),
    )
    .await
}

fn send(request: Value) -> Call {
    call("POST /graphql").json(request).header("prefer", "scope-challenge")
}

fn query(text: &str) -> Call {
    send(json!({"query": text}))
}

#[tokio::test]
async fn queries_are_free() {
    let visit = start().await;
    let batch = send(
        json!([{"query": "{ a }"}, {"query": "query B { b { secrets } __typename }", "operationName": null}]),
    );
    for request in
        [query("{ notes { title } }"), batch, call("GET /graphql?query=%7Ba%7D&variables=")]
    {
        visit.send(&request).await.ok();
    }
    assert_eq!(visit.received().len(), 3);
}

#[tokio::test]
async fn nothing_hides_a_mutation() {
    let visit = start().await;
    let requests = [
        query("mutation { notes: remove(id: 7) }"),
        query(
            "mutation { ...A ...A } fragment A on Mutation { ... { ...B } } fragment B on Mutation { remove(id: 7) }",
        ),
        query("mutation { remove(id: 7) @skip(if: true) }"),
        query("mutation($id: Int = 7) { remove(id: $id) }"),
        send(
            json!({"query": "mutation($id: Int = 1) { remove(id: $id) }", "variables": "{\"id\": 7}"}),
        ),
        send(json!({"query": "query A { a } mutation B { remove(id: 7) }", "operationName": "B"})),
        send(json!([{"query": "{ a }"}, {"query": "mutation { remove(id: 7) }"}])),
        call("GET /graphql?query=mutation%7Bremove(id:7)%7D").header("prefer", "scope-challenge"),
    ];
    for request in requests {
        assert_eq!(visit.challenge(&request).await["reason"], "Delete “7”", "{request:?}");
    }
    assert!(visit.received().is_empty());
}

#[tokio::test]
async fn what_cannot_be_judged_is_refused() {
    let visit = start().await;
    let persisted = json!({"persistedQuery": {"version": 1, "sha256Hash": "00"}});
    let table = [
        (query("{ a: secrets }"), 403, "query secrets"),
        (query("mutation { wipe }"), 403, "mutation wipe"),
        (query("subscription { notes }"), 403, "subscription notes"),
        (send(json!({"extensions": persisted})), 400, "PersistedQueryNotSupported"),
        (send(json!({"query": "{ a }", "extensions": persisted})), 400, "the hash of `query`"),
        (send(json!({"query": "{ a }", "documentId": "x"})), 400, "`documentId`"),
        (send(json!({"query": "{ a }", "Query": "mutation { wipe }"})), 400, "`Query`"),
        (
            call("POST /graphql?query=mutation%7Bwipe%7D")
                .json(json!({"query": "{ a }"}))
                .header("prefer", "scope-challenge"),
            400,
            "no query in its URL",
        ),
        (query("query A { a } mutation B { wipe }"), 400, "operationName"),
        (
            send(json!({"query": "query A { a } mutation A { wipe }", "operationName": "A"})),
            400,
            "two definitions",
        ),
        (query("{ ...A } fragment A on Query { ...A }"), 400, "a cycle"),
        (query("mutation { remove(id: 1, id: 2) }"), 400, "twice"),
        (query("mutation { remove(id: $id) }"), 400, "without defining"),
        (query("{ a # \u{2028} secrets\n }"), 400, "line break"),
        (query(&format!("{{ a(b: {}) }}", "[".repeat(5000))), 400, "cannot be read"),
        (
            send(
                json!({"query": format!("mutation($v: J) {{ add(x: [{}]) }}", "$v ".repeat(100)), "variables": {"v": vec![0; 1000]}}),
            ),
            400,
            "50000 values",
        ),
        (query(&"{ a ".repeat(5000)), 400, "cannot be read"),
    ];
    for (request, status, words) in table {
        let reply = visit.send(&request).await;
        assert!(
            reply.status == status && reply.text("error_description").contains(words),
            "{words}: {reply:?}"
        );
    }
    let stock = visit.send(&call("POST /graphql").json(json!({"extensions": persisted}))).await;
    assert_eq!(stock.json["errors"][0]["message"], "PersistedQueryNotSupported");
    assert!(visit.received().is_empty());
}

#[tokio::test]
async fn an_operation_that_was_not_named_is_not_forwarded() {
    let visit = start().await;
    let text = "mutation B { wipe ...M } query A { ...Q } fragment Q on Query { a } fragment M on Mutation { wipe }";
    let body =
        format!(r#"{{"query": {text:?}, "operationName": "A", "variables": {{"n": 1.10}}}}"#);
    visit.send(&call("POST /graphql").json(body)).await.ok();
    let expected = r#"{"operationName":"A","query":"query A { ...Q }\nfragment Q on Query { a }","variables":{"n": 1.10}}"#;
    assert_eq!(visit.last_received().body, expected);
}

#[tokio::test]
async fn several_mutations_are_one_approval_that_shows_each_whole() {
    let visit = start().await;
    let text = r#"mutation($n: Int) { add(note: {title: "T\u0065a", tags: [HOT]}) { likes(last: $n) } remove(id: 7) @force }"#;
    let request = send(json!({"query": text, "variables": {"n": 2}}));
    let challenge = visit.challenge(&request).await;
    assert_eq!(
        [&challenge["reason"], &challenge["scope"]],
        ["(1) Add “Tea”; (2) Delete “7”", "notes.delete notes.write"]
    );
    let shown = json!({"(1) note.tags[0]": "“HOT”", "(1) asks for": "“{ likes(last: $n) }↵$n = 2”", "(2) “@force”": "{}"});
    assert_eq!(visit.fields(&challenge).await, shown);
    visit.send_approved(&request).await.ok();
    assert_eq!(visit.received(), ["POST /graphql"]);
}

#[tokio::test]
async fn each_bounded_field_is_charged_and_only_a_request_that_did_not_run_is_released() {
    let visit = start().await;
    let work = json!([{"type": "transaction_authority", "domain": "ecommerce", "boundary": {"total_amount_limit": {"value": 100, "currency": "USD"}}}]);
    let connected =
        visit.client.connect(&visit.person, &[("authorization_details", &work.to_string())]).await;
    let spend =
        async |request: Call| visit.send_with(connected.text("access_token"), &request).await;
    let buying = |count: usize| {
        let fields = String::from_iter((0..count).map(|it| format!("a{it}: buy(sku: \"tea\") ")));
        query(&format!("mutation {{ {fields} }}"))
    };
    let left = async || {
        spend(buying(6)).await.json["sayso_remaining"]["total_amount_limit"]["value"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(left().await, 100.0);
    spend(buying(2)).await.ok();
    assert_eq!(left().await, 60.0);
    let answers = [
        (json!([400, {"errors": [{}]}]), 60.0),
        (json!([400, {"data": null, "errors": [{}]}]), 40.0),
        (json!([200, {"data": null, "errors": [{}]}]), 20.0),
    ];
    for (answer, expected) in answers {
        let text = r#"mutation($answer: Any) { buy(sku: "tea", answer: $answer) }"#;
        spend(send(json!({"query": text, "variables": {"answer": answer}}))).await;
        assert_eq!(left().await, expected, "{answer}");
    }
    assert_eq!(sayso_gateway::count_unknown(visit.world.db()).await.unwrap(), 2);
    assert!(
        spend(query(r#"mutation { buy(sku: "none") }"#))
            .await
            .text("error_description")
            .contains("does not know")
    );
    let foreign = spend(query(r#"mutation @inContext(country: CH) { buy(sku: "tea") }"#)).await;
    assert!(foreign.refused(400, "invalid_request").contains("@inContext"));
}

#[tokio::test]
async fn an_upstream_that_is_the_endpoint_gets_its_own_url() {
    let api = API.replace("$upstream", "$upstream/graphql");
    let visit = start_on(&format!("{api}{ROUTES}{RULES}"), super::notebook()).await;
    visit.send(&call("POST /").json(json!({"query": "{ a }"}))).await.ok();
    assert_eq!(visit.received(), ["POST /graphql"]);
}

#[tokio::test]
async fn allowing_more_fixes_what_a_field_asks_for() {
    let visit = start().await;
    let remove = |selection: &str| {
        crate::gateway::visit::call("POST /graphql")
            .json(json!({"query": format!("mutation {{ remove(id: 7) {{ {selection} }} }}")}))
    };
    let page = visit.page(&remove("id")).await;
    visit.person.submit(page.shows("asks for").form_with("more").unwrap(), &[]).await;
    visit.send(&remove("id")).await.ok();
    visit.page(&remove("owner { wipe }")).await.shows("Outside the plan");
}
