//! Laying out the fields of a step, so that each value reads as it was sent.

use sayso_protocol::detail::{Field, FieldKind};
use sayso_protocol::text;

/// The approval's own page shows this much, and links to the rest.
const PAGE_BYTES: usize = 64 * 1024;
const PAGE_FIELDS: usize = 200;
/// What it shows of a value that does not fit.
const START_CHARS: usize = 300;
/// A longer value, or one with more than plain words, is in a block of its own.
const MAX_INLINE_CHARS: usize = 80;

/// A step's fields, as a page has them.
#[derive(Default)]
pub struct Rows {
    uncounted: Vec<Row>,
    others: Vec<Row>,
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
}

/// A stretch of a block, with the class that makes it visible.
pub struct Span {
    pub class: &'static str,
    pub text: String,
}

impl Rows {
    pub fn whole(fields: &[Field]) -> Self {
        Self::within(fields, usize::MAX, usize::MAX)
    }

    pub fn for_one_page(fields: &[Field]) -> Self {
        Self::within(fields, PAGE_FIELDS, PAGE_BYTES)
    }

    pub fn sections(&self) -> [(&'static str, &[Row]); 2] {
        [("Not counted in the amount", &self.uncounted), ("The rest of the request", &self.others)]
    }

    fn within(fields: &[Field], count: usize, mut room: usize) -> Self {
        let mut rows = Self { missing: fields.len().saturating_sub(count), ..Self::default() };
        // However many others there are, these come first.
        let (uncounted, others) = fields.iter().partition::<Vec<_>, _>(|it| it.uncounted);
        for field in uncounted.into_iter().chain(others).take(count) {
            let left = room.checked_sub(field.name.len() + field.value.len());
            room = left.unwrap_or(room);
            let (row, is_whole) =
                Row::new(field, if left.is_some() { usize::MAX } else { START_CHARS });
            rows.missing += usize::from(!is_whole);
            if field.uncounted { rows.uncounted.push(row) } else { rows.others.push(row) }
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
            text::is_verbatim(start, MAX_INLINE_CHARS)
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
        (Self { name, line, block, cut: rest.chars().count() }, is_whole)
    }
}

fn spans(value: &str) -> Vec<Span> {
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
