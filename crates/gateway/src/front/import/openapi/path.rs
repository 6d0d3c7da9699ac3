//! From an OpenAPI path template to the path of a route's `match`.

use percent_encoding::percent_decode_str;
use sayso_protocol::text::plain;

use super::document::Document;
use super::document::Operation;
use crate::front::import::line;
use crate::members::{is_set, list, text};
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
    /// `may_go_on` unless other paths continue this one, which a `{*name}` would take too.
    pub fn of(
        document: Document<'_>,
        operation: &Operation<'_>,
        may_go_on: bool,
    ) -> Result<Self, String> {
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
            let mut parts = segment.split('{');
            text += &literal(parts.next().unwrap_or_default())?;
            for part in parts {
                let (label, rest) = part
                    .split_once('}')
                    .ok_or_else(|| format!("`{}` cannot be matched", line(segment)))?;
                let name = fresh_name(label.trim_start_matches('+'), &names);
                text += &format!("{{{name}}}{}", literal(rest)?);
                labels.push(label.to_owned());
                names.push(name);
            }
        }
        if let Some((label, name)) = labels.last().zip(names.last())
            && let Some(start) = text.strip_suffix(&format!("/{{{name}}}"))
            && may_go_on
            && holds_slashes(document, operation, label)
        {
            text = format!("{start}/{{*{name}}}");
        }
        let shape = Pattern::try_from(format!("{} {text}", operation.method))?.shape();
        Ok(Self { text, names, labels, shape })
    }
}

/// OpenAPI has no way to say that a parameter is a file's path, or a branch such as `fix/typo`.
fn holds_slashes(document: Document<'_>, operation: &Operation<'_>, label: &str) -> bool {
    let parameters =
        [operation.own, operation.item].into_iter().flat_map(|it| list(it, "parameters"));
    let mut own = parameters
        .filter_map(|it| document.resolve(it).ok())
        .filter(|it| text(it, "name") == Some(label));
    let name = label.to_lowercase();
    label.starts_with('+')
        || name.ends_with("path")
        || ["archive", "basehead", "branch", "ref", "tag"].contains(&name.as_str())
        || own.any(|it| is_set(it, "x-multi-segment") || is_set(it, "allowReserved"))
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

/// Whether the route with this path and outline would match the requests of another operation.
pub fn takes(path: &Path, route: &[Option<String>], other: &[Option<String>]) -> bool {
    // OpenAPI gives a path with no parameter precedence, and leaves other overlaps open.
    let varies = route.contains(&None);
    (route.len() == other.len() || (route.len() < other.len() && path.text.contains("{*")))
        && route
            .iter()
            .zip(other)
            .all(|(own, it)| own.is_none() || own == it || varies && it.is_none())
}
