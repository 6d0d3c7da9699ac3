//! A `lookup.NAME`, and checking it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::vocabulary::Vocabulary;
use super::{ConfigError, at};
use crate::facts::{
    AMOUNT, ARGS, Argument, CALLER, HTTP_SOURCES, INPUT, LINE, Lookup, Piece, Template,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    arguments: BTreeMap<String, Value>,
}

pub fn compile(
    name: &str,
    written: &Spanned<Value>,
    words: &Vocabulary,
    is_mcp: bool,
) -> Result<Lookup, ConfigError> {
    if HTTP_SOURCES.contains(&name) || [ARGS, CALLER, INPUT, LINE, AMOUNT].contains(&name) {
        return Err(at(
            written,
            format!("`{name}` already means something; name the lookup otherwise"),
        ));
    }
    let lookup = if is_mcp { tool(written.get_ref()) } else { path(written.get_ref()) };
    let lookup = lookup.map_err(|why| at(written, why))?;
    words.check(written, lookup.selectors().into_iter(), &words.sources())?;
    Ok(lookup)
}

fn path(written: &Value) -> Result<Lookup, String> {
    let shape = r#"a lookup is a path on the upstream, like "/products/{body.sku}""#;
    let template = Template::try_from(written.as_str().ok_or(shape)?.to_owned())?;
    let sample = template.render(|_| Ok::<_, String>("x".to_owned()))?;
    let is_path = matches!(template.0.first(), Some(Piece::Text(text)) if text.starts_with('/'));
    if !is_path || !sample.is_ascii() || sample.parse::<http::uri::PathAndQuery>().is_err() {
        return Err(shape.to_owned());
    }
    Ok(Lookup::Path(template))
}

fn tool(written: &Value) -> Result<Lookup, String> {
    let shape =
        r#"here a lookup is a call, like { tool = "get_product", arguments.sku = "{args.sku}" }"#;
    let ToolCall { tool, arguments } = ToolCall::deserialize(written).map_err(|_| shape)?;
    let argument = |(name, value)| match value {
        Value::String(text) => Ok((name, Argument::Filled(Template::try_from(text)?))),
        other => Ok((name, Argument::Fixed(other))),
    };
    let arguments = arguments.into_iter().map(argument).collect::<Result<_, String>>()?;
    Ok(Lookup::Tool { name: tool, arguments })
}
