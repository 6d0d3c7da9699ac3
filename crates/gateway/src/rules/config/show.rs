//! A rule's `show` table, and checking it.

use sayso_protocol::detail::View;
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use crate::rules::config::selectors::Vocabulary;
use crate::rules::config::{ConfigError, at};
use crate::rules::route::Showing;
use crate::rules::template::{Selector, Template};

const FORMS: &str = r#"write "recipients", "subject", "message", "code", "image", "base64" or "time", or a table like { as = "diff", against = "file.text" } or { as = "money", currency = "USD", minor = true }"#;

#[derive(Deserialize)]
#[serde(tag = "as", rename_all = "snake_case", deny_unknown_fields)]
enum Table {
    Diff {
        against: Selector,
        #[serde(default)]
        base64: bool,
    },
    Money {
        currency: Template,
        minor: bool,
    },
}

pub fn compile(
    key: &Spanned<String>,
    written: &Value,
    words: &Vocabulary,
) -> Result<(Selector, Showing), ConfigError> {
    let selector = Selector::try_from(key.get_ref().clone()).map_err(|why| at(key, why))?;
    words.check(key, [&selector].into_iter(), words.request)?;
    let sources = Vec::from_iter(
        words.request.iter().copied().chain(words.lookups.iter().map(String::as_str)),
    );
    let showing = match (View::deserialize(json!({"as": written})), Table::deserialize(written)) {
        (Ok(View::Unknown | View::Diff { .. }), _) => return Err(at(key, FORMS)),
        (Ok(view), _) => Showing::Plainly(view),
        (_, Ok(Table::Diff { against, base64 })) => {
            words.check(key, [&against].into_iter(), &sources)?;
            Showing::Diff { against, base64 }
        }
        (_, Ok(Table::Money { currency, minor })) => {
            words.check(key, currency.selectors(), &sources)?;
            Showing::Money { currency, is_minor: minor }
        }
        _ => return Err(at(key, FORMS)),
    };
    Ok((selector, showing))
}
