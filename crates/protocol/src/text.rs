//! Making text that an agent chose safe to show to a person.

use unicode_general_category::{GeneralCategory, get_general_category};

/// Marks piled on one letter beyond this many spill over the lines around it.
const MAX_COMBINING_MARKS: usize = 4;

/// One line of at most `max_chars` characters, without control, direction or invisible characters.
/// A cut says how much is missing.
pub fn plain(text: &str, max_chars: usize) -> String {
    let mut marks = 0;
    let visible: String = text
        .chars()
        .map(|character| if character.is_whitespace() { ' ' } else { character })
        .filter(|&character| match get_general_category(character) {
            GeneralCategory::Control | GeneralCategory::Format => false,
            GeneralCategory::NonspacingMark | GeneralCategory::EnclosingMark => {
                marks += 1;
                marks <= MAX_COMBINING_MARKS
            }
            _ => {
                marks = 0;
                true
            }
        })
        .collect();
    let line = visible.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.chars().count().saturating_sub(max_chars) {
        0 => line,
        cut => format!("{}… [{cut} more]", line.chars().take(max_chars).collect::<String>()),
    }
}

/// [`plain`] text between quotes, which nothing inside it can seem to close. A line break shows as
/// `↵`, because in a script it can turn the rest of a comment into a command.
#[doc(hidden)]
pub fn quoted(text: &str, max_chars: usize) -> String {
    const DOUBLE_QUOTES: &str = "\"“”„‟«»″‶〝〞〟＂ʺ˝ˮ❝❞⹂״〃";
    const LINE_BREAKS: [char; 7] = ['\n', '\u{b}', '\u{c}', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    let lines = text.replace("\r\n", "\n").replace(LINE_BREAKS, " ↵ ");
    let mut inside = String::new();
    for character in plain(&lines, max_chars).chars() {
        let character = if DOUBLE_QUOTES.contains(character) { '\'' } else { character };
        // Two single quotes side by side read as a double one.
        let is_single = |character| "'‘’‛′ʼʹ`´".contains(character);
        if !(is_single(character) && inside.ends_with(is_single)) {
            inside.push(character);
        }
    }
    format!("“{inside}”")
}
#[path = "/tmp/ll/escapes.rs"]
mod escapes;
pub use escapes::{escape, with_escapes};
