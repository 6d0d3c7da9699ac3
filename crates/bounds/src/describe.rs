//! Bounds in plain words, for the person who approves them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::plan::Glossary;
use sayso_protocol::text::quoted;
use serde::{Deserialize, Serialize};

use crate::boundary::Boundary;
use crate::constraint::Constraint;
use crate::constraint::limit::Reach;
use crate::constraint::list::List;
use crate::instance::common::COMMON;
use crate::plan::words::{self, PlanLine};
use crate::read::FRAMEWORK;
use crate::schema::Field;
use crate::{Guardrail, Instance, MAX_STRING_CHARS, SchemaType};

/// What a page shows. All of it is plain text, still to be escaped for HTML.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// A summary, like `May spend up to 1,000.00 USD in total, on computers, until Friday 18:00 UTC`.
    pub headline: String,
    /// Every field that is present, in full.
    pub rows: Vec<Row>,
    /// A sentence for each dimension that is left open.
    pub open: Vec<String>,
    /// For a plan, its calls. `rows` has the same as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<PlanLine>,
}

/// One field in plain words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// The field's path, like `boundary.category`. It is not meant to be shown.
    pub path: String,
    /// Like `Categories`.
    pub label: String,
    /// Like `Only “computers”`.
    pub words: String,
}

impl Instance {
    /// Puts the instance into words, with times in `zone`.
    pub fn describe(&self, now: Timestamp, zone: &TimeZone) -> Description {
        if let Some(description) = self.describe_plan(&Glossary::new()) {
            return description;
        }
        let (schema, boundary, calendar) =
            (self.schema_type(), self.boundary(), Calendar { now, zone });
        let mut rows = calendar.rows(boundary, "");
        let unset = schema.0.boundary.iter().filter(|field| !self.has(&field.name));
        let mut open: Vec<_> = unset.map(|field| field.open.clone()).collect();
        for common in &COMMON {
            match self.list(common.name) {
                Some(list) => rows.push(row(common.name, common.label, whole_list(list))),
                None => open.extend(common.open.map(str::to_owned)),
            }
        }
        let strings =
            schema.0.strings.iter().map(|field| (field.name.as_str(), field.label.as_str()));
        for (name, label) in strings.chain(FRAMEWORK) {
            rows.extend(
                self.string(name).map(|value| row(name, label, quoted(value, MAX_STRING_CHARS))),
            );
        }

        let no_common =
            COMMON.iter().filter_map(|it| self.list(it.name)).any(|it| it.items.is_empty());
        if !schema.is_plain() && (no_common || permits_nothing(boundary)) {
            return Description {
                headline: "May do nothing".into(),
                rows,
                open: Vec::new(),
                lines: Vec::new(),
            };
        }
        let phrases =
            schema.0.boundary.iter().filter_map(|field| match boundary.get(&field.name) {
                Some(constraint) => calendar.phrase(field, constraint),
                None => field.headline_open.clone(),
            });
        Description { headline: headline("May", phrases, schema), rows, open, lines: Vec::new() }
    }
}

impl Guardrail {
    /// Puts the guardrail into words, with times in `zone`.
    pub fn describe(&self, now: Timestamp, zone: &TimeZone) -> Description {
        let (schema, boundary, calendar) =
            (self.schema_type(), &self.boundary, Calendar { now, zone });
        if schema.is_plan() {
            return words::of_guardrail(boundary);
        }
        let rows = calendar.rows(boundary, ". This bounds each work by itself, not their sum");
        if permits_nothing(boundary) {
            return Description {
                headline: "Each work may do nothing".into(),
                rows,
                open: Vec::new(),
                lines: Vec::new(),
            };
        }
        let is_unset = |field: &Field| boundary.get(&field.name).is_none();
        let unset = schema.0.boundary.iter().filter(|field| is_unset(field));
        let open = unset.map(|field| format!("{}: not limited by this guardrail.", field.label));
        // A guardrail grants nothing, so it must not borrow a verb like "spend any amount".
        let lacks_verb =
            schema.0.boundary.iter().find(|it| it.has_phrase()).is_some_and(|it| is_unset(it));
        let subject = if lacks_verb { "Each work may act only" } else { "Each work may" };
        let phrases = boundary.iter().filter(|(_, it)| !matches!(it, Constraint::Flag(_)));
        let phrases = phrases.filter_map(|(field, constraint)| calendar.phrase(field, constraint));
        Description {
            headline: headline(subject, phrases, schema),
            rows,
            open: open.collect(),
            lines: Vec::new(),
        }
    }
}

