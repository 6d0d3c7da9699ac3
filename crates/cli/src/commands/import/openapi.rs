//! `sayso import openapi`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use sayso_bounds::Types;
use sayso_gateway::{ApiConfig, Imported, OpenApiSettings, import_openapi};
use sayso_protocol::Identifier;
use sayso_protocol::text::plain;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{Budget, NonFiniteFloatPolicy, Options};

use crate::{Config, output};

const MAX_MEBIBYTES: usize = 32;
const MAX_BYTES: usize = MAX_MEBIBYTES * 1024 * 1024;
/// With aliases written out.
const MAX_YAML_NODES: usize = 4_000_000;

#[derive(Args)]
pub struct OpenApi {
    /// OpenAPI 3.0 or 3.1, as JSON or YAML
    file: PathBuf,
    /// The API's own URL, below which the document's paths lie [default: its first server]
    #[arg(long, value_name = "URL")]
    upstream: Option<Identifier>,
    /// What people will know it as [default: its title]
    #[arg(long)]
    name: Option<String>,
    /// The URL that agents will call [default: the gateway's address]
    #[arg(long, value_name = "URL")]
    resource: Option<Identifier>,
}

#[derive(Deserialize)]
struct Printed {
    api: [ApiConfig; 1],
}

impl OpenApi {
    pub fn run(self, config: &Path) -> Result<()> {
        let Self { file, upstream, name, resource } = self;
        let config = config.exists().then(|| Config::load(config)).transpose()?;
        let resource = match (resource, &config) {
            (Some(resource), _) => resource,
            (None, Some(config)) => super::default_resource(config, "")?,
            (None, None) => "http://127.0.0.1:8401".parse()?,
        };
        if let Some(config) = config {
            let is_new = config.settings.resources.iter().all(|it| it.id != resource);
            ensure!(is_new, "{resource} is configured already; give another --resource");
        }
        let settings = OpenApiSettings { resource, name, upstream };
        let import = || import_openapi(&read(&file)?, &settings).map_err(|cause| anyhow!(cause));
        let Imported { toml, safe, asking, left_out } =
            import().with_context(|| file.display().to_string())?;
        // Output is often appended to the configuration, so none is printed that would break it.
        let Printed { api: [api] } = toml::from_str(&toml)?;
        api.compile(Path::new("."), &Types::builtin())?;
        tracing::info!("routes to review: {safe} safe, {asking} asking; left out: {left_out}");
        output::verbatim(&format!("\n{}", toml.trim_end()))
    }
}

fn read(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    ensure!(read.context("cannot be read")? <= MAX_BYTES, "it is larger than {MAX_MEBIBYTES} MiB");
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("this is not UTF-8; save the file in that encoding")?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('{') || path.extension().is_some_and(|it| it == "json") {
        return serde_json::from_str(text).context("this is not valid JSON");
    }
    serde_saphyr::from_str_with_options(text, yaml_options())
        .map_err(|error| anyhow!("this cannot be read as YAML: {}", plain(&error.to_string(), 300)))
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
