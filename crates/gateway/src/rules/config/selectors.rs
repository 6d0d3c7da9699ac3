//! Checking what a rule's selectors and lookups name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use super::route::Dialect;
use super::{ConfigError, at};
use crate::rules::route::{Argument, Lookup};
use crate::rules::template::RESPONSE;
use crate::rules::template::{
    AMOUNT, ARGS, CALLER, HTTP_SOURCES, INPUT, LINE, Piece, Selector, Template,
};

#[derive(Clone)]
pub struct Vocabulary {
    /// The parts of a request.
    pub request: &'static [&'static str],
    /// The named segments of the path.
    pub path: Vec<String>,
    pub headers: Vec<String>,
    pub lookups: Vec<String>,
    pub has_lines: bool,
}

impl Vocabulary {
    /// A template that can use lookups too.
    pub fn template(
        &self,
        written: &Spanned<Template>,
        also: Option<&str>,
    ) -> Result<Template, ConfigError> {
        let mut sources = self.sources();
        sources.extend(self.lookups.iter().map(String::as_str).chain(also));
        self.check(written, written.get_ref().selectors(), &sources)?;
        Ok(written.get_ref().clone())
    }

    pub fn in_request(&self, written: &Spanned<Selector>) -> Result<Selector, ConfigError> {
        self.check(written, [written.get_ref()].into_iter(), self.request)?;
        Ok(written.get_ref().clone())
    }

    pub fn in_request_or_input(
        &self,
        written: &Spanned<Selector>,
    ) -> Result<Selector, ConfigError> {
        match written.get_ref() {
            selector if selector.is_input() && self.request == [ARGS] => Ok(selector.clone()),
            _ => self.in_request(written),
        }
    }

    /// Those that a lookup can use.
    pub fn sources(&self) -> Vec<&str> {
        self.request.iter().copied().chain([CALLER]).chain(self.has_lines.then_some(LINE)).collect()
    }

    /// Catches selectors that could never find anything.
    pub fn check<'a, T>(
        &self,
        place: &Spanned<T>,
        selectors: impl Iterator<Item = &'a Selector>,
        sources: &[&str],
    ) -> Result<(), ConfigError> {
        for selector in selectors {
            let Selector { written, source, .. } = selector;
            let known = match source.as_str() {
                other if !sources.contains(&other) => {
                    return Err(at(
                        place,
                        format!("`{written}` must start with one of {}", sources.join(", ")),
                    ));
                }
                "path" => self.path.clone(),
                "header" => self.headers.clone(),
                CALLER => vec!["sub".to_owned(), "client_id".to_owned()],
                _ => continue,
            };
            let sample: Value = known.iter().map(|name| (name.clone(), json!(""))).collect();
            if selector.select(&sample).is_empty() {
                return Err(at(
                    place,
                    format!("there is no `{written}`; `{source}` has [{}]", known.join(", ")),
                ));
            }
        }
        Ok(())
    }
}

pub fn lookup(
    name: &str,
    written: &Spanned<Value>,
    words: &Vocabulary,
    dialect: Dialect,
) -> Result<Lookup, ConfigError> {
    if HTTP_SOURCES.contains(&name) || [ARGS, CALLER, INPUT, LINE, AMOUNT, RESPONSE].contains(&name)
    {
        return Err(at(
            written,
            format!("`{name}` already means something; name the lookup otherwise"),
        ));
    }
    let lookup = match dialect {
        Dialect::Mcp => tool_lookup(written.get_ref()),
        Dialect::GraphQl if !written.get_ref().is_string() => query_lookup(written.get_ref()),
        Dialect::Http | Dialect::GraphQl => path_lookup(written.get_ref()),
    };
    let lookup = lookup.map_err(|why| at(written, why))?;
    words.check(written, lookup.selectors().into_iter(), &words.sources())?;
    Ok(lookup)
}

fn path_lookup(written: &Value) -> Result<Lookup, String> {
    let shape = r#"a lookup is a path on the upstream, like "/products/{body.sku}""#;
    let template = Template::try_from(written.as_str().ok_or(shape)?.to_owned())?;
    let sample = template.render(|_| Ok::<_, String>("x".to_owned()))?;
    let is_path = matches!(template.0.first(), Some(Piece::Text(text)) if text.starts_with('/'));
    if !is_path || !sample.is_ascii() || sample.parse::<http::uri::PathAndQuery>().is_err() {
        return Err(shape.to_owned());
    }
    Ok(Lookup::Path(template))
}

fn tool_lookup(written: &Value) -> Result<Lookup, String> {
    let shape =
        r#"here a lookup is a call, like { tool = "get_product", arguments.sku = "{args.sku}" }"#;
    let ToolCall { tool, arguments } = ToolCall::deserialize(written).map_err(|_| shape)?;
    Ok(Lookup::Tool { name: tool, arguments: filled(arguments)? })
}

fn query_lookup(written: &Value) -> Result<Lookup, String> {
    let shape =
        r#"here a lookup is like { query = "query($id: ID!) { … }", variables.id = "{args.id}" }"#;
    let call = QueryCall::deserialize(written).ok();
    let is_query = |it: &QueryCall| {
        ["query", "{"].iter().any(|start| it.query.trim_start().starts_with(start))
    };
    let QueryCall { query, variables } = call.filter(is_query).ok_or(shape)?;
    Ok(Lookup::Query { query, arguments: filled(variables)? })
}

fn filled(arguments: BTreeMap<String, Value>) -> Result<BTreeMap<String, Argument>, String> {
    let argument = |(name, value)| match value {
        Value::String(text) => Ok((name, Argument::Filled(Template::try_from(text)?))),
        other => Ok((name, Argument::Fixed(other))),
    };
    arguments.into_iter().map(argument).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    arguments: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueryCall {
    query: String,
    #[serde(default)]
    variables: BTreeMap<String, Value>,
}
