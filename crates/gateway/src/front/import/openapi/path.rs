//! From an OpenAPI path template to the path of a route's `match`.

use percent_encoding::percent_decode_str;
use sayso_protocol::text::plain;

use super::document::Operation;
use crate::front::import::line;
use crate::rules::pattern::Pattern;

const MAX_PATH_BYTES: usize = 1024;

pub struct Path {
    pub text: String,
    /// Of the named segments.
    pub names: Vec<String>,
    /// The same, as the document spells them.
    pub labels: Vec<String>,
    /// With the method. Equal for two routes that match the same requests.
    pub shape: String,
}

impl Path {
    pub fn of(operation: &Operation<'_>) -> Result<Self, String> {
        let written = operation.path.strip_prefix('/').ok_or("its path does not start with /")?;
        if written.len() > MAX_PATH_BYTES {
            return Err(format!("its path is longer than {MAX_PATH_BYTES} bytes"));
        }
        if written.starts_with(".well-known/") {
            return Err("the gateway keeps /.well-known/ for itself".to_owned());
        }
        let (mut text, mut names, mut labels) = (String::new(), Vec::new(), Vec::new());
        for segment in written.split('/') {
            text.push('/');
            match parameter(segment) {
                Some(label) => {
                    labels.push(label.to_owned());
                    let name = fresh_name(label, &names);
                    text += &format!("{{{name}}}");
                    names.push(name);
                }
                None => text += &literal(segment)?,
            }
        }
        let shape = Pattern::try_from(format!("{} {text}", operation.method))?.shape();
        Ok(Self { text, names, labels, shape })
    }
}

fn parameter(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.contains(['{', '}']))
}

/// One that a pattern and a selector both take.
fn fresh_name(written: &str, taken: &[String]) -> String {
    let mut name = written.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if !name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') {
        name.insert(0, '_');
    }
    while taken.contains(&name) {
        name.push('_');
    }
    name
}

/// Routes are matched against the decoded path.
fn literal(segment: &str) -> Result<String, String> {
    if segment.contains(['{', '}']) {
        return Err(format!("a route cannot match part of a segment, as in `{}`", line(segment)));
    }
    let decoded = percent_decode_str(segment).decode_utf8().ok();
    let decoded =
        decoded.filter(|it| !it.contains(['/', '\\', '{', '}']) && plain(it, usize::MAX) == *it);
    decoded.map(String::from).ok_or_else(|| format!("`{}` cannot be matched", line(segment)))
}

/// The decoded segments of any template, with `None` for one that varies.
pub fn outline(template: &str) -> Vec<Option<String>> {
    let path = template.split(['?', '#']).next().unwrap_or_default();
    let fixed =
        |it: &str| (!it.contains('{')).then(|| percent_decode_str(it).decode_utf8_lossy().into());
    path.trim_start_matches('/').split('/').map(fixed).collect()
}

/// Whether a route would match the requests of another operation.
pub fn takes(route: &[Option<String>], other: &[Option<String>]) -> bool {
    // OpenAPI gives a path with no parameter precedence, and leaves other overlaps open.
    let varies = route.contains(&None);
    route.len() == other.len()
        && route
            .iter()
            .zip(other)
            .all(|(own, it)| own.is_none() || own == it || varies && it.is_none())
}
