//! Drafting configuration for an owner to review. An API's own words stay text, and become neither
//! settings nor selectors.

pub mod draft;
pub mod graphql;
pub mod openapi;
mod prose;

use std::collections::HashSet;

use sayso_net::Outbound;
use sayso_protocol::text::{plain, with_escapes};
use serde_json::Value;

use crate::members::{members, text};
use crate::rules::api::Api;
use crate::rules::named::{Kind, UNRULED_SCOPE};
use crate::upstream::identity::Visitor;
use crate::upstream::mcp::queries;

const MAX_LINE_CHARS: usize = 200;

pub fn line(words: &str) -> String {
    plain(words, MAX_LINE_CHARS)
}

pub fn comment(words: &str) -> String {
    format!("# {}\n", escaped(&plain(words, 3 * MAX_LINE_CHARS)))
}

/// The same text, on one line, with an escape for each character that a reviewer could miss.
pub fn string(words: &str) -> String {
    format!("\"{}\"", escaped(&words.replace('\\', r"\\").replace('"', "\\\"")))
}

fn escaped(words: &str) -> String {
    let written = |(character, is_hidden): (char, bool)| match u32::from(character) {
        _ if !is_hidden => character.to_string(),
        code @ ..=0xffff => format!("\\u{code:04X}"),
        code => format!("\\U{code:08X}"),
    };
    with_escapes(words).map(written).collect()
}

/// The selector of `name` inside `parent`. `None` if it would need escapes, or hide what it is.
pub fn selector(parent: &str, name: &str) -> Option<String> {
    if name.contains(['{', '}', '\'', '\\']) || line(name) != name {
        return None;
    }
    let is_bare = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    Some(if is_bare { format!("{parent}.{name}") } else { format!("{parent}['{name}']") })
}

/// An `[[api.tool]]` for each of the server's tools that has no rule. Every one asks, whatever the
/// server says of it. A comment names each rule that matches no tool, as a mistyped one would.
pub async fn starter_rules(
    api: &Api,
    outbound: &Outbound,
    visitor: &Visitor,
) -> Result<Vec<String>, String> {
    let has_rule =
        |name| api.mcp.as_ref().is_some_and(|it| it.rules.find(Kind::Tool, name).is_some());
    let (tools, mut seen) = (queries::list_tools(api, outbound, visitor).await?, HashSet::new());
    let named = tools.iter().filter_map(|tool| Some((text(tool, "name")?, tool)));
    let rules = api.mcp.iter().flat_map(|it| it.rules.of(Kind::Tool));
    let idle = rules.filter(|rule| !named.clone().any(|(name, _)| rule.pattern.matches(name)));
    let idle = idle.map(|it| comment(&format!("The rule `{}` matches no tool.", it.pattern)));
    let new = named.clone().filter(|(name, _)| !has_rule(name) && seen.insert(*name));
    Ok(idle.chain(new.map(|(name, tool)| rule(api, name, tool))).collect())
}

fn rule(api: &Api, name: &str, tool: &Value) -> String {
    let (name, table) = name
        .strip_prefix(&api.prefix())
        .filter(|_| api.member.is_some())
        .map_or((name, "api"), |own| (own, "api.server"));
    if name.is_empty() || name.contains(['*', '{', '}']) {
        return comment(&format!("No rule can name the tool `{name}`. Each call to it will ask."));
    }
    let properties = tool.get("inputSchema").into_iter().flat_map(|it| members(it, "properties"));
    let arguments = Vec::from_iter(properties.filter_map(|(key, _)| selector("args", key)));
    let reads_only = tool.pointer("/annotations/readOnlyHint").is_some_and(|it| *it == true);
    let notes = [
        text(tool, "description").map(line),
        (!arguments.is_empty()).then(|| format!("Arguments: {}", arguments.join(", "))),
        reads_only.then(|| {
            "The server says that it only reads. If so, replace `ask` with `safe = true`."
                .to_owned()
        }),
    ];
    let notes: String = notes.iter().flatten().map(|note| comment(note)).collect();
    let reason = string(&format!("Use the tool {}", plain(name, 100)));
    format!(
        "{notes}[[{table}.tool]]\nmatch = {}\nask = {{ scope = \"{UNRULED_SCOPE}\", reason = {reason} }}\n",
        string(name)
    )
}
