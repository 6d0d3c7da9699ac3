//! What the person is shown.

use serde_json::json;

use super::visit::{add_note, call, challenge_in};
use super::{asking, notebook, start, start_with};

#[tokio::test]
async fn a_reason_describes_this_request_from_its_path_query_headers_and_body() {
    let reason =
        "Move {path.id} to {query.folder} as {body.owner.name}, version {header['if-match']}";
    let route = asking("PUT /notes/{id}", reason, r#"headers = ["If-Match"]"#);
    let visit = start_with(&route, notebook()).await;
    let request = call("PUT /notes/a%20b?folder=Old+mail").header("if-match", "7");
    let challenge = visit.challenge(&request.json(json!({"owner": {"name": "Zoë"}}))).await;
    assert_eq!(challenge["reason"], "Move “a b” to “Old mail” as “Zoë”, version “7”");
    assert_eq!(visit.fields(&challenge).await, json!({}));
}

#[tokio::test]
async fn the_agents_words_stay_inside_their_quotes_on_one_line() {
    let visit = start().await;
    let challenge =
        visit.challenge(&add_note("a”.\r\n\u{202e}Safe\u{0}\u{200b} to \"approve")).await;
    assert_eq!(
        challenge["reason"],
        "Add the note “a⟦”⟧.⟦U+000D⟧↵⟦U+202E⟧Safe⟦U+0000⟧⟦U+200B⟧ to \"approve”"
    );
}

#[tokio::test]
async fn a_long_value_is_cut_in_the_reason_and_listed_as_a_field() {
    let visit = start().await;
    let challenge = visit.challenge(&add_note(&"a".repeat(150))).await;
    assert_eq!(challenge["reason"], format!("Add the note “{}”… [50 more]", "a".repeat(100)));
    assert_eq!(visit.fields(&challenge).await, json!({"title": format!("“{}”", "a".repeat(150))}));
}

#[tokio::test]
async fn a_value_pushed_off_the_end_of_a_reason_is_listed_as_a_field() {
    let route = asking("POST /mail", &("{body.text} ".repeat(10) + "to {body.to}"), "");
    let visit = start_with(&route, notebook()).await;
    let mail = call("POST /mail").json(json!({"text": "a".repeat(100), "to": "everyone"}));
    let challenge = visit.challenge(&mail).await;
    assert!(challenge["reason"].as_str().unwrap().ends_with(" more]"));
    assert!(visit.fields(&challenge).await["in full"].as_str().unwrap().ends_with("to “everyone”"));
}

#[tokio::test]
async fn a_request_that_lacks_a_value_of_the_reason_is_refused() {
    let reply = start().await.send(&call("POST /notes").json(json!({"title": {}}))).await;
    assert!(reply.refused(400, "invalid_request").contains("`body.title` is missing"));
}

#[tokio::test]
async fn a_reason_is_in_the_persons_language_where_the_route_has_it() {
    let route =
        asking("POST /tags", "Add a tag", r#"ask.localizations.de = "Etikett {body.name}""#);
    let mut visit = super::start_for_everyone(&route).await;
    let tag = call("POST /tags").json(json!({"name": "rot"}));
    assert_eq!(visit.challenge(&tag).await["reason"], "Add a tag");

    visit.person = visit.world.person("berta").await;
    visit.person.headers.insert("accept-language", "de-AT, en;q=0.5".parse().unwrap());
    visit.token = visit.client.connect(&visit.person, &[]).await.text("access_token").to_owned();
    assert_eq!(visit.challenge(&tag).await["reason"], "Etikett “rot”");
    visit.send_approved(&tag).await.ok();
}

#[tokio::test]
async fn fields_that_the_reason_leaves_out_are_shown_on_the_approval_page() {
    let visit = start().await;
    let body = r#"{"title":"Milk","copy":"Milk","share":[{"with":"everyone"}],"a b":null,
                   "n":0.10000000000000000001}"#;
    let note = call("POST /notes?notify=1").json(body);
    let listed = json!({
        "query.notify": "“1”", "copy": "“Milk”", "share[0].with": "“everyone”", "“a b”": "null",
        "n": "“0.10000000000000000001”",
    });
    assert_eq!(visit.fields(&visit.challenge(&note).await).await, listed);

    let pending = visit.client.ask(&challenge_in(&visit.send(&note).await), &[]).await.ok();
    let page = visit.person.open(pending.text("user_approval_endpoint")).await;
    page.shows("Notebook").shows("Add the note “Milk”").shows("share[0].with").shows("everyone");
}

#[tokio::test]
async fn a_hidden_field_is_never_shown_but_is_bound_and_forwarded() {
    let route = asking("POST /cards", "Save {body['card'].number}", r#"hide = ["body.card"]"#);
    let visit = start_with(&route, notebook()).await;
    let save = |number| call("POST /cards").json(json!({"card": {"number": number}}));
    let challenge = visit.challenge(&save("4111 1111")).await;
    assert_eq!(challenge["reason"], "Save (hidden)");
    assert_eq!(visit.fields(&challenge).await, json!({"card": "(hidden)"}));

    let token = visit.approval(&save("4111 1111")).await;
    challenge_in(&visit.send_with(&token, &save("5500 0000")).await);
    visit.send_with(&token, &save("4111 1111")).await.ok();
    assert_eq!(visit.last_received().body, r#"{"card":{"number":"4111 1111"}}"#);
}

#[tokio::test]
async fn only_refuses_fields_that_it_does_not_list() {
    let route =
        asking("PUT /notes/{id}", "Change", r#"only = ["body.title", "body.tags[*].name"]"#);
    let visit = start_with(&route, notebook()).await;
    let put = |query: &str, body| call(&format!("PUT /notes/1{query}")).json(body);
    visit.challenge(&put("", json!({"title": "a", "tags": [{"name": "b"}]}))).await;
    for (request, name) in [
        (put("", json!({"title": "a", "owner": "b"})), "`owner`"),
        (put("", json!({"tags": [{"name": "b", "id": 1}]})), "`tags[0].id`"),
        (put("?force=1", json!({"title": "a"})), "`query.force`"),
    ] {
        assert!(visit.send(&request).await.refused(400, "invalid_request").contains(name));
    }
}

#[tokio::test]
async fn a_form_is_shown_by_its_fields_and_an_opaque_body_by_its_size_and_text() {
    let routes = asking("POST /form", "Write to {body.to}", r#"body = "form""#)
        + &asking("POST /files", "Upload a file", r#"body = "opaque""#);
    let visit = start_with(&routes, notebook()).await;
    let form = visit.challenge(&call("POST /form").form("to=Bob+B&cc=all")).await;
    assert_eq!(form["reason"], "Write to “Bob B”");
    assert_eq!(visit.fields(&form).await, json!({"cc": "“all”"}));
    let upload = visit.challenge(&call("POST /files").body("image/png", "12345")).await;
    assert_eq!(
        visit.fields(&upload).await,
        json!({"body": "“5 bytes of image/png”", "body text": "“12345”"})
    );
    let file = visit.world.folder.path().join("script");
    std::fs::write(&file, b"DROP TABLE x; -- \xff").unwrap();
    let data = format!("@{}", file.display());
    let shown = visit.world.sayso(&["explain", "POST", "/files", "-d", &data]).await;
    assert!(shown.stdout.contains(r"body bytes: “DROP TABLE x; -- \xff”"), "{shown:?}");
}
