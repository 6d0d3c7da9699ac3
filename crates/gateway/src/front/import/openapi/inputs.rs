//! What a write takes: its parameters and its body.

use std::collections::HashSet;

use http::HeaderName;
use mime::Mime;
use serde_json::Value;

use super::document::{Document, Operation};
use super::schema::{self, MAX_FIELDS, Place, Reader};
use crate::front::import::prose::names_secret;
use crate::front::import::{line, selector, string};
use crate::members::{is_set, list, members, text};
use crate::rules::headers;
use crate::rules::route::BodyFormat;

/// These pass without being listed, or are not the agent's to send.
const IMPLIED_HEADERS: [&str; 4] = ["accept", "authorization", "content-length", "content-type"];

pub struct Inputs<'a> {
    body: BodyFormat,
    headers: Vec<HeaderName>,
    hide: Vec<String>,
    /// The name and the selector of each value that every valid request has, as a reason needs.
    pub certain: Vec<(&'a str, String)>,
    reader: Reader<'a>,
}

impl<'a> Inputs<'a> {
    pub fn of(document: Document<'a>, operation: &Operation<'a>) -> Self {
        let mut inputs = Self {
            body: BodyFormat::Json,
            headers: Vec::new(),
            hide: Vec::new(),
            certain: Vec::new(),
            reader: Reader::new(document),
        };
        let mut seen = HashSet::new();
        // The operation's own come first, since they replace those of its path.
        let parameters = [operation.own, operation.item].map(|it| list(it, "parameters"));
        for parameter in parameters.into_iter().flatten().take(MAX_FIELDS) {
            if let Some(parameter) = inputs.reader.resolve(parameter)
                && let (Some(place), Some(name)) = (text(parameter, "in"), text(parameter, "name"))
                && seen.insert((place, name))
            {
                inputs.add_parameter(place, name, parameter);
            }
        }
        let body = operation.own.get("requestBody");
        if let Some(body) = body.and_then(|it| inputs.reader.resolve(it)) {
            inputs.add_body(body);
        }
        inputs
    }

    /// For the owner.
    pub fn notes(&self) -> &[String] {
        &self.reader.notes
    }

    /// The route's keys beside `match` and `ask`.
    pub fn keys(&self) -> String {
        let mut keys = String::from(match self.body {
            BodyFormat::Json => "",
            BodyFormat::Form => "body = \"form\"\n",
            BodyFormat::Multipart => "body = \"multipart\"\n",
            BodyFormat::Opaque => "body = \"opaque\"\n",
        });
        let headers = Vec::from_iter(self.headers.iter().map(|it| string(it.as_str())));
        let hide = Vec::from_iter(self.hide.iter().map(|it| string(it)));
        for (key, items) in [("headers", headers), ("hide", hide)] {
            keys.extend((!items.is_empty()).then(|| format!("{key} = [{}]\n", items.join(", "))));
        }
        keys
    }

    fn add_parameter(&mut self, place: &str, name: &'a str, parameter: &'a Value) {
        match place {
            "query" => {
                let Some(written) = parameter.get("schema") else { return };
                let Some(schema) = self.reader.resolve(written) else { return };
                self.hide_passwords(Place::form("query", name), written);
                self.add_field("query", name, schema, is_set(parameter, "required"));
            }
            "header" => {
                let credential = self.reader.document.credential().map(|(header, _)| header);
                let mut implied = IMPLIED_HEADERS.into_iter().chain(credential);
                match name.parse().ok().filter(|it| !headers::is_reserved(it)) {
                    _ if implied.any(|it| it.eq_ignore_ascii_case(name)) => {}
                    Some(header) if self.headers.contains(&header) => {}
                    Some(header) => self.headers.push(header),
                    None => {
                        self.reader.note(format!("The header `{}` is not forwarded.", line(name)))
                    }
                }
            }
            "cookie" => self.reader.note(format!("The cookie `{}` is not forwarded.", line(name))),
            _ => {}
        }
    }

    fn add_body(&mut self, body: &'a Value) {
        let offered =
            Vec::from_iter(members(body, "content").map(|(name, it)| (format_of(name), it)));
        let mut readable = [BodyFormat::Json, BodyFormat::Form, BodyFormat::Multipart].into_iter();
        let best = readable.find_map(|format| offered.iter().find(|it| it.0 == format));
        let Some((format, media)) = best else {
            if !offered.is_empty() {
                self.body = BodyFormat::Opaque;
                self.reader.note(
                    "The person sees a small body as text or escaped bytes, and a large one by its size.".to_owned(),
                );
            }
            return;
        };
        self.body = *format;
        let Some(whole) = media.get("schema") else { return };
        let is_form = *format != BodyFormat::Json;
        self.hide_passwords(if is_form { Place::form("body", "") } else { Place::body() }, whole);
        let schemas = self.reader.parts(whole, &["allOf"]);
        let required = schemas.iter().flat_map(|it| list(it, "required").iter().take(MAX_FIELDS));
        let required: HashSet<&str> = required.filter_map(Value::as_str).collect();
        let mut seen = HashSet::new();
        for (name, property) in
            schemas.iter().flat_map(|it| members(it, "properties").take(MAX_FIELDS))
        {
            if let Some(schema) = self.reader.resolve(property)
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

    fn hide_passwords(&mut self, place: Place, schema: &'a Value) {
        for selector in schema::passwords(&mut self.reader, place, schema) {
            if !self.hide.contains(&selector) {
                self.hide.push(selector);
            }
        }
    }

    fn add_field(&mut self, source: &str, name: &'a str, schema: &Value, is_required: bool) {
        let Some(selector) = selector(source, name) else { return };
        let is_scalar =
            matches!(text(schema, "type"), Some("string" | "integer" | "number" | "boolean"));
        let is_unfit = ["nullable", "readOnly", "writeOnly"].iter().any(|key| is_set(schema, key))
|| matches!(text(schema, "format"), Some("binary" | "byte"))
|| text(schema, "description").is_some_and(|it| it.to_lowercase().contains("base64"))
|| schema.get("contentMediaType").is_some()
// The gateway supplies a credential, and the agent can read the reason.
|| (name != "key" && names_secret(name));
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
