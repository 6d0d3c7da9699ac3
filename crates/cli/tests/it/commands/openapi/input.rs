//! Documents as people save them.

use serde_json::{Value, json};

use super::{LIBRARY, import};
use crate::commands::{assert_fails, printed};

pub fn document(paths: Value) -> Value {
    json!({"openapi": "3.1.0", "servers": [{"url": "https://api.example"}], "paths": paths})
}

#[test]
fn json_a_byte_order_mark_and_crlf_change_nothing() {
    let expected = printed(import(LIBRARY));
    let as_json: Value = serde_saphyr::from_str(&LIBRARY.replace(".inf", "9")).unwrap();
    for text in [LIBRARY.to_owned(), format!("{as_json:#}")] {
        assert_eq!(printed(import(format!("\u{feff}{}", text.replace('\n', "\r\n")))), expected);
    }
    assert_eq!(printed(import(LIBRARY.replace("3.0.3", "3.1"))), expected);
}

#[test]
fn a_document_of_five_megabytes_imports_as_json_and_as_yaml() {
    let operation = json!({"summary": "Add", "x-sizes": vec![1_000_000; 300]});
    let paths = (0..2200).map(|number| (format!("/things{number}"), json!({"post": operation})));
    let json = document(paths.collect()).to_string();
    assert!(json.len() > 5_000_000);
    for text in [format!("---\n{json}"), json] {
        assert_eq!(printed(import(text)).matches("[[api.route]]").count(), 2200);
    }
}

#[test]
fn what_cannot_be_imported_gets_its_cause() {
    let many = (0..10_001).map(|number| (format!("/{number}"), json!({"get": {}})));
    let doubling = (1..40).map(|it| format!("a{it}: &a{it} [*a{0}, *a{0}]\n", it - 1));
    let utf16 = LIBRARY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &str); _] = [
        ("swagger: '2.0'\npaths: {}".into(), "no operations"),
        ("openapi: 4.0.0".into(), "this is OpenAPI 4.0.0"),
        ("".into(), "no `openapi` key"),
        ("<html>Not found</html>".into(), "no `openapi` key"),
        ("{\n\"openapi\": \"3.1.0\",\n}".into(), "trailing comma at line 3"),
        ("openapi: 3.1.0\npaths: {}\npaths: {}".into(), "line 3"),
        (b"openapi: 3.1.0\ninfo: {title: Caf\xe9}".into(), "not UTF-8"),
        (utf16, "not UTF-8"),
        (document(json!({})).to_string().into(), "no operations"),
        (document(many.collect()).to_string().into(), "more than 10000 operations"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}".into(), "names no server"),
        (
            "openapi: 3.1.0\nservers: [url: /v1]\npaths: {/a: {get: {}}}".into(),
            "`/v1`, is not a whole URL",
        ),
        (format!("a0: &a0 x\n{}", String::from_iter(doubling)).into(), "cannot be read as YAML"),
        (format!("a: {}", "[".repeat(100_000)).into(), "cannot be read as YAML"),
        (vec![b' '; 32 * 1024 * 1024 + 1], "larger than 32 MiB"),
    ];
    for (text, cause) in cases {
        assert_fails(&import(text), cause);
    }
}
