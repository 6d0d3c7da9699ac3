//! Making text that an agent chose safe to show to a person.

mod escapes;
mod quoting;

pub use escapes::{escape, with_escapes};
pub use quoting::{Run, is_verbatim, one_line, quoted, runs, shortened};
use unicode_general_category::{GeneralCategory, get_general_category};

/// Marks piled on one letter beyond this many spill over the lines around it.
const MAX_COMBINING_MARKS: usize = 4;

/// One line of at most `max_chars` characters, without control, direction or invisible characters.
/// A cut says how much is missing. It drops characters, so it is for names and messages, and not
/// for a value that a person approves.
pub fn plain(text: &str, max_chars: usize) -> String {
    if text.len() <= max_chars && text.bytes().all(|it| it.is_ascii_graphic()) {
        return text.to_owned();
    }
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

/// `text` for a CSV file, marked so that a spreadsheet takes it for neither a formula nor a number.
pub fn cell(text: &str) -> String {
    let is_number = text.chars().all(|it| !it.is_alphabetic() || matches!(it, 'e' | 'E'));
    let is_formula = text.starts_with(|it: char| it.is_whitespace() || "=+-@＝＋－＠".contains(it));
    if is_formula || (is_number && !text.is_empty()) { format!("'{text}") } else { text.to_owned() }
}
