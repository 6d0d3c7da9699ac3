//! `sayso import openapi`

use std::path::{Path, PathBuf};
use std::{fmt, iter};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use sayso_gateway::{ImportSettings, import_openapi};
use sayso_protocol::Identifier;
use sayso_protocol::json;
use sayso_protocol::text::plain;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Budget, NonFiniteFloatPolicy, Options};

use super::document::{self, Target};

/// With aliases written out.
const MAX_YAML_NODES: usize = 4_000_000;

#[derive(Args)]
pub struct OpenApi {
    /// OpenAPI 3.0 to 3.2 or Swagger 2.0, as JSON or YAML
    file: PathBuf,
    /// The API's own URL, below which the document's paths lie [default: its first server]
    #[arg(long, value_name = "URL")]
    upstream: Option<Identifier>,
    /// Only operations with this tag, or below a --path. Can be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only operations at or below this path, as the document writes it. Can be repeated
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl OpenApi {
    pub fn run(self, config: &Path) -> Result<()> {
        let Self { file, upstream, tags, paths, target } = self;
        let settings = ImportSettings { tags, paths, ..target.settings(config, upstream)? };
        document::print(&file, &settings, |text| {
            import_openapi(&parse(&file, text)?, &settings).map_err(|cause| anyhow!(cause))
        })
    }
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    if text.trim_start().starts_with('{') || path.extension().is_some_and(|it| it == "json") {
        return serde_json::from_str(&json::mend(text.as_bytes()))
            .context("this is not valid JSON");
    }
    let parsed = serde_saphyr::from_str_with_options(text, yaml_options()).map(|Yaml(value)| value);
    parsed
        .map_err(|error| anyhow!("this cannot be read as YAML: {}", plain(&error.to_string(), 300)))
}

/// YAML's integers have no limit, and documents that came from JavaScript round 2⁶³ up past it.
struct Yaml(Value);

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Value::Null)).map(Self)
    }
}

macro_rules! visit {
    ($($method:ident($kind:ty) => $convert:expr),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> { Ok($convert(value)) })*
    };
}

impl<'de> Visitor<'de> for Yaml {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    visit! {
        visit_bool(bool) => Value::from, visit_str(&str) => Value::from, visit_f64(f64) => Value::from,
        visit_i64(i64) => Value::from, visit_u64(u64) => Value::from,
        visit_i128(i128) => |it| Value::from(it as f64), visit_u128(u128) => |it| Value::from(it as f64)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        iter::from_fn(|| list.next_element().transpose())
            .map(|item| item.map(|Self(it)| it))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let entries = iter::from_fn(|| map.next_entry::<String, Self>().transpose());
        entries.map(|entry| entry.map(|(key, Self(it))| (key, it))).collect()
    }
}

fn yaml_options() -> Options {
    let mut budget = Budget::default();
    (budget.max_nodes, budget.max_events) = (MAX_YAML_NODES, 2 * MAX_YAML_NODES);
    // Generators name one error response once, and repeat it in every operation.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.strict_booleans = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    options
}
