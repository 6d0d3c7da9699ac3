//! What a write takes: its parameters and its body.

use std::collections::HashSet;

use http::HeaderName;
use mime::Mime;
use serde_json::Value;

use super::document::{Document, is_set, list, members, text};
use super::operation::Operation;
use super::words::{line, string};
use crate::facts::Selector;
use crate::proxy;
use crate::request::BodyFormat;

const ANY_PART: &[&str] = &["allOf", "anyOf", "oneOf"];
/// How many parts of one schema are read.
const MAX_SCHEMAS: usize = 64;
/// Of one operation's parameters, and of one schema's properties.
const MAX_FIELDS: usize = 1000;

/// These pass without being listed, or are not the agent's to send.
const IMPLIED_HEADERS: [&str; 4] = ["accept", "authorization", "content-length", "content-type"];

#[derive(Default)]
pub struct Inputs<'a> {
    body: BodyFormat,
    headers: Vec<HeaderName>,
    hide: Vec<String>,
    /// The name and the selector of each value that every valid request has, as a reason needs.
    pub certain: Vec<(&'a str, String)>,
    /// For the owner.
    pub notes: Vec<String>,
}

impl<'a> Inputs<'a> {
    pub fn of(document: Document<'a>, operation: &Operation<'a>) -> Self {
        let (mut inputs, mut seen) = (Self::default(), HashSet::new());
        // The operation's own come first, since they replace those of its path.
        let parameters = [operation.own, operation.item].map(|it| list(it, "parameters"));
        for parameter in parameters.into_iter().flatten().take(MAX_FIELDS) {
            if let Some(parameter) = inputs.resolve(document, parameter)
                && let (Some(place), Some(name)) = (text(parameter, "in"), text(parameter, "name"))
                && seen.insert((place, name))
            {
                inputs.add_parameter(document, place, name, parameter);
            }
        }
        let body = operation.own.get("requestBody");
        if let Some(body) = body.and_then(|it| inputs.resolve(document, it)) {
            inputs.add_body(document, body);
        }
        inputs
    }

    /// The route's keys beside `match` and `ask`.
    pub fn keys(&self) -> String {
        let mut keys = String::from(match self.body {
            BodyFormat::Json => "",
            BodyFormat::Form => "body = \"form\"\n",
            BodyFormat::Opaque => "body = \"opaque\"\n",
        });
        let headers = Vec::from_iter(self.headers.iter().map(|it| string(it.as_str())));
        let hide = Vec::from_iter(self.hide.iter().map(|it| string(it)));
        for (key, items) in [("headers", headers), ("hide", hide)] {
            keys.extend((!items.is_empty()).then(|| format!("{key} = [{}]\n", items.join(", "))));
        }
        keys
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn resolve(&mut self, document: Document<'a>, value: &'a Value) -> Option<&'a Value> {
        let resolved = document.resolve(value);
        resolved.map_err(|cause| self.note(format!("Not all its inputs are known: {cause}."))).ok()
    }

    fn add_parameter(
        &mut self,
        document: Document<'a>,
        place: &str,
        name: &'a str,
        parameter: &'a Value,
    ) {
        match place {
            "query" => {
                let Some(written) = parameter.get("schema") else { return };
                let Some(schema) = self.resolve(document, written) else { return };
                if text(schema, "type") == Some("array") {
                    self.note(format!(
                        "A request that repeats `{}` in its query is refused.",
                        line(name)
                    ));
                }
                self.hide_if_password(document, "query", name, written);
                self.add_field("query", name, schema, is_set(parameter, "required"));
            }
            "header" => {
                let credential = document.credential().map(|(header, _)| header);
                let mut implied = IMPLIED_HEADERS.into_iter().chain(credential);
                match name.parse().ok().filter(|it| !proxy::is_reserved(it)) {
                    _ if implied.any(|it| it.eq_ignore_ascii_case(name)) => {}
                    Some(header) if self.headers.contains(&header) => {}
                    Some(header) => self.headers.push(header),
                    None => self.note(format!("The header `{}` is not forwarded.", line(name))),
                }
            }
            "cookie" => self.note(format!("The cookie `{}` is not forwarded.", line(name))),
            _ => {}
        }
    }

