//! Everything that a selector can name.

use std::collections::{HashMap, HashSet};
use std::ptr;
use std::sync::Arc;

use sayso_guard::{Caller, Refusal};
use sayso_protocol::{json, text};
use serde_json::{Map, Value, json};

use crate::members::one_or_many;
use crate::rules::condition::scalar;
use crate::rules::headers::bad_request;
use crate::rules::route::Branch;
use crate::rules::template::{ARGS, CALLER, INPUT, LINE, Piece, Selector, Template};

const MAX_LINES: usize = 100;

#[derive(Default)]
pub struct Inspected {
    /// What a plan calls it, unless that is its rule's `match`.
    pub name: Option<String>,
    pub path: Value,
    pub query: Value,
    pub body: Value,
    pub header: Value,
    /// What an MCP client gave when the server asked for more.
    pub input: Option<Value>,
    /// Whether the body is a form, in which a name can be repeated.
    pub is_form: bool,
    /// Those in `header` that are neither standard nor listed.
    pub unknown_headers: Vec<String>,
    /// More that a person must read, such as an opaque body, and the name of that field.
    pub text: Option<(&'static str, String)>,
}

impl Inspected {
    /// The arguments of an MCP call or a GraphQL field, which take the place of a body.
    pub fn arguments(body: Value, input: Option<Value>) -> Result<Self, Refusal> {
        refuse_nested_lookalikes(&body)?;
        let none = || Value::Object(Map::new());
        Ok(Self { path: none(), query: none(), body, header: none(), input, ..Self::default() })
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
        match self.source(&selector.source) {
            Some(source) if self.has_pairs(selector) => selector.select_pairs(source),
            source => source.map(|it| selector.select(it)).unwrap_or_default(),
        }
    }

    /// Also what a form spells as inside it, as `card[number]` is inside `body.card`.
    pub fn select_with_contents(&self, selector: &Selector) -> Vec<&Value> {
        let is_inside = |name: &str| {
            let parts = Vec::from_iter(
                name.splitn(json::MAX_DEPTH, '[').map(|it| it.trim_end_matches(']')),
            );
            let nested = parts.iter().rfold(Value::Null, |inner, part| json!({*part: inner}));
            parts.len() > 1 && !selector.select(&nested).is_empty()
        };
        let pairs = self.source(&selector.source).filter(|_| self.has_pairs(selector));
        let inside = pairs
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .filter(|(name, _)| is_inside(name));
        inside.map(|(_, value)| value).chain(self.select(selector)).collect()
    }

    fn has_pairs(&self, selector: &Selector) -> bool {
        selector.source == "query" || (self.is_form && selector.source == "body")
    }

    /// Of a repeated name, some APIs take the first value, some the last and some all.
    pub fn refuse_repeats_read_as_one(&self, selector: &Selector) -> Result<(), Refusal> {
        let pairs = self.source(&selector.source).filter(|_| self.has_pairs(selector));
        let lists = pairs.and_then(Value::as_object).into_iter().flatten();
        let mut lists =
            lists.filter(|(name, it)| it.is_array() && !name.ends_with("[]")).peekable();
        if lists.peek().is_none() {
            return Ok(());
        }
        let found: HashSet<*const Value> =
            self.select(selector).into_iter().map(ptr::from_ref).collect();
        for (name, list) in lists {
            let items = list.as_array().map_or(&[][..], Vec::as_slice);
            let is_found = |it: &Value| found.contains(&ptr::from_ref(it));
            if is_found(list) || (items.iter().any(is_found) && !items.iter().all(is_found)) {
                let what = if selector.source == "query" { "query" } else { "form" };
                let name = text::plain(name, 60);
                return Err(bad_request(format!("the {what} repeats `{name}`; send one value")));
            }
        }
        Ok(())
    }

    /// Each name in it that could be taken for `name`, as `Force` and `force[]` for `force`.
    pub fn spellings_of<'a>(&'a self, name: &str) -> Vec<&'a str> {
        let (wanted, mut unvisited, mut found) =
            (fold(name), vec![&self.query, &self.body], Vec::new());
        while let Some(value) = unvisited.pop() {
            unvisited.extend(value.as_array().into_iter().flatten());
            for (key, member) in value.as_object().into_iter().flatten() {
                found.extend(key.split(['[', ']']).filter(|part| fold(part) == wanted));
                unvisited.push(member);
            }
        }
        found
    }
}