fn headline(subject: &str, phrases: impl Iterator<Item = String>, schema: &SchemaType) -> String {
    match phrases.collect::<Vec<_>>().as_slice() {
        [] => schema.title().to_owned(),
        phrases => format!("{subject} {}", phrases.join(", ")),
    }
}

fn permits_nothing(boundary: &Boundary) -> bool {
    boundary.is_empty()
        || boundary
            .iter()
            .any(|(_, it)| matches!(it, Constraint::List(list) if list.items.is_empty()))
}

pub(crate) fn row(path: &str, label: &str, words: String) -> Row {
    Row { path: path.to_owned(), label: label.to_owned(), words }
}

/// The reader's place in time.
struct Calendar<'a> {
    now: Timestamp,
    zone: &'a TimeZone,
}

impl Calendar<'_> {
    /// `cumulative_note` follows each total and rate.
    fn rows(&self, boundary: &Boundary, cumulative_note: &str) -> Vec<Row> {
        let words = |constraint: &Constraint| match constraint {
            Constraint::List(list) => whole_list(list),
            Constraint::Limit(limit) => match limit.reach {
                Reach::Each => format!("Up to {} at a time", limit.words()),
                Reach::Total => format!("Up to {} in total{cumulative_note}", limit.words()),
                Reach::Rate => format!("Up to {}{cumulative_note}", limit.words()),
            },
            Constraint::Window(window) => {
                format!("From {} until {}", self.full(window.start), self.full(window.end))
            }
            Constraint::Flag(true) => "Allowed".to_owned(),
            Constraint::Flag(false) => "Not allowed".to_owned(),
            Constraint::Calls(_) | Constraint::Minutes(_) => String::new(),
        };
        boundary.iter().map(|(field, it)| row(&field.path, &field.label, words(it))).collect()
    }

    fn phrase(&self, field: &Field, constraint: &Constraint) -> Option<String> {
        let value = match constraint {
            Constraint::List(list) => short_list(list),
            Constraint::Limit(limit) => limit.words(),
            Constraint::Window(window) if field.fact.is_none() && window.start <= self.now => {
                format!("until {}", self.short(window.end))
            }
            Constraint::Window(window) => {
                format!("from {} until {}", self.short(window.start), self.short(window.end))
            }
            Constraint::Flag(true) => String::new(),
            Constraint::Flag(false) | Constraint::Calls(_) | Constraint::Minutes(_) => return None,
        };
        let mut phrase = field.headline.clone()?;
        if matches!(constraint, Constraint::Limit(limit) if limit.period.is_some()) {
            phrase = phrase.replace("{} in total", "{}");
        }
        Some(phrase.replace("{}", &value))
    }

    /// Just the weekday, where that can mean only one date.
    fn short(&self, time: Timestamp) -> String {
        let [today, day] = [self.now, time].map(|time| self.zone.to_datetime(time).date());
        let is_near = time >= self.now && day.duration_since(today).as_hours() < 7 * 24;
        if is_near { self.format(time, "%A") } else { self.full(time) }
    }

    fn full(&self, time: Timestamp) -> String {
        self.format(time, "%-d %B %Y")
    }

    fn format(&self, time: Timestamp, day: &str) -> String {
        let local = time.to_zoned_datetime(self.zone.clone());
        let clock = if local.second() == 0 { "%H:%M" } else { "%H:%M:%S" };
        let zone = if self.zone.iana_name().is_some() { "%Q" } else { "UTC%:z" };
        local.strftime(&format!("{day} {clock} {zone}")).to_string()
    }
}

fn whole_list(list: &List) -> String {
    let items =
        alternatives(list.items.iter().map(|item| quoted(item, MAX_STRING_CHARS)).collect());
    match (list.items.is_empty(), list.holds.is_prefix()) {
        (true, _) => "None".to_owned(),
        (false, true) => format!("Only under {items}"),
        (false, false) => format!("Only {items}"),
    }
}

fn short_list(list: &List) -> String {
    const ITEMS: usize = 3;
    const CHARS: usize = 60;
    const SLUG_CHARS: usize = 24;
    let shown = list.items.iter().take(ITEMS).map(|item| {
        let is_slug =
            item.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_slug && item.len() <= SLUG_CHARS { item.clone() } else { quoted(item, CHARS) }
    });
    let rest = (list.items.len() > ITEMS).then(|| format!("{} more", list.items.len() - ITEMS));
    alternatives(shown.chain(rest).collect())
}

pub(crate) fn alternatives(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} or {last}", items.join(", ")) }
}
