//! An `[[api]]` table, and checking it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::header;
use sayso_bounds::{Instance, Types};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::account::AccountConfig;
use super::reach::Private;
use super::route::RouteConfig;
use super::upstream::{Credentials, IdentityConfig, header_name};
use super::{ConfigError, ScopeConfig, Setting, at, check_name, group, seconds};
use crate::rules::api::{Api, McpSettings};
use crate::rules::config::money;
use crate::rules::named::{Kind, NamePattern, NamedRules, UNRULED_SCOPE, unruled_scope};
use crate::rules::pattern::Pattern;
use crate::rules::tree::Routes;

const DEFAULT_UPLOAD_MIB: u64 = 100;
const MAX_UPLOAD_MIB: u64 = 100 * 1024;
/// Many clients give up on a call after a minute, and the upstream needs its share of that.
const MAX_HOLD_SECONDS: u64 = 25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiConfig {
    pub(super) resource: Option<Identifier>,
    pub(super) name: Spanned<String>,
    pub(super) upstream: Option<Spanned<Setting>>,
    pub(super) timeout: Option<Spanned<u64>>,
    pub(super) credential: Option<Spanned<Credentials>>,
    /// The server links accounts, so its configuration reads this too.
    pub account: Option<Spanned<AccountConfig>>,
    pub(super) identity: Option<Spanned<IdentityConfig>>,
    #[serde(default)]
    ignored_headers: Vec<Spanned<String>>,
    max_upload_mib: Option<Spanned<u64>>,
    error_body: Option<Spanned<serde_json::Value>>,
    #[serde(default)]
    pub(super) graphql: Vec<Spanned<RouteConfig<NamePattern>>>,
    pub(super) graphql_path: Option<Spanned<String>>,
    /// Who may connect. The server decides that, so its configuration reads this.
    pub allow: Option<Spanned<toml::Value>>,
    #[serde(default)]
    idempotent: bool,
    #[serde(default)]
    minor_units: BTreeMap<String, Spanned<u32>>,
    #[serde(default)]
    pub(super) scope: BTreeMap<Spanned<String>, ScopeConfig>,
    #[serde(default)]
    pub(super) route: Vec<Spanned<RouteConfig<Pattern>>>,
    #[serde(default)]
    pub(super) guardrail: Vec<Spanned<serde_json::Value>>,
    #[serde(default)]
    pub(super) denied_actions: Vec<String>,
    pub(super) default_work: Option<Spanned<serde_json::Value>>,
    pub(super) hold: Option<Spanned<u64>>,
    #[serde(default)]
    pub(super) require_dpop: bool,
    #[serde(default)]
    pub(super) mcp: bool,
    pub(super) command: Option<Spanned<Vec<Setting>>>,
    pub(super) as_user: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, Spanned<Setting>>,
    #[serde(default)]
    pub(super) readable: Vec<Spanned<String>>,
    #[serde(default)]
    pub(super) writable: Vec<Spanned<String>>,
    pub(super) dangerously_unconfined: Option<Spanned<bool>>,
    pub(super) processes: Option<Spanned<usize>>,
    pub(super) idle: Option<Spanned<u64>>,
    #[serde(default)]
    pub(super) origins: Vec<Spanned<String>>,
    #[serde(default)]
    pub(super) tool: Vec<Spanned<RouteConfig<NamePattern>>>,
    #[serde(default)]
    pub(super) prompt: Vec<Spanned<RouteConfig<NamePattern>>>,
    #[serde(default)]
    pub(super) mcp_resource: Vec<Spanned<RouteConfig<NamePattern>>>,
    /// The name of a set of rules that Sayso ships.
    pub(super) rules: Option<Spanned<String>>,
    #[serde(default)]
    pub server: Vec<Spanned<ApiConfig>>,
    #[serde(default)]
    pub(super) review: bool,
    #[serde(default)]
    pub(super) disabled: bool,
    #[serde(skip)]
    pub(super) member: Option<String>,
}

impl ApiConfig {
    /// For a table that stands alone in `directory`.
    pub fn compile(self, directory: &Path, types: &Types) -> Result<Api, ConfigError> {
        self.compile_in(directory, &Private::in_folder(directory), types)
    }

