//! What the imports of a document share, and `sayso import graphql`, which needs no more.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use sayso_bounds::Types;
use sayso_gateway::{ApiConfig, ImportSettings, Imported, import_graphql};
use sayso_protocol::Identifier;
use serde::Deserialize;

use crate::config::Config;
use crate::output;

const MAX_MEBIBYTES: usize = 32;
const MAX_BYTES: usize = MAX_MEBIBYTES * 1024 * 1024;

#[derive(Args)]
pub struct Graphql {
    /// A schema in GraphQL's own language, or the JSON of an introspection query
    file: PathBuf,
    /// The URL of the GraphQL endpoint
    #[arg(long, value_name = "URL", required_unless_present = "since")]
    upstream: Option<Identifier>,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Target {
    /// What people will know it as [default: the document's title, if it has one]
    #[arg(long)]
    name: Option<String>,
    /// The URL that agents will call [default: the gateway's address]
    #[arg(long, value_name = "URL")]
    resource: Option<Identifier>,
    /// The file of an earlier import. Prints only what has changed, ready to append to it
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Printed {
    api: [ApiConfig; 1],
}

impl Graphql {
    pub fn run(self, config: &Path) -> Result<()> {
        let settings = self.target.settings(config, self.upstream)?;
        print(&self.file, &settings, |text| {
            import_graphql(text, &settings).map_err(|cause| anyhow!(cause))
        })
    }
}

impl Target {
    pub fn settings(self, config: &Path, upstream: Option<Identifier>) -> Result<ImportSettings> {
        let since =
            self.since.map(|it| read(&it).with_context(|| it.display().to_string())).transpose()?;
        let config =
            (since.is_none() && config.exists()).then(|| Config::load(config)).transpose()?;
        let resource = match (self.resource, &config) {
            (Some(resource), _) => resource,
            (None, Some(config)) => super::default_resource(config, "")?,
            (None, None) => "http://127.0.0.1:8401".parse()?,
        };
        let is_new =
            config.iter().flat_map(|it| &it.settings.resources).all(|it| it.id != resource);
        ensure!(
            is_new,
            "{resource} is configured already; give another --resource, or its file as --since"
        );
        Ok(ImportSettings {
            resource,
            name: self.name,
            upstream,
            tags: Vec::new(),
            paths: Vec::new(),
            since,
        })
    }
}

pub fn print(
    file: &Path,
    settings: &ImportSettings,
    import: impl FnOnce(&str) -> Result<Imported>,
) -> Result<()> {
    let Imported { toml, safe, asking, left_out, changed, gone } =
        read(file).and_then(|text| import(&text)).with_context(|| file.display().to_string())?;
    if settings.since.is_some() {
        tracing::info!(
            "new routes to review: {safe} safe, {asking} asking; changed: {changed}; gone: {gone}"
        );
    } else {
        // Output is often appended to the configuration, so none is printed that would break it.
        let Printed { api: [api] } = toml::from_str(&toml)?;
        api.compile(Path::new("."), &Types::builtin())?;
        tracing::info!("routes to review: {safe} safe, {asking} asking; left out: {left_out}");
    }
    if toml.is_empty() { Ok(()) } else { output::verbatim(&format!("\n{}", toml.trim_end())) }
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    ensure!(read.context("cannot be read")? <= MAX_BYTES, "it is larger than {MAX_MEBIBYTES} MiB");
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("this is not UTF-8; save the file in that encoding")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
