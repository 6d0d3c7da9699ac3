//! `[[resource]]`: an API that enforces for itself.

use std::collections::BTreeMap;

use anyhow::Result;
use sayso_gateway::{Api, ScopeConfig, Secret, check_name};
use sayso_protocol::{Identifier, InvalidScope, Scope};
use sayso_server::ResourceSettings;
use serde::Deserialize;
use toml::Spanned;

use super::source::Source;

/// The ledger that every `[[api]]` shares.
const GATEWAY_LEDGER: &str = "gateway";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResourceTable {
    pub id: Spanned<Identifier>,
    scopes: Vec<Spanned<Scope>>,
    name: Option<Spanned<String>>,
    introspection_secret: Option<Spanned<Secret>>,
    ledger: Option<String>,
    #[serde(default)]
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
}

impl ResourceTable {
    pub fn settings(self, source: &Source) -> Result<ResourceSettings> {
        if let Some(entry) = self.scopes.iter().find(|it| it.get_ref().iter().count() != 1) {
            let problem = r#"give one scope in each string, as in ["orders.read", "orders.write"]"#;
            return Err(source.error(entry.span(), problem));
        }
        let scopes = union(self.scopes.iter().map(Spanned::get_ref))?;
        if let Some(name) = self.scope.keys().find(|name| !scopes.contains(name.get_ref())) {
            let problem = format!("`{name}` is described but not offered; add it to `scopes`");
            return Err(source.error(name.span(), problem));
        }
        if let Some(Err(error)) = self.name.as_ref().map(check_name) {
            return Err(source.error(error.span, error.message));
        }
        let introspection_secret = self.introspection_secret.map(|it| source.secret(&it));
        let descriptions = self.scope.into_iter().map(|(name, it)| (name.into_inner(), it.0));
        Ok(ResourceSettings {
            ledger: self.ledger.unwrap_or_else(|| self.id.get_ref().canonical().to_owned()),
            id: self.id.into_inner(),
            name: self.name.map(Spanned::into_inner),
            scopes,
            descriptions: descriptions.collect(),
            introspection_secret: introspection_secret.transpose()?,
        })
    }
}

pub fn union<'a>(scopes: impl IntoIterator<Item = &'a Scope>) -> Result<Scope, InvalidScope> {
    scopes.into_iter().flat_map(Scope::iter).collect::<Vec<_>>().join(" ").parse()
}

/// What the server knows of an API behind the gateway.
pub fn settings_of(
    api: &Api,
    _allow: Option<&Spanned<toml::Value>>,
    _source: &Source,
) -> Result<ResourceSettings> {
    Ok(ResourceSettings {
        id: api.resource().clone(),
        name: Some(api.name().to_owned()),
        scopes: api.scopes(),
        descriptions: [].into(),
        introspection_secret: None,
        ledger: GATEWAY_LEDGER.to_owned(),
    })
}
