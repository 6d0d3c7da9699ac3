//! `[[resource]]`: an API that enforces for itself.

use std::collections::BTreeMap;

use anyhow::Result;
use sayso_gateway::AccountConfig;
use sayso_gateway::{Api, ScopeConfig, Secret, check_name};
use sayso_protocol::{Identifier, InvalidScope, Scope};
use sayso_server::AccountUpstream;
use sayso_server::GATEWAY_LEDGER;
use sayso_server::callback_url;
use sayso_server::{Allow, AllowList, ResourceSettings};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::account;
use super::source::Source;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResourceTable {
    pub id: Spanned<Identifier>,
    scopes: Vec<Spanned<Scope>>,
    name: Option<Spanned<String>>,
    introspection_secret: Option<Spanned<Secret>>,
    ledger: Option<String>,
    allow: Option<Spanned<toml::Value>>,
    account: Option<Spanned<AccountConfig>>,
    #[serde(default)]
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
    #[serde(default)]
    server: Vec<MemberTable>,
}

/// A server of a group at a gateway that runs apart.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MemberTable {
    name: String,
    account: Spanned<AccountConfig>,
}

impl ResourceTable {
    pub fn settings(self, source: &Source, issuer: &Identifier) -> Result<ResourceSettings> {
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
        let account = |written: &Spanned<AccountConfig>, id: &Identifier| {
            let AccountConfig { upstream, mcp, command, .. } = written.get_ref();
            if upstream.is_some() == command.is_some() {
                return Err(source
                    .error(written.span(), "repeat the API's `upstream` here, or its `command`"));
            }
            let destination = sayso_gateway::destination(
                upstream.as_ref(),
                command.as_deref().unwrap_or_default(),
            );
            let upstream =
                upstream.clone().map(|url| AccountUpstream { url, is_mcp: *mcp == Some(true) });
            account::settings(source, written, (upstream, destination), &callback_url(issuer, id))
        };
        let mut settings = ResourceSettings {
            account: self.account.as_ref().map(|it| account(it, self.id.get_ref())).transpose()?,
            members: Vec::new(),
            ledger: self.ledger.unwrap_or_else(|| self.id.get_ref().canonical().to_owned()),
            id: self.id.into_inner(),
            name: self.name.map(Spanned::into_inner),
            scopes,
            descriptions: descriptions.collect(),
            introspection_secret: introspection_secret.transpose()?,
            allow: allowed(source, self.allow.as_ref(), Allow::FirstOnlyIfShared)?,
        };
        for MemberTable { name, account: written } in self.server {
            let id = settings
                .id
                .join(&format!("/{name}"))
                .parse()
                .map_err(|why| source.error(written.span(), why))?;
            let (account, allow) = (
                Some(account(&written, &id)?),
                allowed(source, self.allow.as_ref(), Allow::Everyone)?,
            );
            settings.members.push(ResourceSettings {
                id,
                name: Some(name),
                account,
                allow,
                members: Vec::new(),
                ..settings.clone()
            });
        }
        Ok(settings)
    }
}

pub fn union<'a>(scopes: impl IntoIterator<Item = &'a Scope>) -> Result<Scope, InvalidScope> {
    scopes.into_iter().flat_map(Scope::iter).collect::<Vec<_>>().join(" ").parse()
}

/// What the server knows of an API behind the gateway.
pub fn settings_of(
    api: &Api,
    allow: Option<&Spanned<toml::Value>>,
    account: Option<&Spanned<AccountConfig>>,
    (source, issuer): (&Source, &Identifier),
) -> Result<ResourceSettings> {
    let callback = callback_url(issuer, &api.own_id());
    let unset = if api.has_shared_account() { Allow::FirstOnly } else { Allow::Everyone };
    let upstream =
        api.upstream().map(|url| AccountUpstream { url: url.clone(), is_mcp: api.is_mcp() });
    Ok(ResourceSettings {
        account: account
            .map(|it| {
                account::settings(
                    source,
                    it,
                    (upstream, api.upstream.destination.clone()),
                    &callback,
                )
            })
            .transpose()?,
        id: api.own_id(),
        members: Vec::new(),
        name: Some(api.name().to_owned()),
        scopes: api.scopes(),
        descriptions: [].into(),
        introspection_secret: None,
        ledger: GATEWAY_LEDGER.to_owned(),
        allow: allowed(source, allow, unset)?,
    })
}

/// Gives a default work to the other APIs in its `locations`. `ids` follows `apis`.
pub fn share_default_works(
    source: &Source,
    apis: &mut [Api],
    ids: &[Spanned<Identifier>],
) -> Result<()> {
    for (work, id) in Vec::from_iter(
        apis.iter().zip(ids).filter_map(|(api, id)| Some((api.default_work.clone()?, id))),
    ) {
        for location in work.locations().unwrap_or_default() {
            let problem = match apis.iter_mut().find(|it| it.resource() == location) {
                None => "is no [[api]] here",
                Some(api) => match api.default_work.get_or_insert_with(|| work.clone()).to_json()
                    == work.to_json()
                {
                    true => continue,
                    false => "has another; remove one",
                },
            };
            return Err(source.error(
                id.span(),
                format!("its `default_work` lists {location}, which {problem}"),
            ));
        }
    }
    Ok(())
}

fn allowed(source: &Source, setting: Option<&Spanned<toml::Value>>, unset: Allow) -> Result<Allow> {
    let Some(setting) = setting else { return Ok(unset) };
    let forms = r#"write allow = { users = ["alice"], groups = ["staff"] } or allow = "everyone""#;
    match list_or_everyone::<AllowList>(source, setting, forms)? {
        None => Ok(Allow::Everyone),
        Some(list) if list.is_empty() => {
            Err(source.error(setting.span(), format!("`allow` names nobody; {forms}")))
        }
        Some(list) => Ok(Allow::Listed(list)),
    }
}

/// The table of an `allow`, or `None` for everyone. `forms` says how to write one.
pub(super) fn list_or_everyone<T: DeserializeOwned>(
    source: &Source,
    setting: &Spanned<toml::Value>,
    forms: &str,
) -> Result<Option<T>> {
    let refuse = |problem: &str| source.error(setting.span(), format!("{problem}; {forms}"));
    match setting.get_ref() {
        toml::Value::String(word) if word == "everyone" => Ok(None),
        table @ toml::Value::Table(_) => T::deserialize(table.clone())
            .map(Some)
            .map_err(|error| refuse(&format!("in `allow`, {}", error.message()))),
        _ => Err(refuse(r#"`allow` is a table or "everyone""#)),
    }
}