/// Says which value is absent or unusable.
pub enum Missing {
    InRequest(String),
    /// In what a lookup got, which the agent cannot correct.
    InAnswer(String),
}

impl Missing {
    pub fn problem(self) -> String {
        let (Self::InRequest(problem) | Self::InAnswer(problem)) = self;
        problem
    }
}

/// One line of a cart by its index, or the request as a whole.
pub type LineIndex = Option<usize>;

pub struct Sources<'a> {
    pub route: &'a Branch,
    pub request: &'a Inspected,
    caller: Value,
    lines: Vec<&'a Value>,
    pub looked_up: HashMap<(&'a str, LineIndex), Arc<Value>>,
}

impl<'a> Sources<'a> {
    pub fn new(
        route: &'a Branch,
        request: &'a Inspected,
        caller: &Caller,
    ) -> Result<Self, Missing> {
        let lines = route.lines.as_ref().map(|lines| request.select(lines)).unwrap_or_default();
        if let Some(selector) = &route.lines
            && !(1..=MAX_LINES).contains(&lines.len())
        {
            return Err(Missing::InRequest(format!(
                "`{}` must have 1 to {MAX_LINES} lines",
                selector.written
            )));
        }
        // Taken for one line, a whole list would be charged as one.
        if let Some(selector) = &route.lines
            && lines.iter().any(|line| line.is_array())
        {
            return Err(Missing::InRequest(format!(
                "`{}` must select lines, not lists",
                selector.written
            )));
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

    /// What a selector's path starts from.
    pub fn root(&self, selector: &Selector, line: LineIndex) -> Option<&Value> {
        match selector.source.as_str() {
            CALLER => Some(&self.caller),
            LINE => line.and_then(|index| self.lines.get(index).copied()),
            name => self.request.source(name).or_else(|| {
                let line = line.filter(|_| self.varies(name));
                let found =
                    self.looked_up.get(&(self.route.lookups.get_key_value(name)?.0.as_str(), line));
                found.map(Arc::as_ref)
            }),
        }
    }

    pub fn is_looked_up<'s>(&self, mut selectors: impl Iterator<Item = &'s Selector>) -> bool {
        selectors.any(|it| self.route.lookups.contains_key(&it.source))
    }

    /// A problem with what these selectors found.
    pub fn missing<'s>(
        &self,
        selectors: impl Iterator<Item = &'s Selector>,
        problem: String,
    ) -> Missing {
        if self.is_looked_up(selectors) {
            Missing::InAnswer(problem)
        } else {
            Missing::InRequest(problem)
        }
    }

    /// The selected values, with the items of a list in its place.
    pub fn found<'s>(&'s self, selector: &'s Selector, line: LineIndex) -> Vec<&'s Value> {
        let found = match self.root(selector, line) {
            Some(root) if !self.request.has_pairs(selector) => selector.select(root),
            _ => self.request.select(selector),
        };
        found.into_iter().flat_map(one_or_many).collect()
    }

    /// The selected values as text: at least one, and nothing but strings, numbers and booleans.
    pub fn texts(&self, selector: &Selector, line: LineIndex) -> Result<Vec<String>, Missing> {
        let texts: Option<Vec<String>> =
            self.found(selector, line).into_iter().map(scalar).collect();
        texts.filter(|texts| !texts.is_empty()).ok_or_else(|| {
            self.missing(
                [selector].into_iter(),
                format!("`{}` is missing, or is not a string, number or boolean", selector.written),
            )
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
            _ => Err(self.missing(
                [selector].into_iter(),
                format!("`{}` must be one value, not a list", selector.written),
            )),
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

pub fn fold(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase().replace(['.', ' '], "_")
}

/// Names that some parser takes for one: Go's ignores case, PHP's turns dots and spaces into
/// underscores, and many read `name[…]` as part of `name`.
pub fn refuse_lookalikes<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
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
