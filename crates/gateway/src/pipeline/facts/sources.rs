//! Everything that a selector can name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sayso_guard::{Caller, Refusal};
use sayso_protocol::{json, text};
use serde_json::{Map, Value, json};

use crate::rules::headers::bad_request;
use crate::rules::route::Inspection;
use crate::rules::template::{ARGS, CALLER, INPUT, LINE, Piece, Selector, Template};

const MAX_LINES: usize = 100;

pub struct Inspected {
    pub path: Value,
    pub query: Value,
    pub body: Value,
    pub header: Value,
    /// What an MCP client gave when the server asked for more.
    pub input: Option<Value>,
    /// An opaque body as a person reads it, and the name of that field.
    pub text: Option<(&'static str, String)>,
}

impl Inspected {
    /// The arguments of an MCP call, which take the place of a body.
    pub fn arguments(body: Value, input: Option<Value>) -> Result<Self, Refusal> {
        refuse_nested_lookalikes(&body)?;
        let none = || Value::Object(Map::new());
        Ok(Self { path: none(), query: none(), body, header: none(), input, text: None })
    }

    pub fn source(&self, name: &str) -> Option<&Value> {
        let name = if name == ARGS { "body" } else { name };
        self.sources().find_map(|(own, value)| (own == name).then_some(value))
    }

    pub fn sources(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        let Self { path, query, body, header, input, .. } = self;
        let request = [("path", path), ("query", query), ("body", body), ("header", header)];
        request.into_iter().chain(input.as_ref().map(|input| (INPUT, input)))
    }

    pub fn select(&self, selector: &Selector) -> Vec<&Value> {
        self.source(&selector.source).map(|source| selector.select(source)).unwrap_or_default()
    }
}

/// Says which value is absent or unusable.
pub struct Missing(pub String);

/// One line of a cart by its index, or the request as a whole.
pub type LineIndex = Option<usize>;

pub struct Sources<'a> {
    pub route: &'a Inspection,
    pub request: &'a Inspected,
    caller: Value,
    lines: Vec<&'a Value>,
    pub looked_up: HashMap<(&'a str, LineIndex), Arc<Value>>,
}

impl<'a> Sources<'a> {
    pub fn new(
        route: &'a Inspection,
        request: &'a Inspected,
        caller: &Caller,
    ) -> Result<Self, Missing> {
        let lines = route.lines.as_ref().map(|lines| request.select(lines)).unwrap_or_default();
        if let Some(selector) = &route.lines
            && !(1..=MAX_LINES).contains(&lines.len())
        {
            return Err(Missing(format!(
                "`{}` must have 1 to {MAX_LINES} lines",
                selector.written
            )));
        }
        // Taken for one line, a whole list would be charged as one.
        if let Some(selector) = &route.lines
            && lines.iter().any(|line| line.is_array())
        {
            return Err(Missing(format!("`{}` must select lines, not lists", selector.written)));
        }
        let caller = json!({"sub": caller.subject(), "client_id": caller.client_id()});
        Ok(Self { route, request, caller, lines, looked_up: HashMap::new() })
    }

    /// Every line of a cart, or without one the request.
    pub fn all_lines(&self) -> Vec<LineIndex> {
        if self.lines.is_empty() { vec![None] } else { (0..self.lines.len()).map(Some).collect() }
    }

    /// The lines for which these selectors can differ.
    pub fn lines_of<'s>(
        &self,
        mut selectors: impl Iterator<Item = &'s Selector>,
    ) -> Vec<LineIndex> {
        if selectors.any(|it| self.varies(&it.source)) { self.all_lines() } else { vec![None] }
    }

    fn varies(&self, source: &str) -> bool {
        let lookup = self.route.lookups.get(source);
        source == LINE || lookup.is_some_and(|it| it.selectors().iter().any(|it| it.source == LINE))
    }

