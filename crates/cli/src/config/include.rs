//! `include`: files that hold `[[api]]` tables, such as those that an import drafted.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use sayso_gateway::ApiConfig;
use serde::Deserialize;
use toml::Spanned;

use super::source::Source;

pub struct Included {
    /// In the main file.
    pub named_at: Range<usize>,
    pub source: Source,
    pub api: Vec<Spanned<ApiConfig>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    api: Vec<Spanned<ApiConfig>>,
}

pub fn read(main: &Source, names: &[Spanned<PathBuf>]) -> Result<Vec<Included>> {
    let read = |name: &Spanned<PathBuf>| {
        let source = main.include(name)?;
        Ok(Included { named_at: name.span(), api: source.parse::<File>()?.api, source })
    };
    names.iter().map(read).collect()
}