    /// `directory` is where the configuration file is.
    pub fn compile_in(
        mut self,
        directory: &Path,
        private: &Private,
        types: &Types,
    ) -> Result<Api, ConfigError> {
        check_name(&self.name)?;
        self.check_kind()?;
        self.add_shipped_rules()?;
        let resource = self
            .resource
            .clone()
            .ok_or_else(|| at(&self.name, "add `resource`, the URL that agents call"))?;
        let upstream = self.compile_upstream(directory)?;
        let max_upload = match &self.max_upload_mib {
            Some(it) if !(1..=MAX_UPLOAD_MIB).contains(it.get_ref()) => {
                return Err(at(it, format!("give a number of MiB from 1 to {MAX_UPLOAD_MIB}")));
            }
            given => given.as_ref().map_or(DEFAULT_UPLOAD_MIB, |it| *it.get_ref()) << 20,
        };
        let scopes = self.scopes()?;
        let guardrail = |it: &Spanned<_>| types.guardrail(it.get_ref()).map_err(|why| at(it, why));
        let usual_hold = if self.mcp { MAX_HOLD_SECONDS } else { 0 };
        let hold = seconds(self.hold.as_ref(), 0..=MAX_HOLD_SECONDS, usual_hold)?;
        let mut api = Api {
            resource: resource.clone(),
            name: self.name.get_ref().clone(),
            member: self.member.clone(),
            upstream,
            graphql: None,
            ignored_headers: self
                .ignored_headers
                .iter()
                .map(header_name)
                .collect::<Result<_, _>>()?,
            max_upload,
            minor_units: money::minor_units(&self.minor_units)?,
            error_body: self.error_body.as_ref().map(error_body).transpose()?,
            scopes,
            routes: Routes::default(),
            mcp: None,
            types: types.clone(),
            guardrails: self.guardrail.iter().map(guardrail).collect::<Result<_, _>>()?,
            denied_actions: self.denied_actions.clone(),
            requires_dpop: self.require_dpop,
            is_idempotent: self.idempotent,
            default_work: self
                .default_work
                .as_ref()
                .map(|it| default_work(it, &resource, types))
                .transpose()?,
            hold: (!hold.is_zero()).then_some(hold),
        };
        api.ignored_headers.extend(api.upstream.own_headers().cloned());
        if api.upstream.sends_secret() {
            // These are not forwarded then, so nobody must be shown them.
            api.ignored_headers.extend([header::RANGE, header::IF_RANGE]);
        }
        let mut routes = group::routes(&self.route, &api)?;
        api.graphql = self.compile_graphql(&api, &mut routes)?;
        api.routes = Routes::new(routes);
        if self.mcp {
            api.mcp = Some(Arc::new(self.compile_mcp(directory, private, &api)?));
        }
        if self.is_group() {
            self.add_members(directory, private, &mut api)?;
        }
        Ok(api)
    }

    fn scopes(&self) -> Result<BTreeMap<String, ScopeDescription>, ConfigError> {
        let mut scopes =
            BTreeMap::from_iter(self.mcp.then(|| (UNRULED_SCOPE.to_owned(), unruled_scope())));
        for (key, ScopeConfig(description)) in &self.scope {
            let name = key.get_ref();
            if name == MINIMAL_SCOPE || !name.parse().is_ok_and(|scope: Scope| scope.contains(name))
            {
                return Err(at(
                    key,
                    format!("`{name}` cannot be a scope; use a name like orders.write"),
                ));
            }
            scopes.insert(name.clone(), description.clone());
        }
        Ok(scopes)
    }

