//! The tests that `docs/internals/conformance.md` and `SECURITY.md` give as evidence.

use std::collections::HashSet;
use std::fs;

use walkdir::WalkDir;

use super::assert_none;
use super::page::{Page, root};

/// The path from the root, and the text.
fn sources(folder: &str, ending: &str) -> impl Iterator<Item = (String, String)> {
    let paths = WalkDir::new(root().join(folder)).into_iter().map(|it| it.unwrap().into_path());
    paths.filter(move |path| path.to_string_lossy().ends_with(ending)).map(|path| {
        let name = path.strip_prefix(root()).unwrap().to_string_lossy().replace('\\', "/");
        (name, fs::read_to_string(path).unwrap())
    })
}

/// Rust's test functions, Python's without their `test_`, and the test files in `interop/`.
fn tests() -> HashSet<String> {
    let name = |signature: &str| signature.split('(').next().unwrap().to_owned();
    let mut tests = HashSet::new();
    for (_, source) in sources("crates", ".rs") {
        let mut lines = source.lines().map(str::trim);
        while lines.any(|line| line == "#[test]" || line.starts_with("#[tokio::test")) {
            tests.extend(
                lines.find_map(|it| it.trim_start_matches("async ").strip_prefix("fn ")).map(name),
            );
        }
    }
    for (_, source) in sources("sdk/python/tests", ".py") {
        let lines = source.lines().map(|line| line.trim_start_matches("async "));
        tests.extend(lines.filter_map(|line| line.strip_prefix("def test_")).map(name));
    }
    tests.extend(sources("interop", ".test.js").map(|(path, _)| path));
    tests
}

#[test]
fn conformance_has_one_row_for_each_of_the_98_requirements() {
    let page = Page::read("docs/internals/conformance.md");
    let grant = (1..=56).map(|number| format!("G{number:02}"));
    let required = Vec::from_iter(grant.chain((1..=42).map(|number| format!("S{number:02}"))));
    let ids = |head| Vec::from_iter(page.rows_under(head).map(|row| row[0].text.clone()));
    let mut listed = ids(&["id", "behaviour", "tests"]);
    listed.sort();
    assert_eq!(listed, required);
    let unknown = ids(&["id", "tests"]).into_iter().filter(|id| !required.contains(id));
    assert_none(unknown.map(|id| format!("{}: {id} is no requirement", page.path)));
}

#[test]
fn every_requirement_and_every_security_promise_names_tests_that_exist() {
    let (tests, mut faults) = (tests(), Vec::new());
    for page in ["docs/internals/conformance.md", "SECURITY.md"].map(Page::read) {
        // Outside a column of tests, a name is known by being a sentence.
        let is_sentence =
            |span: &&String| span.matches('_').count() > 3 && !span.contains([' ', '/', '=']);
        let mut named = Vec::from_iter(page.spans.iter().filter(is_sentence));
        assert_ne!(page.rows_under(&["tests"]).count(), 0, "{}", page.path);
        for row in page.rows_under(&["tests"]) {
            let spans = &row.last().unwrap().spans;
            if spans.is_empty() {
                faults.push(format!("{}: no test holds “{}”", page.path, row[0].text));
            }
            named.extend(spans);
        }
        named.sort();
        named.dedup();
        let missing = named.into_iter().filter(|name| !tests.contains(*name));
        faults.extend(missing.map(|name| format!("{}: there is no test {name}", page.path)));
    }
    assert_none(faults);
}
