//! A rule's `when` table, and checking it.

use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use super::selectors::Vocabulary;
use super::{ConfigError, at};
use crate::rules::condition::{Condition, Test, scalar};
use crate::rules::template::Selector;

const OPERATORS: &str = "`one_of` or `none_of` with a list, `prefix`, `suffix` or `domain` with text, \
    `at_most` or `above` with a number, or `present`";

pub fn condition(
    key: &Spanned<String>,
    written: &Value,
    words: &Vocabulary,
) -> Result<Condition, ConfigError> {
    let selector = Selector::try_from(key.get_ref().clone()).map_err(|why| at(key, why))?;
    let mut sources = words.sources();
    sources.extend(words.lookups.iter().map(String::as_str));
    words.check(key, [&selector].into_iter(), &sources)?;
    let shape = || {
        let example = r#"when."body.branch" = { one_of = ["main"] }"#;
        at(key, format!("put the selector in quotes, as in {example}, and give it {OPERATORS}"))
    };
    let mut operators = written.as_object().cloned().ok_or_else(shape)?;
    let is_optional =
        operators.remove("optional").map(|it| it.as_bool().ok_or_else(shape)).transpose()?;
    let read = |(name, operand): (String, Value)| {
        Test::deserialize(json!({name: operand})).ok().filter(is_usable)
    };
    let tests: Option<Vec<Test>> = operators.into_iter().map(read).collect();
    let tests = tests.filter(|it| !it.is_empty()).ok_or_else(shape)?;
    let by_presence = tests.iter().find_map(|test| match test {
        Test::Present(is_wanted) => Some(!is_wanted),
        _ => None,
    });
    Ok(Condition { selector, if_absent: by_presence.or(is_optional.filter(|it| *it)), tests })
}

fn is_usable(test: &Test) -> bool {
    match test {
        Test::OneOf(listed) | Test::NoneOf(listed) => {
            !listed.is_empty() && listed.iter().all(|it| scalar(it).is_some())
        }
        Test::Prefix(text) | Test::Suffix(text) => !text.is_empty(),
        Test::Domain(domain) => test.holds(&format!("a@{domain}").into()) == Some(true),
        Test::AtMost(_) | Test::Above(_) => test.holds(&0.into()).is_some(),
        Test::Present(_) => true,
    }
}
