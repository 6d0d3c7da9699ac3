//! One field of the form: its words, what was typed, and what is wrong with that.

use sayso_bounds::Invalid;
use sayso_protocol::text;
use serde_json::Value;

use super::shape::{self, Shape, Typed};

pub struct Field {
    pub name: String,
    pub label: String,
    pub hint: String,
    pub shape: Shape,
    pub is_required: bool,
    pub typed: Typed,
    pub problem: Option<String>,
}

impl Field {
    pub fn new(name: &str, schema: &Value) -> Self {
        let words = |keyword| schema.get(keyword).and_then(Value::as_str).unwrap_or_default();
        Self {
            name: name.to_owned(),
            label: words("title").to_owned(),
            hint: words("description").to_owned(),
            shape: Shape::of(schema),
            is_required: false,
            typed: Typed::new(),
            problem: None,
        }
    }

    /// The name of the input for one part.
    pub fn input(&self, part: &str) -> String {
        format!("boundary.{}.{part}", self.name)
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
