//! Standard output, which carries results. Logs and errors go to standard error.
//!
//! Text can come from an agent or an API, so what could hide or reorder other text is escaped.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use jiff::Timestamp;
use sayso_protocol::text::{escape, with_escapes};
use serde::Serialize;

/// For the user's eyes, and not part of the result.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", visible(&text.to_string()));
}

pub fn line(text: impl Display) -> Result<()> {
    verbatim(&visible(&text.to_string()))
}

/// For a line in a format that has escapes of its own, such as TOML.
pub fn verbatim(line: &str) -> Result<()> {
    bytes(format!("{line}\n").as_bytes())
}

pub fn visible(text: &str) -> String {
    // Text that has been made safe already has the brackets of its escapes.
    escaped(text, "\n\t\u{a0}⟦⟧", escape)
}

pub fn on_one_line(text: &str) -> String {
    escaped(text, "\u{a0}⟦⟧", escape)
}

/// The same value. Compact JSON has such characters only inside its strings.
pub fn visible_json(json: &str) -> String {
    escaped(json, "", |character| {
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    })
}

fn escaped(text: &str, kept: &str, escape: impl Fn(char) -> String) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut shown = String::new();
    for (character, is_hidden) in with_escapes(text) {
        match is_hidden && !kept.contains(character) {
            true => shown += &escape(character),
            false => shown.push(character),
        }
    }
    shown
}

/// A reader that has gone away, as `head` does, is not an error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    verbatim(&visible_json(&serde_json::to_string(value)?))
}

/// A time in JSON: to the millisecond, as the database keeps it.
pub fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    Table::new(headings).print(rows)
}

/// A table that is printed some rows at a time. A column grows when a later row needs it.
pub struct Table<const N: usize> {
    headings: Option<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self { headings: Some(headings.map(str::to_owned)), widths: [0; N] }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
        let rows = rows.into_iter().map(|row| row.map(|cell| on_one_line(&cell)));
        let rows = Vec::from_iter(self.headings.take().into_iter().chain(rows));
        for row in &rows {
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(self.widths).map(|(cell, width)| format!("{cell:width$}  "));
            line(cells.collect::<String>().trim_end())
        })
    }
}

/// A JSON array that is printed an item at a time.
#[derive(Default)]
pub struct JsonArray {
    has_begun: bool,
}

impl JsonArray {
    pub fn push(&mut self, item: &impl Serialize) -> Result<()> {
        let before = if std::mem::replace(&mut self.has_begun, true) { "," } else { "[" };
        bytes(format!("{before}{}", visible_json(&serde_json::to_string(item)?)).as_bytes())
    }

    pub fn end(self) -> Result<()> {
        verbatim(if self.has_begun { "]" } else { "[]" })
    }
}
