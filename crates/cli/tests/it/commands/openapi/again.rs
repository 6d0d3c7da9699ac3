//! Importing a part of a document, and importing it again.

use serde_json::{Value, json};

use crate::commands::{Folder, assert_fails, printed};

fn write(folder: &Folder, paths: Value) {
    let document =
        json!({"openapi": "3.1.0", "servers": [{"url": "https://api.example"}], "paths": paths});
    folder.write("api.json", document.to_string());
}

fn routes(text: &str) -> Vec<String> {
    let api = json!(text.parse::<toml::Table>().unwrap())["api"][0].take();
    let named = |it: &Value| {
        format!(
            "{}{}",
            it["match"].as_str().unwrap(),
            if it["hidden"] == true { " hidden" } else { "" }
        )
    };
    api["route"].as_array().unwrap().iter().map(named).collect()
}

#[test]
fn what_a_tag_or_a_path_leaves_out_does_not_pass_by_another_route() {
    let folder = Folder::new();
    write(
        &folder,
        json!({
            "/books": {"get": {}},
            "/bookshops": {"get": {}},
            "/files/{path}": {"get": {"tags": ["People"]}},
            "/files/admin/log": {"get": {}},
            "/users/all": {"get": {"tags": ["Admin"]}},
            "/users/{name}": {"get": {"tags": ["People"]}},
        }),
    );
    let text = printed(folder.sayso("import openapi api.json --tag people --path /books"));
    assert_eq!(
        routes(&text),
        [
            "GET /books",
            "GET /files/{*path}",
            "GET /files/admin/log hidden",
            "GET /users/all hidden",
            "GET /users/{name}"
        ]
    );
    assert_fails(
        &folder.sayso("import openapi api.json --tag poeple"),
        "no operation has such a tag",
    );
}

#[test]
fn a_second_import_shows_what_changed_and_loses_no_edit() {
    let folder = Folder::new();
    let post = |summary: &str| json!({"post": {"summary": summary, "tags": ["books"]}});
    write(
        &folder,
        json!({"/edited": post("Edit"), "/changed": post("Old"), "/gone": post("Go"), "/removed": {"get": {}}}),
    );
    let first = printed(folder.sayso("import openapi api.json"));
    let edited = first
        .replace("\"Edit\"", "\"In my words\"")
        .replace("[[api.route]]\nmatch = \"GET /removed\"\nsafe = true\n", "");
    folder.write("api.toml", edited.replace('\n', "\r\n"));
    assert_eq!(printed(folder.sayso("import openapi api.json --since api.toml")), "");

    write(
        &folder,
        json!({"/edited": post("Edit"), "/changed": post("New"), "/removed": {"get": {}}, "/new": post("Add"), "/loans": {"delete": {}}}),
    );
    let added = printed(folder.sayso("import openapi api.json --since api.toml"));
    for words in
        ["# `POST /changed` has changed", "#   ask.reason = \"New\"", "# `POST /gone` is no longer"]
    {
        assert!(added.contains(words), "no {words:?} in {added}");
    }
    let whole = edited + &added;
    assert_eq!(
        routes(&whole),
        ["POST /edited", "POST /changed", "POST /gone", "POST /new", "DELETE /loans"]
    );
    assert!(whole.contains("In my words") && whole.contains("[api.scope.\"loans.delete\"]"));
    folder.write("api.toml", whole);
    let again = printed(folder.sayso("import openapi api.json --since api.toml"));
    assert!(!again.contains("[[api.route]]") && !again.contains("has changed"), "{again}");
}
