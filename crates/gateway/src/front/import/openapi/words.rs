//! Drafting what people read: names, reasons and scopes.

use sayso_protocol::secret;

use super::document::Operation;
use super::inputs::Inputs;
use super::path::Path;
use crate::front::import::line;
use crate::front::import::prose::{self, capital, spaced};
use crate::members::{list, text};
use crate::rules::config::MAX_NAME_CHARS;

const MAX_GROUP_CHARS: usize = 40;
/// The page lists the other fields below the reason.
const MAX_FIELDS_IN_REASON: usize = 3;

pub fn name(title: &str) -> String {
    let name: String = line(title).chars().take(MAX_NAME_CHARS).collect();
    if name.is_empty() { "API".to_owned() } else { name }
}

pub fn summary(operation: &Operation<'_>) -> Option<String> {
    let first_paragraph = |key| text(operation.own, key).map(prose::first_paragraph);
    let from_id = text(operation.own, "operationId").map(|id| capital(&spaced(id)));
    let drafts = [first_paragraph("summary"), first_paragraph("description"), from_id];
    drafts.into_iter().flatten().find(|it| !it.is_empty())
}

/// Whether a read is drafted as asking.
pub fn reads_secret(operation: &Operation<'_>) -> bool {
    // A parameter such as `{projectKey}` only says which record.
    let fixed = operation.path.split('{').map(|it| it.split_once('}').map_or(it, |(_, rest)| rest));
    let summary = text(operation.own, "summary").or(text(operation.own, "operationId"));
    let mut whole = operation.path.split(['{', '}']).filter(|it| ["secret", "token"].contains(it));
    whole.next().is_some() || fixed.chain(summary).any(prose::names_secret)
}

pub fn reason(operation: &Operation<'_>, path: &Path, inputs: &Inputs<'_>) -> String {
    let action = summary(operation).unwrap_or_else(|| format!("Send {}", operation.label()));
    let segments = path
        .labels
        .iter()
        .zip(&path.names)
        .map(|(label, name)| (label.as_str(), format!("path.{name}")));
    let fields = inputs.certain.iter().take(MAX_FIELDS_IN_REASON).cloned();
    prose::reason(&action, segments.chain(fields))
}

/// The scope's name, and its title and description. Writes are grouped by their tag, or else by
/// their path.
pub fn scope(operation: &Operation<'_>, is_grouped: bool) -> [String; 3] {
    let tags = list(operation.own, "tags").iter().filter_map(|tag| tag.as_str());
    let is_prefix = |it: &str| it == "api" || it.trim_start_matches('v').parse::<f32>().is_ok();
    let segments =
        operation.path.split('/').filter(|it| !it.contains(['{', '%']) && !is_prefix(it));
    let group = tags.chain(segments).find_map(group).filter(|_| is_grouped);
    let (prefix, things) = group.unwrap_or_else(|| ("api".to_owned(), "records".to_owned()));
    let (suffix, verb, description) = match operation.method.as_str() {
        "GET" | "HEAD" => {
            ("read", "read secrets", "See what is shown, which may be a key or a token.")
        }
        "DELETE" => ("delete", "delete", "Delete what is shown, in your name."),
        _ => ("write", "add or change", "Make the change that is shown, in your name."),
    };
    [format!("{prefix}.{suffix}"), format!("{}: {verb}", capital(&things)), description.to_owned()]
}

/// The start of a scope's name, and the words for what it covers.
fn group(label: &str) -> Option<(String, String)> {
    let (words, label) = (spaced(label), line(label));
    let group = if words.is_ascii() && !words.is_empty() {
        (words.replace(' ', "-"), words)
    } else if label.is_ascii() {
        return None;
    } else {
        // A scope's name must be ASCII. People see only its title.
        (format!("group-{:.8}", secret::hash(&label)), label)
    };
    (group.1.chars().count() <= MAX_GROUP_CHARS).then_some(group)
}
