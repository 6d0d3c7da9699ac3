//! Finding the values of a call that a plan's bound is about.

use std::collections::BTreeMap;

use sayso_protocol::json;
use serde_json::Value;

use crate::read::is_hidden;

/// The names that lead to an argument. A list on the way stands for each of its items.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path(Vec<String>);

/// A value as bounds compare it. A query spells the number 7 as text, so the two are alike.
#[derive(Clone, PartialEq)]
pub(crate) enum Scalar {
    /// Left out, null or an empty list. The API may then fill in any default.
    Absent,
    Flag(bool),
    Text(String),
}

impl Scalar {
    pub(crate) fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Absent,
            Value::Bool(flag) => Self::Flag(*flag),
            Value::String(text) => Self::Text(text.clone()),
            Value::Number(number) => Self::Text(json::decimal(number)?.normalize().to_string()),
            Value::Array(_) | Value::Object(_) => return None,
        })
    }
}

impl Path {
    /// Reads `to`, `edits[*].path` or `body['metadata[order]']`.
    pub(crate) fn parse(mut written: &str) -> Option<Self> {
        let mut names = Vec::new();
        while !written.is_empty() {
            let (name, rest) = if let Some(inside) = written.strip_prefix("['") {
                inside.split_once("']")?
            } else {
                let bare = if names.is_empty() { written } else { written.strip_prefix('.')? };
                let split = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
                Some(split).filter(|(name, _)| is_bare(name))?
            };
            names.push(name.to_owned());
            written = rest.trim_start_matches("[*]");
        }
        let is_showable = |it: &String| !it.is_empty() && !it.contains(is_hidden);
        (!names.is_empty() && names.iter().all(is_showable)).then_some(Self(names))
    }

    /// Whether it names a part of an HTTP request.
    pub(crate) fn is_of_request(&self) -> bool {
        self.0.first().is_some_and(|it| ["path", "query", "body", "header"].contains(&it.as_str()))
    }

    pub(crate) fn is_inside(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    /// In one spelling, which `parse` reads.
    pub(crate) fn written(&self) -> String {
        let part = |(at, name): (usize, &String)| match (is_bare(name), at) {
            (true, 0) => name.clone(),
            (true, _) => format!(".{name}"),
            (false, _) => format!("['{name}']"),
        };
        self.0.iter().enumerate().map(part).collect()
    }

    /// `None` if one is an object, or the API could take another field for this one.
    pub(crate) fn values(&self, arguments: &Value, is_http: bool) -> Option<Vec<Scalar>> {
        let own = collect(arguments, &self.0)?;
        // Many frameworks merge these.
        let [source, inside @ ..] = self.0.as_slice() else { return None };
        for other in ["query", "body"].into_iter().filter(|it| is_http && it != source) {
            let part = arguments.get(other).filter(|it| it.is_object() && !inside.is_empty());
            let rival = collect(part.unwrap_or(&Value::Null), inside)?;
            if rival != own && rival.iter().any(|it| *it != Scalar::Absent) {
                return None;
            }
        }
        Some(own)
    }
}

fn is_bare(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
}

fn collect(value: &Value, names: &[String]) -> Option<Vec<Scalar>> {
    match (value, names) {
        (Value::Null, _) => Some(vec![Scalar::Absent]),
        (Value::Array(items), _) if items.is_empty() => Some(vec![Scalar::Absent]),
        (Value::Array(items), _) => {
            Some(items.iter().map(|it| collect(it, names)).collect::<Option<Vec<_>>>()?.concat())
        }
        (_, []) => Some(vec![Scalar::of(value)?]),
        (Value::Object(members), [name, rest @ ..]) => {
            let wanted = folded(name);
            let is_lookalike = |key: &String| {
                let key = folded(key);
                key.strip_prefix(&wanted).is_some_and(|it| it.is_empty() || it.starts_with('['))
            };
            if members.keys().any(|key| key != name && is_lookalike(key)) {
                return None;
            }
            collect(members.get(name).unwrap_or(&Value::Null), rest)
        }
        _ => None,
    }
}

/// Go ignores case, and PHP turns dots and spaces into underscores.
fn folded(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase().replace(['.', ' '], "_")
}

/// Visits each value that has no other inside it.
pub(crate) fn visit<'a>(value: &'a Value, each: &mut impl FnMut(&Path, &'a Value)) {
    fn walk<'a>(value: &'a Value, path: &mut Path, each: &mut impl FnMut(&Path, &'a Value)) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().for_each(|it| walk(it, path, each))
            }
            Value::Object(members) if !members.is_empty() || path.0.is_empty() => {
                for (name, member) in members {
                    path.0.push(name.chars().take(MAX_NAME_CHARS).collect());
                    walk(member, path, each);
                    path.0.pop();
                }
            }
            _ => each(path, value),
        }
    }
    walk(value, &mut Path(Vec::new()), each);
}

/// Longer than any that a plan can name. A name is repeated for each value inside it.
const MAX_NAME_CHARS: usize = super::MAX_SELECTOR_CHARS + 1;

/// The innermost values of a call, under the names by which a plan would bound them.
pub fn arguments_by_name(arguments: &Value) -> BTreeMap<String, Vec<&Value>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    visit(arguments, &mut |path, value| all.entry(path.written()).or_default().push(value));
    all
}

/// A selector in the one spelling that [`arguments_by_name`] has, unless no plan could name it.
pub fn argument_name(selector: &str) -> Option<String> {
    Path::parse(selector).map(|it| it.written())
}