    /// The selected values, with the items of a list in its place.
    pub fn found<'s>(&'s self, selector: &'s Selector, line: LineIndex) -> Vec<&'s Value> {
        let source = match selector.source.as_str() {
            CALLER => Some(&self.caller),
            LINE => line.and_then(|index| self.lines.get(index).copied()),
            name => self.request.source(name).or_else(|| {
                let line = line.filter(|_| self.varies(name));
                self.looked_up.get(&(name, line)).map(Arc::as_ref)
            }),
        };
        let found = source.map(|source| selector.select(source)).unwrap_or_default();
        let items = |it| Value::as_array(it).map_or(std::slice::from_ref(it), Vec::as_slice);
        found.into_iter().flat_map(items).collect()
    }

    /// The selected values as text: at least one, and nothing but strings, numbers and booleans.
    pub fn texts(&self, selector: &Selector, line: LineIndex) -> Result<Vec<String>, Missing> {
        let texts: Option<Vec<String>> =
            self.found(selector, line).into_iter().map(scalar).collect();
        texts.filter(|texts| !texts.is_empty()).ok_or_else(|| {
            Missing(format!(
                "`{}` is missing, or is not a string, number or boolean",
                selector.written
            ))
        })
    }

    /// Exactly one value. A list of one is not the same thing to the upstream.
    pub fn text(&self, selector: &Selector, line: LineIndex) -> Result<String, Missing> {
        let own = match selector.source.as_str() {
            LINE => line.and_then(|index| self.lines.get(index)).map(|it| selector.select(it)),
            _ => Some(self.request.select(selector)),
        };
        let is_list = own.is_some_and(|found| found.iter().any(|value| value.is_array()));
        match <[String; 1]>::try_from(self.texts(selector, line)?) {
            Ok([only]) if !is_list => Ok(only),
            _ => Err(Missing(format!("`{}` must be one value, not a list", selector.written))),
        }
    }

    pub fn render(&self, template: &Template, line: LineIndex) -> Result<String, Missing> {
        template.render(|selector| self.text(selector, line))
    }

    /// A template's values over all lines. One that is a lone selector can have several in each.
    pub fn values(&self, template: &Template) -> Result<Vec<String>, Missing> {
        let mut values = Vec::new();
        for line in self.lines_of(template.selectors()) {
            match template.0.as_slice() {
                [Piece::Value(selector)] => values.extend(self.texts(selector, line)?),
                _ => values.push(self.render(template, line)?),
            }
        }
        Ok(values)
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Names that some parser takes for one: Go's ignores case, PHP's turns dots and spaces into
/// underscores, and many read `name[…]` as part of `name`.
pub fn refuse_lookalikes<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
    let fold = |name: &str| name.trim().to_uppercase().to_lowercase().replace(['.', ' '], "_");
    let folded: Vec<(String, &String)> = names.map(|name| (fold(name), name)).collect();
    let mut seen = HashSet::new();
    let repeated =
        folded.iter().find(|(folded, name)| !seen.insert(folded.as_str()) || name.contains('\0'));
    let extends_another = |folded: &str| {
        folded
            .match_indices('[')
            .take(json::MAX_DEPTH)
            .any(|(at, _)| folded.get(..at).is_some_and(|base| seen.contains(base)))
    };
    match repeated.or_else(|| folded.iter().find(|(folded, _)| extends_another(folded))) {
        Some((_, name)) => Err(bad_request(format!(
            "`{}` could be read as another field of the request; send each field once",
            text::plain(name, 60)
        ))),
        None => Ok(()),
    }
}

pub fn refuse_nested_lookalikes(value: &Value) -> Result<(), Refusal> {
    match value {
        Value::Array(items) => items.iter().try_for_each(refuse_nested_lookalikes),
        Value::Object(members) => {
            refuse_lookalikes(members.keys())?;
            members.values().try_for_each(refuse_nested_lookalikes)
        }
        _ => Ok(()),
    }
}
