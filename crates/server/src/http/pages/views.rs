//! Showing a value as its rule says: as a diff, an image, decoded, or as a time.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::detail::{Field, View};
use sayso_protocol::text;
use similar::{ChangeTag, TextDiff};

use crate::http::pages::fields::{Span, spans};
use crate::model::wording;

const CONTEXT_LINES: usize = 3;
/// Past this, a diff is longer than it need be, and still true.
pub const DIFF_PATIENCE: Duration = Duration::from_millis(300);
/// A larger number is probably in milliseconds, and nothing is guessed.
const MAX_SECONDS: i64 = 100_000_000_000;

/// What a page has in place of a value.
pub enum Shown {
    /// The value itself stands beside them.
    Words(String),
    Decoded(Vec<Span>),
    /// It is fetched by its field's number.
    Image,
    Diff(Vec<DiffLine>),
}

pub enum DiffLine {
    /// With its class, and the sign that a reader without colours gets.
    Text(&'static str, &'static str, Vec<Span>),
    Gap(String),
}

impl Shown {
    /// With the bytes of text that it takes. `None` if the value is shown as it is.
    pub fn of(field: &Field, zone: &TimeZone, patience: Duration) -> Option<(Self, usize)> {
        let value = &field.value;
        Some(match field.view.as_ref()? {
            View::Money { amount } => (Self::Words(text::plain(amount, 40)), 0),
            View::Time => {
                let seconds = || {
                    Timestamp::from_second(
                        value.parse().ok().filter(|it| (0..MAX_SECONDS).contains(it))?,
                    )
                    .ok()
                };
                (Self::Words(wording::moment(value.parse().ok().or_else(seconds)?, zone)), 0)
            }
            View::Image => image(value).map(|_| (Self::Image, 0))?,
            View::Base64 | View::Diff { old: None, base64: true } => {
                let text = decoded_text(value)?;
                (Self::Decoded(spans(&text)), text.len())
            }
            View::Diff { old: Some(old), base64: true } => {
                diff(&decoded_text(old)?, &decoded_text(value)?, patience)
            }
            View::Diff { old: Some(old), base64: false } => diff(old, value, patience),
            _ => return None,
        })
    }

    /// What stands for a diff that is too long for its page.
    pub fn changes(&self) -> Option<String> {
        let Self::Diff(lines) = self else { return None };
        let [removed, added] = ["removed", "added"].map(|kind| {
            lines
                .iter()
                .filter(|it| matches!(it, DiffLine::Text(class, ..) if *class == kind))
                .count()
        });
        Some(format!(
            "This replaces earlier text, with too many changes to show here. Lines removed: {removed}. Lines added: {added}."
        ))
    }
}

/// In either alphabet, with or without padding and line breaks.
fn decoded(value: &str) -> Option<Vec<u8>> {
    let plain = value.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(plain.trim_end_matches('=')).ok()
}

fn decoded_text(value: &str) -> Option<String> {
    String::from_utf8(decoded(value)?).ok()
}

/// Its type goes by its bytes, and is none that can hold a script.
pub fn image(value: &str) -> Option<(&'static str, Vec<u8>)> {
    let bytes = decoded(
        value.strip_prefix("data:").map_or(Some(value), |it| Some(it.split_once(";base64,")?.1))?,
    )?;
    let media_type = match bytes.as_slice() {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    };
    Some((media_type, bytes))
}

pub fn diff(old: &str, new: &str, patience: Duration) -> (Shown, usize) {
    let diff = TextDiff::configure().timeout(patience).diff_lines(old, new);
    let (mut lines, mut size, mut seen) = (Vec::new(), 0, 0);
    let gap = |count: usize| {
        (count > 0).then(|| {
            DiffLine::Gap(format!(
                "{count} unchanged {}",
                if count == 1 { "line" } else { "lines" }
            ))
        })
    };
    for group in diff.grouped_ops(CONTEXT_LINES) {
        lines.extend(group.first().and_then(|it| gap(it.old_range().start.saturating_sub(seen))));
        for change in group.iter().flat_map(|it| diff.iter_changes(it)) {
            let (class, sign) = match change.tag() {
                ChangeTag::Delete => ("removed", "−"),
                ChangeTag::Insert => ("added", "+"),
                ChangeTag::Equal => ("", " "),
            };
            // A line's markup takes room too.
            size += change.value().len() + 20;
            lines.push(DiffLine::Text(class, sign, spans(change.value())));
        }
        seen = group.last().map_or(seen, |it| it.old_range().end);
    }
    match diff.ops().last().filter(|_| old != new) {
        Some(last) => lines.extend(gap(last.old_range().end.saturating_sub(seen))),
        None => lines.push(DiffLine::Gap("Nothing changes".to_owned())),
    }
    (Shown::Diff(lines), size)
}