    fn add_body(&mut self, document: Document<'a>, body: &'a Value) {
        let offered =
            Vec::from_iter(members(body, "content").map(|(name, it)| (format_of(name), it)));
        let mut readable = [BodyFormat::Json, BodyFormat::Form].into_iter();
        let best = readable.find_map(|format| offered.iter().find(|it| it.0 == format));
        let Some((format, media)) = best else {
            if !offered.is_empty() {
                self.body = BodyFormat::Opaque;
                self.note("The person sees only the size and type of this body.".to_owned());
            }
            return;
        };
        self.body = *format;
        let Some(whole) = media.get("schema") else { return };
        for part in self.parts(document, whole, ANY_PART) {
            for (name, property) in members(part, "properties").take(MAX_FIELDS) {
                self.hide_if_password(document, "body", name, property);
            }
        }
        let schemas = self.parts(document, whole, &["allOf"]);
        let required = schemas.iter().flat_map(|it| list(it, "required").iter().take(MAX_FIELDS));
        let required: HashSet<&str> = required.filter_map(Value::as_str).collect();
        let mut seen = HashSet::new();
        for (name, property) in
            schemas.iter().flat_map(|it| members(it, "properties").take(MAX_FIELDS))
        {
            if let Some(schema) = self.resolve(document, property)
                && seen.insert(name)
            {
                // OpenAPI 3.1 allows keywords beside a `$ref`.
                let is_certain = is_set(body, "required")
                    && required.contains(name.as_str())
                    && !is_set(property, "readOnly");
                self.add_field("body", name, schema, is_certain);
            }
        }
    }

    /// A schema and all that it is made of by these keywords, each once.
    fn parts(
        &mut self,
        document: Document<'a>,
        schema: &'a Value,
        keywords: &[&str],
    ) -> Vec<&'a Value> {
        let (mut parts, mut unvisited) = (Vec::<&Value>::new(), vec![schema]);
        while let Some(next) = unvisited.pop().filter(|_| parts.len() < MAX_SCHEMAS) {
            let part = self.resolve(document, next);
            if let Some(part) = part.filter(|it| parts.iter().all(|old| !std::ptr::eq(*old, *it))) {
                parts.push(part);
                for keyword in keywords {
                    unvisited.extend(list(part, keyword).iter().take(MAX_SCHEMAS).rev());
                }
            }
        }
        parts
    }

    fn hide_if_password(
        &mut self,
        document: Document<'a>,
        source: &str,
        name: &str,
        schema: &'a Value,
    ) {
        // A `format` can stand beside a `$ref`, and an optional password is often an `anyOf`.
        let mut forms = self.parts(document, schema, ANY_PART).into_iter().chain([schema]);
        if forms.any(|it| text(it, "format") == Some("password")) {
            let new = selector(source, name).filter(|it| !self.hide.contains(it));
            self.hide.extend(new);
        }
    }

    fn add_field(&mut self, source: &str, name: &'a str, schema: &Value, is_required: bool) {
        let Some(selector) = selector(source, name) else { return };
        let is_scalar =
            matches!(text(schema, "type"), Some("string" | "integer" | "number" | "boolean"));
        let is_unfit = ["nullable", "readOnly", "writeOnly"].iter().any(|key| is_set(schema, key));
        if is_required && is_scalar && !is_unfit && !self.hide.contains(&selector) {
            self.certain.push((name, selector));
        }
    }
}

fn format_of(media_type: &str) -> BodyFormat {
    match media_type.parse::<Mime>() {
        Ok(it) if it == mime::STAR_STAR => BodyFormat::Json,
        Ok(it) => BodyFormat::of(&it),
        Err(_) => BodyFormat::Opaque,
    }
}

/// `None` for a name that would need escapes, or hide what it is.
fn selector(source: &str, name: &str) -> Option<String> {
    if name.contains(['{', '}', '\'', '\\']) || line(name) != name {
        return None;
    }
    let is_bare = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let written = if is_bare { format!("{source}.{name}") } else { format!("{source}['{name}']") };
    Selector::try_from(written).ok().map(|it| it.written)
}
