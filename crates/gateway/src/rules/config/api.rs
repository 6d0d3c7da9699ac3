//! An `[[api]]` table, and checking it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use http::HeaderValue;
use sayso_bounds::{Instance, Types};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::reach::Private;
use super::route::RouteConfig;
use super::{ConfigError, ScopeConfig, Secret, at, check_name, route, seconds};
use crate::rules::api::{Api, Credential, McpSettings, Upstream};
use crate::rules::mask::Mask;
use crate::rules::mcp::{Kind, McpRule, McpRules, NamePattern, Treatment, UNRULED_SCOPE};
use crate::rules::pattern::Pattern;
use crate::rules::tree::Routes;
use crate::rules::{mask, mcp};

const MAX_TIMEOUT_SECONDS: u64 = 3600;
/// Many clients give up on a call after a minute, and the upstream needs its share of that.
const MAX_HOLD_SECONDS: u64 = 25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiConfig {
    resource: Identifier,
    pub(super) name: Spanned<String>,
    pub(super) upstream: Option<Identifier>,
    timeout: Option<Spanned<u64>>,
    pub(super) credential: Option<Spanned<CredentialConfig>>,
    /// Who may connect. The server decides that, so its configuration reads this.
    pub allow: Option<Spanned<toml::Value>>,
    #[serde(default)]
    idempotent: bool,
    #[serde(default)]
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
    #[serde(default)]
    pub(super) route: Vec<Spanned<RouteConfig<Pattern>>>,
    #[serde(default)]
    guardrail: Vec<Spanned<serde_json::Value>>,
    #[serde(default)]
    denied_actions: Vec<String>,
    default_work: Option<Spanned<serde_json::Value>>,
    hold: Option<Spanned<u64>>,
    #[serde(default)]
    require_dpop: bool,
    #[serde(default)]
    pub(super) mcp: bool,
    pub(super) command: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, Spanned<toml::Value>>,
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
}

impl ApiConfig {
    /// For a table that stands alone in `directory`.
    pub fn compile(self, directory: &Path, types: &Types) -> Result<Api, ConfigError> {
        self.compile_in(directory, &Private::in_folder(directory), types)
    }

    /// `directory` is where the configuration file is.
    pub fn compile_in(
        self,
        directory: &Path,
        private: &Private,
        types: &Types,
    ) -> Result<Api, ConfigError> {
        check_name(&self.name)?;
        self.check_kind()?;
        let credential = |it: &Spanned<CredentialConfig>| {
            it.get_ref().read(directory).map_err(|why| at(it, why))
        };
        let timeout = seconds(self.timeout.as_ref(), 1..=MAX_TIMEOUT_SECONDS, 30)?;
        let credential = self.credential.as_ref().map(credential).transpose()?;
        let scopes = self.scopes()?;
        let guardrail = |it: &Spanned<_>| types.guardrail(it.get_ref()).map_err(|why| at(it, why));
        let usual_hold = if self.mcp { MAX_HOLD_SECONDS } else { 0 };
        let hold = seconds(self.hold.as_ref(), 0..=MAX_HOLD_SECONDS, usual_hold)?;
        let mut api = Api {
            resource: self.resource.clone(),
            name: self.name.get_ref().clone(),
            upstream: Upstream { base: self.upstream.clone(), credential, timeout },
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
                .map(|it| default_work(it, types))
                .transpose()?,
            hold: (!hold.is_zero()).then_some(hold),
        };
        api.routes = Routes::new(route::compile_all(&self.route, &api)?);
        if self.mcp {
            api.mcp = Some(Arc::new(self.compile_mcp(directory, private, &api)?));
        }
        Ok(api)
    }

