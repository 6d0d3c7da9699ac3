//! An `[[api]]` table, and checking it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sayso_bounds::{Instance, Types};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope};
use serde::Deserialize;
use toml::Spanned;

use super::credential::CredentialConfig;
use super::route::{self, RouteConfig};
use super::{ConfigError, Private, ScopeConfig, at, check_name, seconds};
use crate::Api;
use crate::mcp::{Pattern as Name, UNRULED_SCOPE, unruled_scope};
use crate::proxy::Upstream;
use crate::request::Pattern;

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
    pub(super) tool: Vec<Spanned<RouteConfig<Name>>>,
    #[serde(default)]
    pub(super) prompt: Vec<Spanned<RouteConfig<Name>>>,
    #[serde(default)]
    pub(super) mcp_resource: Vec<Spanned<RouteConfig<Name>>>,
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
            routes: Vec::new(),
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
        api.routes = route::compile_all(&self.route, &api)?;
        if self.mcp {
            api.mcp = Some(Arc::new(self.compile_mcp(directory, private, &api)?));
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
