//! `sayso.toml`: from its text to settings that are known to be usable.

mod database;
mod listen;
mod resource;
mod rules;
mod source;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub(crate) use database::Database;
pub(crate) use listen::loopback_address;
use listen::{Endpoint, ListenTable, Proxy, TlsFiles};
use resource::ResourceTable;
pub(crate) use resource::union;
pub(crate) use rules::Rules;
use sayso_db::MasterKey;
use sayso_gateway::{Api, ApiConfig, Secret};
use sayso_net::Outbound;
use sayso_protocol::{Identifier, is_loopback};
use sayso_server::{GuardrailSettings, Lifetimes, Limits, ResourceSettings, Settings};
use serde::Deserialize;
use source::Source;
use toml::Spanned;

/// The ledger that every `[[api]]` shares.
const GATEWAY_LEDGER: &str = "gateway";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    issuer: Spanned<Identifier>,
    database: Spanned<toml::Value>,
    master_key: Spanned<Secret>,
    extra_ca: Option<Spanned<PathBuf>>,
    #[serde(default)]
    types: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    server: ServerTable,
    #[serde(default)]
    gateway: ListenTable,
    #[serde(default)]
    resource: Vec<ResourceTable>,
    #[serde(default)]
    api: Vec<Spanned<ApiConfig>>,
}

/// Repeats the keys of [`ListenTable`], since `flatten` would lose positions and unknown keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerTable {
    listen: Option<Spanned<String>>,
    tls: Option<Spanned<TlsFiles>>,
    proxies: Vec<Proxy>,
    lifetimes: Lifetimes,
    limits: Limits,
    guardrails: GuardrailSettings,
}

/// A configuration file, checked, with every file and secret that it names read.
pub struct Config {
    pub(crate) settings: Settings,
    pub(crate) apis: Vec<Api>,
    pub(crate) database: Database,
    pub(crate) master: MasterKey,
    pub(crate) outbound: Outbound,
    pub(crate) server: Endpoint,
    /// `None` when there is no API to put behind it.
    pub(crate) gateway: Option<Endpoint>,
}

impl Config {
    /// Opens neither the database nor a port. An error reads `file:line: what and how to fix`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source::read(path.as_ref())?;
        let file: File = source.parse()?;
        let issuer = file.issuer.get_ref();
        check_scheme(&source, &file.issuer, issuer)?;

        let (mut resources, mut ids) = (Vec::new(), Vec::new());
        for table in file.resource {
            ids.push(table.id.clone());
            resources.push(table.settings(&source)?);
        }
        let types = rules::types(&source, &file.types)?;
        let (mut apis, mut api_ids) = (Vec::new(), Vec::new());
        for table in file.api {
            let span = table.span();
            let api = table.into_inner().compile(source.directory(), &types);
            let api = api.map_err(|error| source.error(error.span, error.message))?;
            api_ids.push(Spanned::new(span, api.resource().clone()));
            resources.push(settings_of(&api));
            apis.push(api);
        }
        check_resources(&source, ids.iter().chain(&api_ids).collect(), issuer)?;

        let ServerTable { listen, tls, proxies, lifetimes, limits, guardrails } = file.server;
        let server = ListenTable { listen, tls, proxies };
        let server = server.endpoint(&source, "server", &file.issuer, &[])?;
        let gateway = api_ids.split_first().map(|(first, others)| {
            let gateway = file.gateway.endpoint(&source, "gateway", first, others)?;
            gateway.apart_from(&server)
        });
        Ok(Self {
            gateway: gateway.transpose()?,
            server,
            database: Database::locate(&source, &file.database)?,
            master: master_key(&source, &file.master_key)?,
            outbound: outbound(&source, issuer, file.extra_ca.as_ref())?,
            settings: Settings {
                issuer: issuer.clone(),
                resources,
                lifetimes,
                limits,
                types,
                guardrails,
            },
            apis,
        })
    }

    /// What will be served, a line for each part.
    pub(crate) fn summary(&self) -> Vec<String> {
        let mut lines = vec![
            format!("issuer    {}", self.settings.issuer),
            format!("database  {}", self.database),
            format!("server    {}", self.server),
        ];
        lines.extend(self.gateway.iter().map(|gateway| format!("gateway   {gateway}")));
        lines.extend(self.settings.resources.iter().map(|ResourceSettings { id, .. }| {
            match self.apis.iter().find(|api| api.resource() == id) {
                Some(api) => {
                    format!("api       {id} ({}), routes: {}", api.name(), api.route_count())
                }
                None => format!("resource  {id}"),
            }
        }));
        lines.extend(self.settings.types.iter().map(|it| format!("type      {}", it.id())));
        lines
    }

    pub(crate) fn warning(&self) -> Option<&'static str> {
        let resources = self.settings.resources.iter().map(|resource| &resource.id);
        let all_https = resources.chain([&self.settings.issuer]).all(Identifier::is_https);
        (!all_https).then_some(
            "plain HTTP is allowed because the issuer is on loopback; this is for development only",
        )
    }
}

fn settings_of(api: &Api) -> ResourceSettings {
    ResourceSettings {
        id: api.resource().clone(),
        name: Some(api.name().to_owned()),
        scopes: api.scopes(),
        descriptions: [].into(),
        introspection_secret: None,
        ledger: GATEWAY_LEDGER.to_owned(),
    }
}

fn check_resources(
    source: &Source,
    mut ids: Vec<&Spanned<Identifier>>,
    issuer: &Identifier,
) -> Result<()> {
    ids.sort_by_key(|id| id.span().start);
    let mut seen = HashSet::new();
    for id in ids {
        check_scheme(source, id, issuer)?;
        if !seen.insert(id.get_ref()) {
            let problem = format!(
                "the resource {id} is declared twice; keep one [[resource]] or [[api]] for it"
            );
            return Err(source.error(id.span(), problem));
        }
    }
    Ok(())
}

fn check_scheme(source: &Source, id: &Spanned<Identifier>, issuer: &Identifier) -> Result<()> {
    let (span, id) = (id.span(), id.get_ref());
    if id.is_https() || (is_loopback(id.url()) && is_loopback(issuer.url())) {
        return Ok(());
    }
    let rule = "which is allowed only on loopback, with an issuer on loopback; use https";
    Err(source.error(span, format!("{id} is plain http, {rule}")))
}

fn master_key(source: &Source, setting: &Spanned<Secret>) -> Result<MasterKey> {
    source.secret(setting)?.parse().map_err(|error| source.error(setting.span(), error))
}

fn outbound(
    source: &Source,
    issuer: &Identifier,
    extra_ca: Option<&Spanned<PathBuf>>,
) -> Result<Outbound> {
    let Some(path) = extra_ca else { return Ok(Outbound::new(issuer, None)?) };
    Outbound::new(issuer, Some(&source.file(path)?)).map_err(|error| {
        source
            .error(path.span(), format!("{error}; `extra_ca` names a PEM file of CA certificates"))
    })
}
