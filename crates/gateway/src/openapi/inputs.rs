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

/// How many schemas are read for one body, through `allOf`.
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
                let is_required = is_set(parameter, "required");
                self.add_field("query", name, schema, is_required, is_password(document, written));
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
        let schemas = media.get("schema").map(|it| self.parts(document, it)).unwrap_or_default();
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
                self.add_field("body", name, schema, is_certain, is_password(document, property));
            }
        }
    }

    /// A schema and all that it is made of, each once.
    fn parts(&mut self, document: Document<'a>, schema: &'a Value) -> Vec<&'a Value> {
        let (mut parts, mut unvisited) = (Vec::<&Value>::new(), vec![schema]);
        while let Some(next) = unvisited.pop().filter(|_| parts.len() < MAX_SCHEMAS) {
            let part = self.resolve(document, next);
            if let Some(part) = part.filter(|it| parts.iter().all(|old| !std::ptr::eq(*old, *it))) {
                parts.push(part);
                unvisited.extend(list(part, "allOf").iter().take(MAX_SCHEMAS).rev());
            }
        }
        parts
    }

    fn add_field(
        &mut self,
        source: &str,
        name: &'a str,
        schema: &Value,
        is_required: bool,
        is_secret: bool,
    ) {
        let Some(selector) = selector(source, name) else { return };
        let is_scalar =
            matches!(text(schema, "type"), Some("string" | "integer" | "number" | "boolean"));
        let is_unfit = ["nullable", "readOnly", "writeOnly"].iter().any(|key| is_set(schema, key));
        if is_secret {
            self.hide.push(selector);
        } else if is_required && is_scalar && !is_unfit {
            self.certain.push((name, selector));
        }
    }
}

/// In any of its forms: generators write an optional password as `anyOf` with `null`.
fn is_password<'a>(document: Document<'a>, schema: &'a Value) -> bool {
    let mut unvisited = vec![schema];
    for _ in 0..MAX_SCHEMAS {
        let Some(written) = unvisited.pop() else { break };
        let schema = document.resolve(written).unwrap_or(written);
        if [written, schema].iter().any(|it| text(it, "format") == Some("password")) {
            return true;
        }
        let parts = ["allOf", "anyOf", "oneOf"].map(|key| list(schema, key));
        unvisited.extend(parts.into_iter().flatten().take(MAX_SCHEMAS));
    }
    false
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
