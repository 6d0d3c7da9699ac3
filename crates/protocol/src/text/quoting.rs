//! Values inside a sentence. No two values are quoted alike, and none can close its own quotes.

use super::escapes::{CLOSE, OPEN, escape, is_mark, with_escapes};

const LINE_BREAK: char = '↵';
/// Inside quotes these could pass for Sayso's own marks, so each is put in brackets.
pub(super) const MARKS: &str = "“”‟″‶〝〞❝❞ˮ˝ʺ↵↲⏎";

/// A part of a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run<'a> {
    /// The API's own words.
    Words(&'a str),
    /// What is between a pair of quotes.
    Value(&'a str),
}

/// `value` between quotes, on one line. Beyond `max_chars` it is cut, and the cut is shown.
pub fn quoted(value: &str, max_chars: usize) -> String {
    quote(&inline(value), max_chars)
}

/// Whether [`quoted`] shows all of `value`, with no character replaced or easily misread.
pub fn is_verbatim(value: &str, max_chars: usize) -> bool {
    // Outside a fixed-width font, these read as one another.
    let has_quotes = value.contains(['"', '`']) || value.contains("''");
    !has_quotes && value.chars().nth(max_chars).is_none() && inline(value) == value
}

/// A sentence from a party that may not have quoted its values, with nothing in it left unseen.
pub fn one_line(sentence: &str) -> String {
    let (sentence, mut line) = (sentence.trim_matches([' ', '\n']), String::new());
    if sentence.chars().all(|it| matches!(it, ' '..='~' | '“' | '”')) {
        return sentence.to_owned();
    }
    for (character, is_escaped) in with_escapes(sentence) {
        match character {
            '\n' => line.push(LINE_BREAK),
            _ if is_escaped && ![OPEN, CLOSE].contains(&character) => line += &escape(character),
            _ => line.push(character),
        }
    }
    line
}

/// A sentence with each value cut at `value_chars`, and the whole at `max_chars`.
pub fn shortened(sentence: &str, value_chars: usize, max_chars: usize) -> String {
    if sentence.len() <= value_chars.min(max_chars) {
        return sentence.to_owned();
    }
    let short = runs(sentence).into_iter().map(|run| match run {
        Run::Words(words) => words.to_owned(),
        Run::Value(value) => quote(value, value_chars),
    });
    let short: String = short.collect();
    match split(&short, max_chars) {
        (whole, 0) => whole.to_owned(),
        (start, missing) => {
            let is_in_value = units(start).fold(false, |is_in, it| it == "“" || is_in && it != "”");
            format!("{start}{}… [{missing} more]", if is_in_value { "”" } else { "" })
        }
    }
}

/// Tells a sentence's [`quoted`] values from the words around them.
pub fn runs(sentence: &str) -> Vec<Run<'_>> {
    let (mut runs, mut start, mut opened, mut at) = (Vec::new(), 0, None, 0);
    let part = |from, to| sentence.get(from..to).unwrap_or_default();
    for unit in units(sentence) {
        match (unit, opened) {
            ("“", None) => opened = Some(at),
            ("”", Some(open)) => {
                runs.push(Run::Words(part(start, open)));
                runs.push(Run::Value(part(open + '“'.len_utf8(), at)));
                (start, opened) = (at + unit.len(), None);
            }
            _ => {}
        }
        at += unit.len();
    }
    runs.push(Run::Words(part(start, at)));
    runs.retain(|run| *run != Run::Words(""));
    runs
}

fn inline(value: &str) -> String {
    if value.bytes().all(|it| matches!(it, b' '..=b'~')) {
        return value.to_owned();
    }
    let mut line = String::with_capacity(value.len());
    for (character, is_escaped) in with_escapes(value) {
        // Two of these side by side read as a double quote.
        let is_second = "‘’".contains(character) && line.ends_with(['‘', '’']);
        match character {
            '\n' => line.push(LINE_BREAK),
            _ if is_escaped || is_mark(character) && line.ends_with(CLOSE) => {
                line += &escape(character);
            }
            _ if is_second || MARKS.contains(character) => line.extend([OPEN, character, CLOSE]),
            _ => line.push(character),
        }
    }
    line
}

/// The note of a cut is outside the quotes, where no value can put one.
fn quote(line: &str, max_chars: usize) -> String {
    match split(line, max_chars) {
        (whole, 0) => format!("“{whole}”"),
        (start, missing) => format!("“{start}”… [{missing} more]"),
    }
}

/// The start that fits in `max_chars`, with no escape divided, and how many units follow it.
fn split(line: &str, max_chars: usize) -> (&str, usize) {
    if line.len() <= max_chars {
        return (line, 0);
    }
    let (mut end, mut shown, mut missing) = (0, 0_usize, 0);
    for unit in units(line) {
        shown += unit.chars().count();
        if shown <= max_chars { end += unit.len() } else { missing += 1 }
    }
    (line.get(..end).unwrap_or_default(), missing)
}

/// Each escape, and each character outside one.
fn units(mut line: &str) -> impl Iterator<Item = &str> {
    const LONGEST_ESCAPE: usize = "[U+10FFFF]".len();
    std::iter::from_fn(move || {
        let first = line.chars().next()?;
        let mut nearby = line.char_indices().take(if first == OPEN { LONGEST_ESCAPE } else { 0 });
        let (at, last) = nearby.find(|(_, it)| *it == CLOSE).unwrap_or((0, first));
        let (unit, rest) = line.split_at_checked(at + last.len_utf8())?;
        line = rest;
        Some(unit)
    })
}
