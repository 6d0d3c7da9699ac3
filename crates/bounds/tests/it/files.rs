use sayso_bounds::{Behaviour, Conflict, FactKind, SchemaType, Types};
use serde_json::json;

use crate::samples::*;

const FILE: &str = r#"id = "notes"
title = "Notes"

[boundary.tags]
operator = "allowlist"
fact = "tag"
label = "Tags"
open = "Any tag."
"#;

fn edited(from: &str, to: &str) -> SchemaType {
    SchemaType::parse(&FILE.replace(from, to)).unwrap()
}

#[test]
fn a_wrong_file_names_its_line_and_the_fix() {
    let cases = [
        (r#""notes""#, r#""My Notes""#, 1, "lowercase name"),
        (r#""notes""#, r#""http://notes.example""#, 1, "https URI"),
        (r#""Notes""#, r#""Notes"#, 2, "string"),
        (r#""allowlist""#, r#""regex""#, 5, "one of `allowlist`, `prefix`"),
        (r#""allowlist""#, r#""total""#, 5, "`money` or `count`"),
        (r#""allowlist""#, "\"total\"\nholds = \"count\"", 5, "singular and plural"),
        (r#""allowlist""#, "\"prefix\"\nholds = \"text\"", 6, "`path` or `uri`"),
        (r#""allowlist""#, "\"flag\"\nholds = \"text\"", 6, "remove it"),
        (r#""allowlist""#, "\"allowlist\"\nunit = [\"a\", \"b\"]", 6, "only a count"),
        (r#""allowlist""#, "\"allowlist\"\nholds = \"operation\"", 4, "[fields.domain]"),
        ("\"allowlist\"\nfact = \"tag\"", "\"flag\"\nfact = \"privilege\"", 4, "another kind"),
        ("fact = \"tag\"\n", "", 4, "add `fact`"),
        ("fact =", "fcat =", 6, "unknown field `fcat`"),
        ("open = \"Any tag.\"\n", "", 4, "missing field `open`"),
        (r#""Tags""#, r#"" ""#, 7, "blank"),
        ("label =", "headline = \"tag\"\nlabel =", 7, "`{}` once"),
        ("label =", "headline = \"tag {}\"\nlabel =", 4, "`headline_open`"),
        ("boundary.tags", "boundary.Tags", 4, "lowercase"),
    ];
    for (from, to, line, fix) in cases {
        let file = FILE.replace(from, to);
        for file in [format!("\u{feff}{}", file.replace('\n', "\r\n")), file] {
            let error = SchemaType::parse(&file).unwrap_err();
            assert!(error.line() == line && error.message().contains(fix), "{to}: {error}");
        }
    }
}

#[test]
fn a_file_from_windows_means_the_same() {
    let windows = SchemaType::parse(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap();
    assert_eq!(windows.json_schema(), SchemaType::parse(FILE).unwrap().json_schema());
}

#[test]
fn no_type_redefines_a_common_or_framework_field() {
    let names = "type boundary actions locations datatypes identifier privileges work_id work_ref evidence_ref";
    for name in names.split(' ') {
        for file in [FILE.replace("tags", name), format!("{FILE}[fields.{name}]\nlabel = \"Mine\"")]
        {
            assert!(
                SchemaType::parse(&file).unwrap_err().message().contains("every type"),
                "{name}"
            );
        }
    }
}

#[test]
fn ids_are_compared_byte_for_byte() {
    assert!(types().get(PAYOUTS_ID).is_some());
    for id in ["https://BANK.example/types/payouts", "https://bank.example:443/types/payouts"] {
        assert_eq!(
            types().instance(&json!({"type": id, "boundary": {}})).unwrap_err().path(),
            "type"
        );
    }
}

#[test]
fn an_id_has_one_schema_and_a_schema_one_id() {
    let mut types = Types::builtin();
    types.add(SchemaType::parse(FILE).unwrap()).unwrap();
    assert!(matches!(types.add(edited("\"tag\"", "\"other\"")), Err(Conflict::RepeatedId(_))));
    let twin = edited("\"notes\"", "\"https://notes.example/v1\"");
    assert!(matches!(types.add(twin), Err(Conflict::SameSchema(..))));
    for id in ["one", "two"] {
        types.add(SchemaType::parse(&format!("id = '{id}'\ntitle = 'Plain'")).unwrap()).unwrap();
    }
}

#[test]
fn a_fingerprint_follows_meaning_and_not_words() {
    let original = SchemaType::parse(FILE).unwrap().fingerprint();
    for (from, to) in [("Tags", "Labels"), ("Notes", "Memos"), ("notes", "memos"), ("Any", "Every")]
    {
        assert_eq!(edited(from, to).fingerprint(), original);
    }
    let string_field = "[fields.book]\nlabel = 'Book'\n[boundary";
    for (from, to) in [
        ("tags", "kinds"),
        ("\"tag\"", "\"kind\""),
        ("allowlist", "flag"),
        ("[boundary", string_field),
    ] {
        assert_ne!(edited(from, to).fingerprint(), original);
    }
}

#[test]
fn the_built_in_type_has_the_drafts_fields() {
    let types = Types::builtin();
    let schema = types.get(SHOPPING).unwrap();
    let fields = ["total_amount_limit", "operations", "category", "merchant", "time_window"];
    assert_eq!(schema.boundary_fields().collect::<Vec<_>>(), fields);
    assert_eq!(schema.json_schema()["required"], json!(["type", "domain", "boundary"]));
    let text = FactKind::Text;
    let facts =
        [("amount", FactKind::Money), ("operation", text), ("category", text), ("merchant", text)];
    assert_eq!(schema.facts(), facts);
    assert_eq!([schema.fact_kind("datatype"), schema.fact_kind("colour")], [Some(text), None]);
}

#[test]
fn published_metadata_holds_a_schema_that_pins_the_type() {
    let schema = work().schema_type().clone();
    assert_eq!(schema.metadata()["schema"]["properties"]["type"], json!({"const": SHOPPING}));
    let accepts = judge(&schema);
    assert!(accepts(&work_json()));
    for path in [
        "type",
        "extra",
        "boundary.extra",
        "boundary.total_amount_limit.value",
        "boundary.time_window.end",
    ] {
        assert!(!accepts(&work_with(path, json!("other"))), "{path}");
    }
}

#[test]
fn a_plain_type_is_validated_shown_and_narrowed_but_permits_nothing() {
    let id = "account_information";
    let parent = instance(json!({"type": id, "purpose": "tax", "actions": ["list", "read"]}));
    let child = types().derived(&json!({"type": id, "actions": ["read"]}), &parent).unwrap();
    assert_eq!(parent.within(&child).unwrap_err().path(), "actions[0]");
    assert_eq!(denial(&child, &Behaviour::new(id, "read")).unwrap(), "boundary");
    let shown = child.describe(now(), &jiff::tz::TimeZone::UTC);
    assert_eq!((shown.headline.as_str(), shown.rows.len()), ("Account information", 2));
    let with_boundary = json!({"type": id, "boundary": {}});
    assert_eq!(types().instance(&with_boundary).unwrap_err().path(), "boundary");
    assert_eq!(types().guardrail(&with_boundary).unwrap_err().path(), "type");
}

#[test]
fn the_manuals_example_is_a_valid_type() {
    let manual = include_str!("../../../../docs/reference/schema-types.md");
    let block = |language| manual.split(language).nth(1).unwrap().split("```").next().unwrap();
    let mut types = Types::builtin();
    types.add(SchemaType::parse(block("```toml")).unwrap()).unwrap();
    let instance = types.instance(&serde_json::from_str(block("```json")).unwrap()).unwrap();
    assert!(manual.contains(&instance.describe(now(), &jiff::tz::TimeZone::UTC).headline));
}
