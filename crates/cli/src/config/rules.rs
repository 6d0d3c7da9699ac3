//! The schema types and the policy that the configuration names, and how guardrails apply.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use sayso_bounds::{SchemaType, Types};
use sayso_server::{GuardrailSettings, Policy, Settings};
use toml::Spanned;

use super::File;
use super::source::Source;

pub struct Rules {
    pub types: Types,
    pub guardrails: GuardrailSettings,
}

impl Rules {
    /// Reads no secret, so that managing works and guardrails needs none.
    pub fn named_in(config: &Path) -> Result<Self> {
        let source = Source::read(config)?;
        let file: File = source.parse()?;
        Ok(Self {
            types: types(&source, &file.types)?,
            guardrails: file.server.map(|it| it.into_inner().guardrails).unwrap_or_default(),
        })
    }
}

/// The built-in type, and one from each file.
pub(super) fn types(source: &Source, files: &[Spanned<PathBuf>]) -> Result<Types> {
    let mut types = Types::builtin();
    for name in files {
        let (path, text) = text(source, name)?;
        let schema = SchemaType::parse(&text)
            .map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line(), error.message()))?;
        types.add(schema).map_err(|conflict| source.error(name.span(), conflict))?;
    }
    Ok(types)
}

pub(super) fn policy(
    source: &Source,
    name: &Spanned<PathBuf>,
    settings: &Settings,
) -> Result<Policy> {
    let (path, text) = text(source, name)?;
    let policy = Policy::parse(&text, &settings.types, &settings.policy_resources())
        .map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line, error.message))?;
    let unknown =
        policy.programs().find(|(name, _)| settings.notifications.approver(name).is_none());
    if let Some((name, line)) = unknown {
        let fix = "add a [[server.approver]] with that name";
        return Err(anyhow!("{}:{line}: there is no program `{name}`; {fix}", path.display()));
    }
    Ok(policy)
}

fn text(source: &Source, name: &Spanned<PathBuf>) -> Result<(PathBuf, String)> {
    let path = source.directory().join(name.get_ref());
    let text = String::from_utf8(source.file(name)?).map_err(|_| {
        anyhow!("{}: this is not UTF-8; save the file in that encoding", path.display())
    })?;
    Ok((path, text))
}