    /// Refuses a key that would go unheeded.
    pub fn check_kind(&self) -> Result<(), ConfigError> {
        let of_program = self.env.values().next().map(Spanned::span);
        let of_program = of_program.or(self.processes.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.idle.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.readable.first().map(Spanned::span));
        let of_program = of_program.or(self.writable.first().map(Spanned::span));
        let of_program = of_program.or(self.dangerously_unconfined.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.as_user.as_ref().map(Spanned::span));
        let of_http =
            self.graphql.first().map(Spanned::span).or(self.error_body.as_ref().map(Spanned::span));
        let of_http = of_http.or(self.max_upload_mib.as_ref().map(Spanned::span));
        let of_http = of_http.or(self.ignored_headers.first().map(Spanned::span));
        let of_mcp =
            self.written_rules().iter().find_map(|(_, rules)| rules.first()).map(Spanned::span);
        let of_mcp = of_mcp.or(self.origins.first().map(Spanned::span));
        let of_mcp = of_mcp
            .or(self.rules.as_ref().map(Spanned::span))
            .or(self.server.first().map(Spanned::span));
        self.check_group()?;
        let command = self.command.as_ref().map(Spanned::span);
        let (is_program, has_upstream) = (command.is_some(), self.upstream.is_some());
        let misplaced = [
            (of_mcp.or(command.clone()), !self.mcp, "this is for an MCP server; add `mcp = true`"),
            (
                self.route.first().map(Spanned::span),
                self.mcp,
                "an MCP server has no routes; use [[api.tool]]",
            ),
            (of_http, self.mcp, "this is not for an MCP server; remove it"),
            (
                self.graphql_path.as_ref().map(Spanned::span),
                self.graphql.is_empty(),
                "this needs [[api.graphql]] rules",
            ),
            (
                self.identity.as_ref().map(Spanned::span),
                is_program,
                "a `command` gets no headers; it has the person's id in SAYSO_SUBJECT",
            ),
            (command, has_upstream, "give `upstream` or `command`, not both"),
            (
                Some(self.name.span()),
                !has_upstream && !is_program && !self.is_group(),
                "add `upstream`, or for an MCP server that Sayso runs, `command`",
            ),
            (of_program, !is_program, "this key needs a `command`"),
            (
                self.credential.as_ref().map(Spanned::span),
                is_program,
                "a `command` gets no headers; give it the secret in `env`",
            ),
        ];
        match misplaced.into_iter().find(|(span, is_wrong, _)| span.is_some() && *is_wrong) {
            Some((Some(span), _, message)) => Err(ConfigError { span, message: message.into() }),
            _ => Ok(()),
        }
    }

    pub fn compile_mcp(
        &self,
        directory: &Path,
        private: &Private,
        api: &Api,
    ) -> Result<McpSettings, ConfigError> {
        let mut rules = Vec::new();
        for (kind, written) in self.written_rules() {
            rules.extend(group::named(kind, written, api)?);
        }
        Ok(McpSettings {
            program: self
                .command
                .as_ref()
                .map(|it| self.program(it, directory, private))
                .transpose()?,
            origins: self.origins.iter().map(origin).collect::<Result<_, _>>()?,
            has_usual_hold: self.hold.is_none(),
            rules: NamedRules::new(rules),
            group: None,
        })
    }

    pub(super) fn written_rules(&self) -> [(Kind, &[Spanned<RouteConfig<NamePattern>>]); 3] {
        [
            (Kind::Tool, &self.tool),
            (Kind::Prompt, &self.prompt),
            (Kind::Resource, &self.mcp_resource),
        ]
    }
}

fn default_work(
    written: &Spanned<serde_json::Value>,
    own: &Identifier,
    types: &Types,
) -> Result<Instance, ConfigError> {
    let work = types.instance(written.get_ref()).map_err(|why| at(written, why))?;
    if work.work_id().is_some() || work.schema_type().is_plain() {
        return Err(at(written, "a default work has a `boundary`, and no `work_id`"));
    }
    if work.locations().is_some_and(|all| !all.contains(own)) {
        return Err(at(written, format!("`locations` must also list this API, {own}")));
    }
    Ok(work)
}

fn error_body(written: &Spanned<serde_json::Value>) -> Result<serde_json::Value, ConfigError> {
    let shape = written.get_ref();
    if !shape.is_object() || !shape.to_string().contains("{message}") {
        return Err(at(
            written,
            r#"give a table with "{message}" in it, like { error = { message = "{message}" } }"#,
        ));
    }
    Ok(shape.clone())
}

fn origin(written: &Spanned<String>) -> Result<String, ConfigError> {
    let origin = written.get_ref();
    let is_plain = origin.matches('/').count() == 2 && !origin.contains('*');
    let url = Url::parse(origin).ok().filter(|url| url.has_host() && is_plain);
    let url = url.ok_or_else(|| {
        at(written, "write an origin like https://app.example, with no final slash")
    })?;
    // As a browser sends it: in lower case, and without the scheme's usual port.
    Ok(if url.origin().is_tuple() { url.origin().ascii_serialization() } else { origin.clone() })
}
