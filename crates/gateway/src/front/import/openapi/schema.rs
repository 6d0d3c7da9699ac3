//! Reading one operation's schemas, and finding the fields with `format: password` in them.

use std::collections::VecDeque;
use std::ptr;

use serde_json::Value;

use super::document::Document;
use crate::front::import::selector;
use crate::members::{list, members, text};

/// How many parts of one schema are read.
const MAX_SCHEMAS: usize = 64;
/// Of one operation's parameters, and of one schema's properties.
pub const MAX_FIELDS: usize = 1000;
/// Schemas that refer to one another have more paths through them than could ever be listed.
const MAX_PLACES: usize = 5000;

pub struct Reader<'a> {
    pub document: Document<'a>,
    pub notes: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(document: Document<'a>) -> Self {
        Self { document, notes: Vec::new() }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn resolve(&mut self, value: &'a Value) -> Option<&'a Value> {
        let resolved = self.document.resolve(value);
        resolved.map_err(|cause| self.note(format!("Not all its inputs are known: {cause}."))).ok()
    }

    /// A schema and all that it is made of by these keywords, each once.
    pub fn parts(&mut self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let (mut parts, mut unvisited) = (Vec::<&Value>::new(), vec![schema]);
        while let Some(next) = unvisited.pop().filter(|_| parts.len() < MAX_SCHEMAS) {
            let part = self.resolve(next);
            if let Some(part) = part.filter(|it| parts.iter().all(|old| !std::ptr::eq(*old, *it))) {
                parts.push(part);
                for keyword in keywords {
                    unvisited.extend(list(part, keyword).iter().take(MAX_SCHEMAS).rev());
                }
            }
        }
        parts
    }
}

/// Their selectors, the shallowest first. A note says when there may be others.
pub fn passwords<'a>(reader: &mut Reader<'a>, place: Place, schema: &'a Value) -> Vec<String> {
    let mut unvisited = VecDeque::from([(place, schema, Vec::<&Value>::new())]);
    let (mut found, mut room) = (Vec::new(), MAX_PLACES);
    let (mut is_incomplete, mut is_recursive) = (false, false);
    while let Some((place, schema, mut around)) = unvisited.pop_front() {
        let parts = reader.parts(schema, &["allOf", "anyOf", "oneOf"]);
        // A `format` can stand beside a `$ref`, and an optional password is often an `anyOf`.
        if parts.iter().chain([&schema]).any(|it| text(it, "format") == Some("password")) {
            let selector = place.selector();
            is_incomplete |= selector.is_none();
            found.extend(selector);
            continue;
        }
        // A schema inside itself is followed once.
        if around.iter().any(|it| ptr::eq(*it, schema)) {
            is_recursive = true;
            continue;
        }
        around.push(schema);
        for (place, schema) in parts.into_iter().flat_map(|part| inside(&place, part)) {
            if room == 0 {
                is_incomplete = true;
                break;
            }
            room -= 1;
            unvisited.push_back((place, schema, around.clone()));
        }
    }
    if is_incomplete || (is_recursive && !found.is_empty()) {
        reader.note("It may take passwords that `hide` does not list.".to_owned());
    }
    found
}

/// Where in a request a schema's values are.
pub enum Place {
    /// By its selector, if one can be written.
    Json(Option<String>),
    /// A form or a query is flat: its `key` spells nesting as `user[password]`.
    Form { source: &'static str, key: String },
}

impl Place {
    pub fn body() -> Self {
        Self::Json(Some("body".to_owned()))
    }

    /// With an empty `key`, the whole form.
    pub fn form(source: &'static str, key: &str) -> Self {
        Self::Form { source, key: key.to_owned() }
    }

    fn member(&self, name: &str) -> Self {
        match self {
            Self::Json(parent) => Self::Json(parent.as_ref().and_then(|it| selector(it, name))),
            Self::Form { source, key } if key.is_empty() => Self::form(source, name),
            Self::Form { source, key } => Self::form(source, &format!("{key}[{name}]")),
        }
    }

    fn each(&self) -> Self {
        match self {
            Self::Json(parent) => Self::Json(parent.as_ref().map(|it| format!("{it}[*]"))),
            Self::Form { .. } => Self::Json(None),
        }
    }

    fn selector(&self) -> Option<String> {
        match self {
            Self::Json(selector) => selector.clone(),
            Self::Form { source, key } => selector(source, key),
        }
    }
}

fn inside<'a>(place: &Place, schema: &'a Value) -> impl Iterator<Item = (Place, &'a Value)> {
    // Beside named members, a wildcard would hide those too.
    let others = schema.get("additionalProperties").filter(|_| schema.get("properties").is_none());
    let named = members(schema, "properties").take(MAX_FIELDS);
    let named = named.map(|(name, it)| (place.member(name), it));
    named.chain(schema.get("items").into_iter().chain(others).map(|it| (place.each(), it)))
}
