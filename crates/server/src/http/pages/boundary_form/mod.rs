//! The fields of a `boundary` as part of a form, derived from its type's JSON Schema.
//!
//! A page puts it inside a `<form>` of its own with `{{ fields|safe }}`. All its inputs have names
//! that begin with `boundary.`. A field that is left blank is left open.

pub mod shape;

use askama::Template;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::{Invalid, SchemaType, Types};
use sayso_protocol::text;
use serde_json::{Map, Value, json};
use shape::{Shape, Typed};

use crate::model::params::Params;

#[derive(Template)]
#[template(path = "boundary_form.html")]
pub struct BoundaryForm {
    type_id: String,
    zone: TimeZone,
    fields: Vec<FormField>,
}

impl BoundaryForm {
    /// Times are shown and read in `zone`. The calls of a plan have a form of their own.
    pub fn blank(schema_type: &SchemaType, zone: TimeZone) -> Self {
        let schema = schema_type.json_schema();
        let fields = schema_type
            .boundary_fields()
            .filter(|it| !(schema_type.is_plan() && *it == "calls"))
            .filter_map(|name| {
                let members = schema.pointer("/properties/boundary/properties")?;
                Some(FormField::new(name, members.get(name)?))
            });
        Self { type_id: schema_type.id().to_owned(), zone, fields: fields.collect() }
    }

    /// For one of several in a form. The inputs of all but the first have its number in their names.
    pub fn numbered(mut self, number: usize) -> Self {
        self.fields.iter_mut().for_each(|it| it.number = (number > 0).then_some(number));
        self
    }

    /// Filled in from a valid boundary. Sent back untouched, it allows no more than that does.
    pub fn showing(mut self, boundary: &Value) -> Self {
        for field in &mut self.fields {
            if let Some(value) = boundary.get(&field.name) {
                field.typed = field.shape.write(value, &self.zone);
                field.own_currency = field.typed.get("currency").cloned();
            }
        }
        self
    }

    /// Filled in with what was typed, right or wrong.
    pub fn submit(&mut self, form: &Params) {
        for field in &mut self.fields {
            let typed = |part| Some((part, form.get(&field.input(part))?.to_owned()));
            field.typed = shape::PARTS.into_iter().filter_map(typed).collect();
        }
    }

    /// These fields cannot be left open.
    pub fn require<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        let names = Vec::from_iter(names);
        for field in &mut self.fields {
            field.is_required = names.contains(&&field.name);
        }
    }

    /// The boundary, or `None` with each field that is wrong marked.
    pub fn read(&mut self, types: &Types, now: Timestamp) -> Option<Map<String, Value>> {
        let mut boundary = Map::new();
        for field in &mut self.fields {
            match field.shape.read(&field.typed, &self.zone, field.own_currency.as_deref(), now) {
                Err(problem) => field.problem = Some(problem),
                Ok(None) if field.is_required => field.problem = Some("Fill this in.".to_owned()),
                Ok(None) => {}
                Ok(Some(value)) => {
                    // Each is judged alone, so that all mistakes are shown at once.
                    let alone = json!({"type": self.type_id, "boundary": {&field.name: value}});
                    match types.guardrail(&alone).map(|it| it.ends_at()) {
                        Err(invalid) => field.blame(&invalid, ""),
                        Ok(Some(end)) if end <= now => {
                            field.problem = Some("The end has already passed.".to_owned());
                        }
                        Ok(_) => drop(boundary.insert(field.name.clone(), value)),
                    }
                }
            }
        }
        self.first_mistake().is_none().then_some(boundary)
    }

    /// Marks the field that a later check refused, and adds `why`. False if it names no field.
    pub fn blame(&mut self, invalid: &Invalid, why: &str) -> bool {
        let name = invalid.path().split(['.', '[']).nth(1);
        let field = self.fields.iter_mut().find(|field| Some(field.name.as_str()) == name);
        field.map(|field| field.blame(invalid, why)).is_some()
    }

    fn first_mistake(&self) -> Option<&FormField> {
        self.fields.iter().find(|field| field.problem.is_some())
    }

    fn takes_focus(&self, field: &FormField) -> bool {
        self.first_mistake().is_some_and(|first| first.name == field.name)
    }
}

pub struct FormField {
    pub name: String,
    number: Option<usize>,
    pub label: String,
    pub hint: String,
    pub shape: Shape,
    pub is_required: bool,
    pub typed: Typed,
    /// The one that it was shown with, which need not be in ISO 4217.
    own_currency: Option<String>,
    pub problem: Option<String>,
}

impl FormField {
    pub fn new(name: &str, schema: &Value) -> Self {
        let words = |keyword| schema.get(keyword).and_then(Value::as_str).unwrap_or_default();
        Self {
            name: name.to_owned(),
            number: None,
            label: words("title").to_owned(),
            hint: words("description").to_owned(),
            shape: Shape::of(schema),
            is_required: false,
            typed: Typed::new(),
            own_currency: None,
            problem: None,
        }
    }

    /// The name of the input for one part.
    pub fn input(&self, part: &str) -> String {
        format!(
            "boundary.{}{}.{part}",
            self.number.map(|it| format!("{it}.")).unwrap_or_default(),
            self.name
        )
    }

    pub fn value(&self, part: &str) -> &str {
        self.typed.get(part).map_or("", String::as_str)
    }

    /// Rewords a refusal, which names a path in JSON, for somebody who sees only the form.
    pub fn blame(&mut self, invalid: &Invalid, why: &str) {
        let last = invalid.path().rsplit(['.', '[']).next().unwrap_or_default();
        let index = last.strip_suffix(']').and_then(|index| index.parse().ok());
        let item = index.and_then(|index| shape::lines(self.value("items")).nth(index));
        let subject = match (item, last) {
            (Some(item), _) => text::quoted(item, 40),
            (None, "value") => "The amount".to_owned(),
            (None, "currency" | "period" | "start" | "end") => format!("The {last}"),
            (None, _) => "This".to_owned(),
        };
        let problem = invalid.problem().replace("`start`", "the start").replace("JSON ", "");
        self.problem = Some(format!("{subject} {}{why}.", problem.replace('`', "")));
    }
}
