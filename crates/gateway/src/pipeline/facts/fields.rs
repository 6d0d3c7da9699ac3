//! The fields of a request that its reason leaves out. The person must see all that they approve.

use std::collections::HashSet;
use std::ptr;

use sayso_protocol::detail::{Field, FieldKind, MAX_QUOTED_CHARS};
use sayso_protocol::text;
use serde_json::Value;

use super::sources::{Inspected, Sources};
use crate::pipeline::facts::views::Views;
use crate::rules::condition::scalar;
use crate::rules::template::{HTTP_SOURCES, INPUT, Selector};

/// Stands for a value that the route hides.
pub const HIDDEN: &str = "(hidden)";
/// A larger list or object is shown as JSON, and not as a field for each item.
const MAX_ITEMS: usize = 200;
/// So is one with a longer name, which each of its items would repeat.
const MAX_PARENT_BYTES: usize = 120;

/// Places in the request, by address, so that equal values in two places stay apart.
#[derive(Default)]
pub struct Places(HashSet<usize>);

impl Places {
    pub fn of(request: &Inspected, selectors: &[Selector]) -> Self {
        selectors.iter().flat_map(|selector| request.select_with_contents(selector)).collect()
    }

    pub fn has(&self, value: &Value) -> bool {
        self.0.contains(&ptr::from_ref(value).addr())
    }

    pub fn add(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// Whether it has `value`, or anything inside that.
    fn touches(&self, value: &Value) -> bool {
        !self.0.is_empty() && (self.has(value) || items(value).any(|it| self.touches(it)))
    }
}

impl<'a> Extend<&'a Value> for Places {
    fn extend<I: IntoIterator<Item = &'a Value>>(&mut self, values: I) {
        self.0.extend(values.into_iter().map(|it| ptr::from_ref(it).addr()));
    }
}

impl<'a> FromIterator<&'a Value> for Places {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(values: I) -> Self {
        let mut places = Self::default();
        places.extend(values);
        places
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    value.as_array().into_iter().flatten().chain(members)
}

/// Each part of the request that has anything in it, with the name that its fields start with.
pub fn parts(request: &Inspected) -> impl Iterator<Item = (&'static str, &Value)> {
    let has_any = |(_, value): &(_, &Value)| value.as_object().is_none_or(|it| !it.is_empty());
    // A body's fields are the usual ones, so they go by their bare names.
    let named = |(source, value): (_, &Value)| {
        if source == "body" && value.is_object() { "" } else { source }
    };
    request.sources().filter(has_any).map(move |part| (named(part), part.1))
}

/// The items of a list or an object, each with its own name. No two places have the same one.
pub fn children<'a>(name: &str, value: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
    let listed = value.as_array().into_iter().flatten().enumerate();
    let listed = listed.map(move |(index, item)| (format!("{name}[{index}]"), item));
    listed.chain(value.as_object().into_iter().flatten().map(move |(key, member)| {
        let is_bare = !key.is_empty()
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let key = if is_bare { key.clone() } else { text::quoted(key, usize::MAX) };
        let is_part = || HTTP_SOURCES.contains(&key.as_str()) || key == INPUT;
        let full = match name {
            "" if is_part() && (member.is_object() || member.is_array()) => format!("body.{key}"),
            "" => key,
            _ => format!("{name}.{key}"),
        };
        (full, member)
    }))
}

/// Whether `selector` reaches into anything that the route hides, however each is spelled.
pub fn is_hidden(selector: &Selector, sources: &Sources<'_>) -> bool {
    let mut unvisited = Vec::from_iter(
        sources.route.hide.iter().flat_map(|it| sources.request.select_with_contents(it)),
    );
    let mut hidden = Places::default();
    while let Some(value) = unvisited.pop() {
        if !hidden.has(value) {
            hidden.extend([value]);
            unvisited.extend(items(value));
        }
    }
    let mut found = sources.all_lines().into_iter().flat_map(|line| sources.found(selector, line));
    found.any(|value| hidden.has(value))
}

/// Every field, except one that the reason shows as it is, or a path segment whose record it names.
pub fn remaining<'a>(
    Sources { route, request, .. }: &Sources<'_>,
    in_reason: impl Iterator<Item = &'a Selector>,
    uncounted: &Places,
    views: &Views,
) -> Vec<Field> {
    let is_whole = |value: &Value| match value.as_str() {
        // In a reason these read like the booleans, and many an API takes both for true.
        Some("true" | "false") => false,
        _ => scalar(value).is_some_and(|it| text::is_verbatim(&it, MAX_QUOTED_CHARS)),
    };
    // With a slash in it, a value may lead the request and its lookup to different records.
    let is_segment = |selector: &&Selector| {
        let has_slash = |value: &&Value| value.as_str().is_some_and(|it| it.contains(['/', '\\']));
        selector.source == "path" && !request.select(selector).iter().any(has_slash)
    };
    let with_lookup = |selector: &'a Selector| {
        // A record's name stands for its id, and not for the repository or folder that it is in.
        let last = route.lookups.get(&selector.source).and_then(|it| it.selectors().pop());
        last.filter(is_segment).into_iter().chain([selector])
    };
    let shown = in_reason.flat_map(with_lookup).filter_map(|selector| {
        match request.select(selector).as_slice() {
            [only] if is_whole(only) && !uncounted.has(only) && !views.has(only) => Some(*only),
            _ => None,
        }
    });
    let hidden = Places::of(request, &route.hide);
    let mut walk = Walk { shown: shown.collect(), hidden, uncounted, views, found: Vec::new() };
    parts(request).for_each(|(name, value)| walk.visit(name.to_owned(), value));
    if let Some((name, text)) = request.text.as_ref().filter(|_| !walk.hidden.has(&request.body)) {
        walk.found.push(Field {
            view: views.get(&request.body),
            ..Field::new(*name, FieldKind::Text, text)
        });
    }
    walk.found
}

struct Walk<'a> {
    shown: Places,
    hidden: Places,
    uncounted: &'a Places,
    views: &'a Views,
    found: Vec<Field>,
}

impl Walk<'_> {
    fn visit(&mut self, name: String, value: &Value) {
        let count = items(value).take(MAX_ITEMS + 1).count();
        // What is not counted must stand out, however much is around it.
        let is_listed = count > 0 && (count <= MAX_ITEMS || self.uncounted.touches(value));
        let (kind, shown) = match value {
            _ if self.hidden.has(value) => (FieldKind::Words, HIDDEN.to_owned()),
            _ if self.shown.has(value) => return,
            _ if is_listed && name.len() <= MAX_PARENT_BYTES => {
                return children(&name, value).for_each(|(name, it)| self.visit(name, it));
            }
            Value::String(text) => (FieldKind::Text, text.clone()),
            _ if self.hidden.touches(value) => {
                (FieldKind::Json, format!("{:#}", self.veiled(value)))
            }
            _ => (FieldKind::Json, format!("{value:#}")),
        };
        let name = if name.is_empty() { "body".to_owned() } else { name };
        self.found.push(Field {
            name,
            value: shown,
            kind,
            uncounted: self.uncounted.touches(value),
            view: self.views.get(value).filter(|_| kind != FieldKind::Words),
        });
    }

    fn veiled(&self, value: &Value) -> Value {
        match value {
            _ if self.hidden.has(value) => HIDDEN.into(),
            Value::Array(items) => items.iter().map(|it| self.veiled(it)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, it)| (key, self.veiled(it))).collect()
            }
            _ => value.clone(),
        }
    }
}
