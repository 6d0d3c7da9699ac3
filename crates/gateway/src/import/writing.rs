//! Putting an API's own words into TOML. They stay text, and become neither settings nor selectors.

use sayso_protocol::text::{plain, with_escapes};

const MAX_LINE_CHARS: usize = 200;

pub fn line(words: &str) -> String {
    plain(words, MAX_LINE_CHARS)
}

pub fn comment(words: &str) -> String {
    format!("# {}\n", escaped(&plain(words, 3 * MAX_LINE_CHARS)))
}

/// The same text, on one line, with an escape for each character that a reviewer could miss.
pub fn string(words: &str) -> String {
    format!("\"{}\"", escaped(&words.replace('\\', r"\\").replace('"', "\\\"")))
}

fn escaped(words: &str) -> String {
    let written = |(character, is_hidden): (char, bool)| match u32::from(character) {
        _ if !is_hidden => character.to_string(),
        code @ ..=0xffff => format!("\\u{code:04X}"),
        code => format!("\\U{code:08X}"),
    };
    with_escapes(words).map(written).collect()
}

/// The selector of `name` inside `parent`. `None` if it would need escapes, or hide what it is.
pub fn selector(parent: &str, name: &str) -> Option<String> {
    if name.contains(['{', '}', '\'', '\\']) || line(name) != name {
        return None;
    }
    let is_bare = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    Some(if is_bare { format!("{parent}.{name}") } else { format!("{parent}['{name}']") })
}
