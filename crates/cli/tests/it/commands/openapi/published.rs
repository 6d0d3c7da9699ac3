//! The habits of published documents, in small ones.

use serde_json::{Value, json};

use super::import;
use crate::commands::{Folder, printed};

fn api(text: &str) -> Value {
    json!(text.parse::<toml::Table>().unwrap())["api"][0].take()
}

/// Each rule's `match`, and its reason or else `safe`.
fn rules(api: &Value, table: &str) -> Value {
    let rules = api[table].as_array().unwrap().iter();
    rules
        .map(|it| (it["match"].as_str().unwrap(), it["ask"]["reason"].as_str().unwrap_or("safe")))
        .collect()
}

#[test]
fn swagger_2_imports_with_its_base_path_bodies_and_files() {
    let document = r##"
swagger: "2.0"
basePath: /api/v1
consumes: [application/json]
securityDefinitions:
  A: { type: apiKey, in: header, name: Sudo }
  B: { type: apiKey, in: header, name: Authorization }
paths:
  /issues:
    post: { summary: Open, parameters: [$ref: "#/parameters/Issue"] }
  /assets:
    post:
      summary: Attach
      parameters: [{ name: file, in: formData, type: file, required: true }, { name: as, in: query, type: string, required: true }]
  /chat.post:
    post:
      summary: Post
      parameters: [{ name: token, in: formData, type: string, required: true }, { name: channel, in: formData, type: string, required: true }]
  /raw/{filepath}: { get: {} }
  /branches/{branch}: { get: {} }
  /branches/{branch}/log: { get: {} }
parameters:
  Issue: { in: body, name: body, required: true, schema: { $ref: "#/definitions/Issue" } }
definitions:
  Issue: { required: [title], properties: { title: { type: string }, seed: { minimum: -9223372036854776000 } } }
"##;
    let folder = Folder::new();
    folder.write("swagger.yaml", document);
    let text =
        printed(folder.sayso("import openapi swagger.yaml --upstream http://127.0.0.1:3000"));
    let api = api(&text);
    assert_eq!(api["upstream"], "http://127.0.0.1:3000/api/v1");
    assert!(text.contains("credential = { header = \"Authorization\""), "{text}");
    let expected = json!({
        "POST /issues": "Open: title {body.title}",
        "POST /assets": "Attach: as {query.as}",
        "POST /chat.post": "Post: channel {body.channel}",
        "GET /raw/{*filepath}": "safe",
        "GET /branches/{branch}": "safe",
        "GET /branches/{branch}/log": "safe",
    });
    assert_eq!(rules(&api, "route"), expected);
    let bodies = api["route"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| Some((it["match"].as_str()?, it["body"].as_str()?)));
    assert_eq!(
        Value::from_iter(bodies),
        json!({"POST /assets": "multipart", "POST /chat.post": "form"})
    );
}

#[test]
fn markup_becomes_text_and_a_read_of_secrets_asks() {
    let empty = json!({"required": false, "content": {"application/x-www-form-urlencoded": {}}});
    let document = json!({"openapi": "3.2.0", "servers": [{"url": "https://api.example"}], "paths": {
        "/charges": {
            "get": {"requestBody": empty},
            "post": {"description": "<p>Creates a <a href=\"/x\">charge</a> &amp; more.</p>\n<p>Second.</p>"},
            "put": {"summary": "Set the **[limit](https://x.example)** of `a_b_c`"},
            "query": {"summary": "Search"},
        },
        "/charges?beta=true": {"query": {"summary": "Search"}},
        "/user/keys": {"get": {"summary": "List them"}},
        "/session": {"get": {"summary": "Get an access token"}},
        "/projects/{projectKey}/keywords": {"get": {}},
    }});
    let expected = json!({
        "GET /charges": "safe",
        "POST /charges": "Creates a charge & more",
        "PUT /charges": "Set the limit of a_b_c",
        "QUERY /charges": "Search",
        "GET /user/keys": "List them",
        "GET /session": "Get an access token",
        "GET /projects/{projectKey}/keywords": "safe",
    });
    assert_eq!(rules(&api(&printed(import(document.to_string()))), "route"), expected);
}

#[test]
fn a_graphql_schema_imports_in_both_of_its_forms() {
    let written = r#"
        schema { query: Q, mutation: M }
        type Q { notes: [String], apiKeys: [String] }
        type M { "Adds a *note*." add(input: Note!, draft: Boolean! = true): ID }
        extend type M { removeNote(id: ID!, why: String): ID }
        input Note { title: String!, tags: [String!]! }"#;
    let required = |name: &str, kind: &str| json!({"name": name, "type": {"kind": "NON_NULL", "ofType": {"name": kind}}});
    let introspected = json!({"data": {"__schema": {"queryType": {"name": "Q"}, "mutationType": {"name": "M"}, "types": [
        {"name": "Q", "fields": [{"name": "notes"}, {"name": "apiKeys"}]},
        {"name": "M", "fields": [
            {"name": "add", "description": "Adds a *note*.", "args": [required("input", "Note")]},
            {"name": "removeNote", "args": [required("id", "ID")]},
        ]},
        {"name": "Note", "inputFields": [required("title", "String")]},
    ]}}});
    for schema in [
        written.to_owned(),
        format!("\u{feff}{}", written.replace('\n', "\r\n")),
        introspected.to_string(),
    ] {
        let folder = Folder::new();
        folder.write("schema", schema);
        let api = api(&printed(
            folder.sayso("import graphql schema --upstream https://api.example/v1/gql"),
        ));
        assert_eq!([&api["upstream"], &api["graphql_path"]], ["https://api.example/v1", "/gql"]);
        let expected = json!({
            "query *": "safe",
            "query apiKeys": "Api keys",
            "mutation add": "Adds a note: title {args.input.title}",
            "mutation removeNote": "Remove note: id {args.id}",
        });
        assert_eq!(rules(&api, "graphql"), expected);
    }
}
