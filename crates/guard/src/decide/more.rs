//! The bounds that a person is offered for more calls like one: its telling values fixed, and its content open.

use std::collections::BTreeMap;

use sayso_bounds::{arguments_by_name, is_under};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The last word of an argument that says what is written, and not where or to whom.
const CONTENT: [&str; 14] = [
    "body",
    "comment",
    "content",
    "contents",
    "description",
    "edits",
    "html",
    "markdown",
    "message",
    "observations",
    "subject",
    "summary",
    "text",
    "title",
];
const PATHS: [&str; 7] = ["destination", "file", "filename", "files", "path", "paths", "source"];
/// A path that names one of these is the place of the job already.
const PLACES: [&str; 4] = ["project", "repo", "repository", "root"];

/// How an argument stays fixed.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Telling {
    Exact,
    /// Anything in the folder that the value is in.
    Folder,
}

/// For a rule that names its telling arguments. `None` if one cannot be fixed.
pub fn by_rule(
    call: &str,
    arguments: &Value,
    telling: &BTreeMap<String, Telling>,
) -> Option<Value> {
    let given = arguments_by_name(arguments);
    let bound = |(name, how): (&String, &Telling)| {
        let is_inside =
            |it: &String| it.strip_prefix(name).is_some_and(|it| it.starts_with(['.', '[']));
        let values = given.get(name).map_or(&[&Value::Null][..], Vec::as_slice);
        Some((name.clone(), fixed(values, *how)?)).filter(|_| !given.keys().any(is_inside))
    };
    Some(json!({"call": call, "where": telling.iter().map(bound).collect::<Option<Map<_, _>>>()?}))
}

/// Every argument is fixed unless it is content, and no other can be added. `content` has those
/// that the rule shows as such. `None` if one cannot be fixed.
pub fn by_default(call: &str, arguments: &Value, content: &[String]) -> Option<Value> {
    let (mut bounds, mut open) = (Map::new(), Vec::new());
    for (name, values) in arguments_by_name(arguments) {
        let words = words(&name);
        let is_last = |list: &[&str]| words.last().is_some_and(|it| list.contains(&it.as_str()));
        // A hidden value is `{}`, and is as much the agent's secret next time.
        if content.contains(&name) || is_last(&CONTENT) || values.iter().all(|it| it.is_object()) {
            open.push(name);
            continue;
        }
        let is_file = is_last(&PATHS) && !words.iter().any(|it| PLACES.contains(&it.as_str()));
        bounds
            .insert(name, fixed(&values, if is_file { Telling::Folder } else { Telling::Exact })?);
    }
    Some(json!({"call": call, "where": bounds, "open": open}))
}

/// Those of its last name, in lower case: `edits.newText` has `new` and `text`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.rsplit('.').next().unwrap_or(name).chars() {
        spaced
            .extend(letter.is_uppercase().then_some(' ').into_iter().chain(letter.to_lowercase()));
    }
    spaced
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect()
}

fn fixed(values: &[&Value], how: Telling) -> Option<Value> {
    if let Some(folder) = folder(values).filter(|_| how == Telling::Folder) {
        return Some(json!({"prefix": folder}));
    }
    let mut listed = Vec::new();
    for value in values {
        let value = if value.is_array() {
            &Value::Null
        } else {
            Some(*value).filter(|it| !it.is_object())?
        };
        if !listed.contains(&value) {
            listed.push(value);
        }
        if listed.len() > 100 {
            return None;
        }
    }
    Some(json!({"one_of": listed}))
}

/// The innermost that holds them all, unless that is the root.
fn folder<'a>(values: &[&'a Value]) -> Option<&'a str> {
    let first = values.first()?.as_str().filter(|it| it.len() <= 512)?.trim_end_matches('/');
    let parents = first.rmatch_indices('/').filter_map(|(at, _)| first.get(..at));
    let holds =
        |folder: &&str| values.iter().all(|it| it.as_str().is_some_and(|it| is_under(it, folder)));
    parents.filter(|it| !it.is_empty() && !it.contains(['?', '#'])).find(holds)
}
