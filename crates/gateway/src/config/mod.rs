//! An `[[api]]` table, and checking it.

mod bounded;
mod lookup;
mod mcp;
mod route;
mod scope;
mod secret;
mod vocabulary;

use std::collections::{BTreeMap, HashSet};
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use route::RouteConfig;
use sayso_bounds::{Instance, Types};
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope, text};
pub use scope::ScopeConfig;
pub use secret::Secret;
use serde::Deserialize;
use toml::Spanned;

use crate::Api;
use crate::mcp::{Pattern as Name, UNRULED_SCOPE, unruled_scope};
use crate::proxy::Upstream;
use crate::request::Pattern;
use crate::route::Route;

const MAX_NAME_CHARS: usize = 80;
const MAX_TIMEOUT_SECONDS: u64 = 3600;
/// Many clients give up on a call after a minute, and the upstream needs its share of that.
const MAX_HOLD_SECONDS: u64 = 25;

/// What is wrong and how to fix it, and where in the file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub span: Range<usize>,
    pub message: String,
}

fn at<T>(place: &Spanned<T>, message: impl ToString) -> ConfigError {
    ConfigError { span: place.span(), message: message.to_string() }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiConfig {
    resource: Identifier,
    name: Spanned<String>,
    upstream: Option<Identifier>,
    timeout: Option<Spanned<u64>>,
    credential: Option<Spanned<CredentialConfig>>,
    #[serde(default)]
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
    #[serde(default)]
    route: Vec<Spanned<RouteConfig<Pattern>>>,
    #[serde(default)]
    guardrail: Vec<Spanned<serde_json::Value>>,
    #[serde(default)]
    denied_actions: Vec<String>,
    default_work: Option<Spanned<serde_json::Value>>,
    hold: Option<Spanned<u64>>,
    #[serde(default)]
    require_dpop: bool,
    #[serde(default)]
    mcp: bool,
    command: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    env: BTreeMap<String, Spanned<toml::Value>>,
    processes: Option<Spanned<usize>>,
    idle: Option<Spanned<u64>>,
    #[serde(default)]
    origins: Vec<Spanned<String>>,
    #[serde(default)]
    tool: Vec<Spanned<RouteConfig<Name>>>,
    #[serde(default)]
    prompt: Vec<Spanned<RouteConfig<Name>>>,
    #[serde(default)]
    mcp_resource: Vec<Spanned<RouteConfig<Name>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CredentialConfig {
    header: String,
    #[serde(default)]
    prefix: String,
    secret: Secret,
}

impl ApiConfig {
    /// `directory` is where the configuration file is.
    pub fn compile(self, directory: &Path, types: &Types) -> Result<Api, ConfigError> {
        check_name(&self.name)?;
        self.check_kind()?;
        let credential = |it: &Spanned<CredentialConfig>| {
            it.get_ref().header(directory).map_err(|why| at(it, why))
        };
        let timeout = seconds(self.timeout.as_ref(), 1..=MAX_TIMEOUT_SECONDS, 30)?;
        let credential = self.credential.as_ref().map(credential).transpose()?;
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
            default_work: self
                .default_work
                .as_ref()
                .map(|it| default_work(it, types))
                .transpose()?,
            hold: (!hold.is_zero()).then_some(hold),
        };
        api.routes = routes(&self.route, &api)?;
        if self.mcp {
            api.mcp = Some(Arc::new(self.compile_mcp(directory, &api)?));
        }
        Ok(api)
    }
}

fn seconds(
    written: Option<&Spanned<u64>>,
    range: RangeInclusive<u64>,
    default: u64,
) -> Result<Duration, ConfigError> {
    match written {
        Some(it) if !range.contains(it.get_ref()) => {
            let (least, most) = range.into_inner();
            Err(at(it, format!("give a number of seconds from {least} to {most}")))
        }
        _ => Ok(Duration::from_secs(written.map_or(default, |it| *it.get_ref()))),
    }
}

/// For the name by which people know a resource.
pub fn check_name(written: &Spanned<String>) -> Result<(), ConfigError> {
    let name = written.get_ref();
    let is_blank = text::plain(name, MAX_NAME_CHARS).is_empty();
    if is_blank || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(at(
            written,
            format!("write a name as one line of 1 to {MAX_NAME_CHARS} characters"),
        ));
    }
    Ok(())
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

fn routes(written: &[Spanned<RouteConfig<Pattern>>], api: &Api) -> Result<Vec<Route>, ConfigError> {
    let mut shapes = HashSet::new();
    let mut routes = Vec::new();
    for config in written {
        let route = route::compile(config, api)?;
        if !shapes.insert(route.pattern.shape()) {
            return Err(at(config, "an earlier route matches the same requests; remove one"));
        }
        routes.push(route);
    }
    routes.sort_by_cached_key(|route| route.pattern.precedence());
    Ok(routes)
}

impl CredentialConfig {
    fn header(&self, directory: &Path) -> Result<(HeaderName, HeaderValue), String> {
        let name =
            self.header.parse().map_err(|_| format!("`{}` is not a header name", self.header))?;
        let value = HeaderValue::try_from(self.prefix.clone() + &self.secret.read(directory)?);
        let mut value = value.map_err(|_| "the credential must be one line of text")?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}
