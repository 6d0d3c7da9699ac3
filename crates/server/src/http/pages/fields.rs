//! Laying out the fields of a step, so that each value reads as it was sent.

use jiff::tz::TimeZone;
use sayso_protocol::detail::View;
use sayso_protocol::detail::{Field, FieldKind};
use sayso_protocol::text;

use crate::http::pages::views::{self, Shown};

/// The approval's own page shows this much, and links to the rest.
const PAGE_BYTES: usize = 64 * 1024;
const PAGE_FIELDS: usize = 200;
const MAX_FOLDED_BYTES: usize = 4096;
/// What it shows of a value that does not fit.
const START_CHARS: usize = 300;
/// A longer value, or one with more than plain words, is in a block of its own.
const MAX_INLINE_CHARS: usize = 80;

/// Each with its class.
const SECTIONS: [(&str, &str); 4] = [
    ("Not counted in the amount", "extra uncounted"),
    ("The message", "content"),
    ("The content", "content"),
    ("The rest of the request", "extra"),
];

/// A step's fields, as a page has them.
#[derive(Default)]
pub struct Rows {
    /// In the order of [`SECTIONS`].
    listed: [Vec<Row>; 4],
    /// How many fields are not shown whole.
    pub missing: usize,
}

pub struct Row {
    pub name: String,
    /// A sentence, or else it is in `block`.
    pub line: Option<String>,
    pub block: Vec<Span>,
    /// How many characters of it are left out.
    pub cut: usize,
    /// Its place among the step's fields.
    pub number: usize,
    /// What stands in front of the value itself.
    pub shown: Option<Shown>,
    /// It is a message's text.
    pub is_prose: bool,
    /// Why its rule's view is not there.
    pub remark: Option<String>,
}

/// A stretch of a block, with the class that makes it visible.
pub struct Span {
    pub class: &'static str,
    pub text: String,
}

impl Rows {
    pub fn whole(fields: &[Field], zone: &TimeZone) -> Self {
        Self::within(fields, zone, usize::MAX, usize::MAX)
    }

    pub fn for_one_page(fields: &[Field], zone: &TimeZone) -> Self {
        Self::within(fields, zone, PAGE_FIELDS, PAGE_BYTES)
    }

    /// Each with its title and class.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, &'static str, &Vec<Row>)> {
        SECTIONS
            .into_iter()
            .zip(&self.listed)
            .filter(|(_, rows)| !rows.is_empty())
            .map(|((title, class), rows)| (title, class, rows))
    }

    fn within(fields: &[Field], zone: &TimeZone, count: usize, mut room: usize) -> Self {
        let mut rows = Self { missing: fields.len().saturating_sub(count), ..Self::default() };
        // However many others there are, what is uncounted comes first, and then whom a message goes to.
        let place = |field: &Field| match field.view {
            _ if field.uncounted => (0, 0),
            Some(View::Recipients) => (1, 0),
            Some(View::Subject) => (1, 1),
            Some(View::Message) => (1, 2),
            Some(View::Code | View::Diff { .. } | View::Image | View::Base64) => (2, 0),
            _ => (3, 0),
        };
        let mut ordered = Vec::from_iter(fields.iter().enumerate());
        ordered.sort_by_key(|(_, it)| place(it));
        let diffs = fields.iter().filter(|it| matches!(it.view, Some(View::Diff { .. }))).count();
        let patience = views::DIFF_PATIENCE / u32::try_from(diffs.max(1)).unwrap_or(u32::MAX);
        let mut take = |size: usize| room.checked_sub(size).map(|left| room = left).is_some();
        for (number, field) in ordered.into_iter().take(count) {
            let viewed = Shown::of(field, zone, patience);
            let remark = match (&field.view, &viewed) {
                (Some(View::Diff { old: None, .. }), _) => Some(
                    "There is no earlier text to compare it with. It is new, or replaces what could not be read.",
                ),
                (Some(View::Image), None) => Some("This is no image that can be shown here."),
                (Some(View::Base64 | View::Diff { .. }), None) => {
                    Some("This is no text in base64.")
                }
                _ => None,
            };
            let (shown, too_long) = match viewed {
                Some((it, size)) if take(size) => (Some(it), None),
                other => (None, other.and_then(|(it, _)| it.changes())),
            };
            let is_in_place = shown.as_ref().is_some_and(|it| !matches!(it, Shown::Words(_)));
            // A long value behind its view would take the room of those that have none.
            let fits =
                !(is_in_place && count != usize::MAX && field.value.len() > MAX_FOLDED_BYTES)
                    && take(field.name.len() + field.value.len());
            let (row, is_whole) = Row::new(field, if fits { usize::MAX } else { START_CHARS });
            rows.missing += usize::from(
                too_long.is_some()
                    || !(is_whole || (is_in_place && field.name.len() <= START_CHARS)),
            );
            let remark = too_long.or(remark.map(str::to_owned));
            let is_prose = field.view == Some(View::Message);
            if let Some(section) = rows.listed.get_mut(place(field).0) {
                section.push(Row { number, shown, is_prose, remark, ..row });
            }
        }
        rows
    }
}

impl Row {
    fn new(field: &Field, max_chars: usize) -> (Self, bool) {
        let whole_name = text::one_line(&field.name);
        let name = text::shortened(&whole_name, max_chars, max_chars);
        let end = field.value.char_indices().nth(max_chars).map_or(field.value.len(), |(at, _)| at);
        let (start, rest) = field.value.split_at(end);
        let is_words = || {
            !matches!(field.view, Some(View::Code | View::Diff { .. } | View::Message))
                && text::is_verbatim(start, MAX_INLINE_CHARS)
                && !start.contains("  ")
                && start.trim() == start
        };
        let (line, block) = match field.kind {
            FieldKind::Words => (Some(text::one_line(start)), Vec::new()),
            FieldKind::Text if is_words() => (Some(text::quoted(start, usize::MAX)), Vec::new()),
            FieldKind::Json if is_words() => (Some(start.to_owned()), Vec::new()),
            FieldKind::Text | FieldKind::Json => (None, spans(start)),
        };
        let is_whole = rest.is_empty() && name == whole_name;
        // Text can be written just like JSON.
        let is_json = field.kind == FieldKind::Json && line.is_none();
        let name = if is_json { format!("{name} (as JSON)") } else { name };
        (
            Self {
                name,
                line,
                block,
                cut: rest.chars().count(),
                number: 0,
                shown: None,
                is_prose: false,
                remark: None,
            },
            is_whole,
        )
    }
}

pub fn spans(value: &str) -> Vec<Span> {
    let before_last_spaces = value.trim_end_matches(' ').chars().count();
    let mut spans = Vec::<Span>::new();
    for (index, (character, is_escaped)) in text::with_escapes(value).enumerate() {
        let class = match character {
            '\n' => "break",
            '\t' => "tab",
            '\u{3000}' => "space",
            ' ' if index >= before_last_spaces => "space",
            _ if is_escaped => "escape",
            _ => "",
        };
        // Each break and each tab gets a sign of its own.
        if spans.last().is_none_or(|last| last.class != class || "\n\t".contains(character)) {
            spans.push(Span { class, text: String::new() });
        }
        match spans.last_mut() {
            Some(last) if class == "escape" => last.text += &text::escape(character),
            Some(last) => last.text.push(character),
            None => {}
        }
    }
    spans
}