    fn scopes(&self) -> Result<BTreeMap<String, ScopeDescription>, ConfigError> {
        let mut scopes =
            BTreeMap::from_iter(self.mcp.then(|| (UNRULED_SCOPE.to_owned(), mcp::unruled_scope())));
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
        let of_mcp = self.written_rules().next().map(|(_, rule)| rule.span());
        let of_mcp = of_mcp.or(self.origins.first().map(Spanned::span));
        let command = self.command.as_ref().map(Spanned::span);
        let (is_program, has_upstream) = (command.is_some(), self.upstream.is_some());
        let misplaced = [
            (of_mcp.or(command.clone()), !self.mcp, "this is for an MCP server; add `mcp = true`"),
            (
                self.route.first().map(Spanned::span),
                self.mcp,
                "an MCP server has no routes; use [[api.tool]]",
            ),
            (command, has_upstream, "give `upstream` or `command`, not both"),
            (
                Some(self.name.span()),
                !has_upstream && !is_program,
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
        let mut rules: Vec<McpRule> = Vec::new();
        for (kind, written) in self.written_rules() {
            let rule = rule(kind, written, api)?;
            if rules.iter().any(|other| other.kind == kind && other.pattern == rule.pattern) {
                return Err(at(written, "an earlier rule has the same `match`; remove one"));
            }
            rules.push(rule);
        }
        Ok(McpSettings {
            program: self
                .command
                .as_ref()
                .map(|it| self.program(it, directory, private))
                .transpose()?,
            origins: self.origins.iter().map(origin).collect::<Result<_, _>>()?,
            rules: McpRules::new(rules),
        })
    }

    fn written_rules(&self) -> impl Iterator<Item = (Kind, &Spanned<RouteConfig<NamePattern>>)> {
        [
            (Kind::Tool, &self.tool),
            (Kind::Prompt, &self.prompt),
            (Kind::Resource, &self.mcp_resource),
        ]
        .into_iter()
        .flat_map(|(kind, rules)| rules.iter().map(move |rule| (kind, rule)))
    }
}

fn default_work(
    written: &Spanned<serde_json::Value>,
    types: &Types,
) -> Result<Instance, ConfigError> {
    let work = types.instance(written.get_ref()).map_err(|why| at(written, why))?;
    if work.locations().is_some() || work.work_id().is_some() || work.schema_type().is_plain() {
        return Err(at(
            written,
            "a default work has a `boundary`, and no `locations` or `work_id`",
        ));
    }
    Ok(work)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialConfig {
    header: String,
    #[serde(default)]
    prefix: String,
    secret: Secret,
}

impl CredentialConfig {
    /// The header, and what keeps it out of answers.
    pub fn read(&self, directory: &Path) -> Result<Credential, String> {
        let name =
            self.header.parse().map_err(|_| format!("`{}` is not a header name", self.header))?;
        let secret = self.secret.read(directory)?;
        let value = HeaderValue::try_from(self.prefix.clone() + &secret);
        let mut value = value.map_err(|_| "the credential must be one line of text")?;
        value.set_sensitive(true);
        Ok(Credential { name, value, mask: Mask::new(mask::secrets_in(&self.prefix, &secret))? })
    }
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

fn rule(
    kind: Kind,
    written: &Spanned<RouteConfig<NamePattern>>,
    api: &Api,
) -> Result<McpRule, ConfigError> {
    let config = written.get_ref();
    let (pattern, error_is_refusal) = (config.pattern.clone(), config.error_is_refusal);
    let treatment = if config.hidden {
        if config.safe || config.is_judged() {
            return Err(at(
                written,
                "a hidden one takes only `match` and `hidden`; remove the rest",
            ));
        }
        Treatment::Hidden
    } else {
        let shape = format!("{} {} {}", kind.noun(), pattern.is_prefix, pattern.text);
        let inspection = RouteConfig::inspection(written, &shape, Vec::new(), api, true)?;
        inspection.map_or(Treatment::Safe, |it| Treatment::Judged(it.into()))
    };
    Ok(McpRule { kind, pattern, treatment, error_is_refusal })
}
