//! The fields of a request that its reason leaves out. The person must see all that they approve.

use std::collections::HashSet;
use std::ptr;

use sayso_guard::{Refusal, quote};
use sayso_protocol::text;
use serde_json::Value;

use super::sources::{Sources, scalar};
use super::{Lookup, Selector};
use crate::request::{Inspected, bad_request};
use crate::route::Inspection;

/// More than fit in a challenge, so the guard refuses a request whose list stops here.
const MAX_FIELDS: usize = 500;

/// Stands for a value that the route hides.
pub const HIDDEN: &str = "(hidden)";

/// Places in the request, by address, so that equal values in two places stay apart.
type Places = HashSet<usize>;

fn place(value: &Value) -> usize {
    ptr::from_ref(value).addr()
}

fn places(request: &Inspected, selectors: &[Selector]) -> Places {
    selectors.iter().flat_map(|selector| request.select(selector)).map(place).collect()
}

/// On a route with `only`, every field of the query and body must be listed there.
pub fn refuse_unlisted(route: &Inspection, request: &Inspected) -> Result<(), Refusal> {
    let Some(only) = &route.only else { return Ok(()) };
    let mut allowed = places(request, only);
    allowed.extend([&request.path, &request.header].map(place));
    match leaves(request, &allowed, &Places::new()).first() {
        Some((name, _)) => {
            Err(bad_request(format!("this route does not take `{}`", text::plain(name, 60))))
        }
        None => Ok(()),
    }
}

/// Whether `selector` reaches into anything that the route hides, however each is spelled.
pub fn is_hidden(selector: &Selector, sources: &Sources<'_>) -> bool {
    let mut unvisited =
        Vec::from_iter(sources.route.hide.iter().flat_map(|it| sources.request.select(it)));
    let mut hidden = Places::new();
    while let Some(value) = unvisited.pop() {
        if hidden.insert(place(value)) {
            unvisited.extend(value.as_array().into_iter().flatten());
            unvisited.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        }
    }
    let mut found = sources.all_lines().into_iter().flat_map(|line| sources.found(selector, line));
    !hidden.is_empty() && found.any(|value| hidden.contains(&place(value)))
}

/// Every field, except one that the reason shows whole, or a path segment whose record it names.
pub fn remaining<'a>(
    Sources { route, request, .. }: &Sources<'_>,
    in_reason: impl Iterator<Item = &'a Selector>,
) -> Vec<(String, String)> {
    let is_whole =
        |value: &Value| scalar(value).is_some_and(|it| quote(&it) == text::quoted(&it, usize::MAX));
    // With a slash in it, a value may lead the request and its lookup to different records.
    let is_segment = |selector: &&Selector| {
        let has_slash = |value: &&Value| value.as_str().is_some_and(|it| it.contains(['/', '\\']));
        selector.source == "path" && !request.select(selector).iter().any(has_slash)
    };
    let with_lookup = |selector: &'a Selector| {
        let inputs = route.lookups.get(&selector.source).into_iter().flat_map(Lookup::selectors);
        inputs.filter(is_segment).chain([selector])
    };
    let shown = in_reason.flat_map(with_lookup).filter_map(|selector| {
        match request.select(selector).as_slice() {
            [only] if is_whole(only) => Some(place(only)),
            _ => None,
        }
    });
    leaves(request, &shown.collect(), &places(request, &route.hide))
}

fn leaves(request: &Inspected, skipped: &Places, hidden: &Places) -> Vec<(String, String)> {
    let mut walk = Walk { skipped, hidden, found: Vec::new() };
    for (source, value) in request.sources() {
        if value.as_object().is_none_or(|members| !members.is_empty()) {
            // A body's fields are the usual ones, so they go by their bare names.
            let name = if source == "body" && value.is_object() { "" } else { source };
            walk.visit(name, value);
        }
    }
    walk.found
}

struct Walk<'a> {
    skipped: &'a Places,
    hidden: &'a Places,
    found: Vec<(String, String)>,
}

impl Walk<'_> {
    fn visit(&mut self, name: &str, value: &Value) {
        if self.skipped.contains(&place(value)) || self.found.len() == MAX_FIELDS {
            return;
        }
        match value {
            _ if self.hidden.contains(&place(value)) => {
                self.found.push((name.to_owned(), HIDDEN.to_owned()))
            }
            Value::Object(members) if !members.is_empty() => {
                for (key, member) in members {
                    let is_bare = (1..=40).contains(&key.len())
                        && key
                            .bytes()
                            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
                    let key = if is_bare { key.clone() } else { text::quoted(key, 40) };
                    self.visit(
                        &if name.is_empty() { key } else { format!("{name}.{key}") },
                        member,
                    );
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(&format!("{name}[{index}]"), item);
                }
            }
            _ => self
                .found
                .push((name.to_owned(), scalar(value).unwrap_or_else(|| value.to_string()))),
        }
    }
}
