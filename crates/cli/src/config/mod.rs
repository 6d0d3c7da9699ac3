//! `sayso.toml`: from its text to settings that are known to be usable.

mod account;
mod database;
mod hint;
mod identifiers;
mod include;
mod listen;
mod login;
mod notify;
mod operation;
mod outbound;
mod private;
mod registration;
mod resource;
mod role;
mod rules;
mod source;
mod summary;
mod webhook;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub(crate) use database::Database;
use include::Included;
pub(crate) use listen::{Endpoint, loopback_address, public_url_problem};
use listen::{ListenTable, Proxy, TlsFiles};
pub(crate) use login::inviter_named_in;
pub(crate) use operation::LoadLimits;
use operation::Operation;
use resource::ResourceTable;
pub(crate) use resource::union;
pub(crate) use role::Role;
pub(crate) use rules::Rules;
use sayso_db::MasterKey;
use sayso_gateway::{Api, ApiConfig, Private, Secret};
use sayso_net::Outbound;
use sayso_protocol::Identifier;
use sayso_server::{GuardrailSettings, Lifetimes, Limits, Policy, SelfRegistration, Settings};
use serde::Deserialize;
use source::Source;
pub(crate) use summary::Fixed;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    issuer: Spanned<Identifier>,
    #[serde(default)]
    role: Role,
    database: Spanned<toml::Value>,
    master_key: Spanned<Secret>,
    extra_ca: Option<Spanned<PathBuf>>,
    program_data: Option<PathBuf>,
    cors: Option<bool>,
    discovery_aliases: Option<bool>,
    #[serde(default)]
    types: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    include: Vec<Spanned<PathBuf>>,
    server: Option<Spanned<ServerTable>>,
    gateway: Option<Spanned<ListenTable>>,
    #[serde(default)]
    operation: Operation,
    #[serde(default)]
    internal: outbound::Internal,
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
    login: login::LoginTable,
    registration: Option<Spanned<SelfRegistration>>,
    guardrails: GuardrailSettings,
    policy: Option<Spanned<PathBuf>>,
    notify: notify::NotifyTable,
    approver: Vec<notify::ApproverTable>,
    public: Option<listen::PublicTable>,
}

/// A configuration file, checked, with every file and secret that it names read.
pub struct Config {
    pub(crate) settings: Settings,
    pub(crate) apis: Vec<Api>,
    pub(crate) database: Database,
    pub(crate) private: Private,
    pub(crate) master: MasterKey,
    pub(crate) outbound: Outbound,
    pub(crate) role: Role,
    pub(crate) cors: bool,
    pub(crate) operation: Operation,
    pub(crate) monitoring: Option<Endpoint>,
    /// Those that need the file's text.
    read_warnings: Vec<String>,
    pub(crate) server: Option<Endpoint>,
    /// For the pages at their public address.
    pub(crate) public: Option<Endpoint>,
    /// `None` when there is no API to put behind it.
    pub(crate) gateway: Option<Endpoint>,
}

impl Config {
    /// Opens neither the database nor a port. An error reads `file:line: what and how to fix`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source::read(path.as_ref())?;
        let file: File = source.parse()?;
        let issuer = file.issuer.get_ref();
        identifiers::check_scheme(&source, &file.issuer, issuer)?;
        let included = include::read(&source, &file.include)?;
        role::check(&source, &file, &included)?;
        let database = Database::locate(&source, &file.database)?;
        let private = private::gather(&source, &file, &included, &database)?;

