//! No example escapes its check by having a language that nothing reads.

use super::assert_none;
use super::page::pages;

const CHECKED: [&str; 5] = ["cedar", "console", "json", "sh", "toml"];

/// Only these pages' examples in these languages are compiled: by `rust.rs`, by the guard's doc
/// tests, and by `test_installed.py` and `test_manual.py`.
const COMPILED: [(&str, &str); 6] = [
    ("js", "docs/guides/frameworks.md"),
    ("python", "docs/guides/frameworks.md"),
    ("rust", "docs/reference/rust-agent.md"),
    ("rust", "docs/reference/guard.md"),
    ("python", "docs/start/write-an-agent.md"),
    ("python", "docs/reference/python.md"),
];

/// Output, diagrams, and other programs' files.
const NOT_SAYSOS_INPUT: [&str; 4] = ["ini", "mermaid", "nginx", "text"];

#[test]
fn every_example_is_in_a_language_that_is_checked_or_known_not_to_be() {
    assert_none(pages().iter().flat_map(|page| {
        let is_known = |language| {
            CHECKED.contains(&language)
                || COMPILED.contains(&(language, &page.path))
                || NOT_SAYSOS_INPUT.contains(&language)
        };
        let unknown = page.blocks.iter().filter(move |block| !is_known(&block.language));
        unknown
            .map(|it| format!("{}: nothing checks the language “{}” here", it.place, it.language))
    }));
}