        let (mut resources, mut ids) = (Vec::new(), Vec::new());
        for table in file.resource {
            ids.push(table.id.clone());
            resources.push(table.settings(&source, issuer)?);
        }
        let types = rules::types(&source, &file.types)?;
        let (mut apis, mut api_ids) = (Vec::new(), Vec::new());
        let mut tables =
            Vec::from_iter(file.api.into_iter().map(|table| (table.span(), None, table)));
        let mut sources = Vec::new();
        for Included { named_at, source, api } in included {
            tables.extend(
                api.into_iter().map(|table| (named_at.clone(), Some(sources.len()), table)),
            );
            sources.push(source);
        }
        for (span, place, table) in tables {
            let own = place.and_then(|index| sources.get(index)).unwrap_or(&source);
            let (allow, account) = (table.get_ref().allow.clone(), table.get_ref().account.clone());
            let member_accounts = Vec::from_iter(
                table
                    .get_ref()
                    .server
                    .iter()
                    .map(Spanned::get_ref)
                    .filter_map(|it| Some((it.name().to_owned(), it.account.clone()?))),
            );
            let api = table.into_inner().compile_in(own.directory(), &private, &types);
            let api = api.map_err(|error| own.error(error.span, error.message))?;
            api_ids.push(Spanned::new(span, api.resource().clone()));
            let mut settings = resource::settings_of(
                &api,
                allow.as_ref(),
                account.as_ref().filter(|_| file.role.has_server()),
                (own, issuer),
            )?;
            for (name, account) in member_accounts.iter().filter(|_| file.role.has_server()) {
                let Some(member) = api.members().iter().find(|it| it.name() == name) else {
                    continue;
                };
                settings.members.push(resource::settings_of(
                    member,
                    allow.as_ref(),
                    Some(account),
                    (own, issuer),
                )?);
            }
            resources.push(settings);
            apis.push(api);
        }
        identifiers::check_resources(&source, ids.iter().chain(&api_ids).collect(), issuer)?;
        resource::share_default_works(&source, &mut apis, &api_ids)?;

        let ServerTable {
            notify,
            approver,
            listen,
            tls,
            proxies,
            lifetimes,
            limits,
            login,
            registration,
            guardrails,
            policy,
            public,
        } = file.server.map(Spanned::into_inner).unwrap_or_default();
        let server = file.role.has_server().then(|| {
            ListenTable { listen, tls, proxies }.endpoint(&source, "server", &file.issuer, &[])
        });
        let gateway = api_ids.split_first().map(|(first, others)| {
            let table = file.gateway.map(Spanned::into_inner).unwrap_or_default();
            table.endpoint(&source, "gateway", first, others)
        });
        let monitoring = file.operation.metrics_listen.as_ref();
        let monitoring = monitoring.map(|it| Endpoint::for_metrics(&source, it)).transpose()?;
        let (server, gateway) = (server.transpose()?, gateway.transpose()?);
        let (public_url, public) =
            public.map(|it| it.endpoint(&source, issuer)).transpose()?.unzip();
        for pair in [
            (&public, &server),
            (&public, &gateway),
            (&gateway, &server),
            (&monitoring, &server),
            (&monitoring, &gateway),
        ] {
            if let (Some(one), Some(other)) = pair {
                one.apart_from(other)?;
            }
        }
        let extra_ca = file.extra_ca.as_ref().map(|name| source.file(name)).transpose()?;
        let mut settings = Settings {
            issuer: issuer.clone(),
            resources,
            lifetimes,
            limits,
            login: login.settings(&source, issuer)?,
            registration: registration::settings(&source, registration, issuer)?,
            discovery_aliases: file.discovery_aliases.unwrap_or(true),
            types,
            guardrails,
            policy: Policy::default(),
            notifications: notify::notifications(
                &source,
                (notify, approver),
                public_url.as_ref().unwrap_or(issuer),
                extra_ca,
            )?,
            public_url,
        };
        if let Some(name) = &policy {
            settings.policy = rules::policy(&source, name, &settings)?;
        }
        let mut read_warnings = outbound::warnings(&file.internal);
        read_warnings.extend(database.warnings(&source, &file.database));
        Ok(Self {
            role: file.role,
            cors: file.cors.unwrap_or(true),
            public,
            server,
            gateway,
            monitoring,
            operation: file.operation,
            read_warnings,
            database,
            private,
            master: master_key(&source, &file.master_key)?,
            outbound: outbound::outbound(&source, issuer, file.extra_ca.as_ref(), &file.internal)?,
            settings,
            apis,
        })
    }
}

fn master_key(source: &Source, setting: &Spanned<Secret>) -> Result<MasterKey> {
    source.secret(setting)?.parse().map_err(|error| source.error(setting.span(), error))
}

/// Reads no other secret.
pub(crate) fn master_key_named_in(config: &Path) -> Result<MasterKey> {
    let source = Source::read(config)?;
    master_key(&source, &source.parse::<File>()?.master_key)
}

/// All that is Sayso's own, without compiling any API.
pub(crate) fn private_named_in(config: &Path) -> Result<Private> {
    let source = Source::read(config)?;
    let file: File = source.parse()?;
    private::gather(
        &source,
        &file,
        &include::read(&source, &file.include)?,
        &Database::locate(&source, &file.database)?,
    )
}
