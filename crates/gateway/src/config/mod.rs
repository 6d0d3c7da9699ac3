//! An `[[api]]` table, and checking it.

mod bounded;
mod route;
mod scope;
mod secret;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;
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
use crate::proxy::Upstream;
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
    upstream: Identifier,
    timeout: Option<Spanned<u64>>,
    credential: Option<Spanned<CredentialConfig>>,
    #[serde(default)]
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
    #[serde(default)]
    route: Vec<Spanned<RouteConfig>>,
    #[serde(default)]
    guardrail: Vec<Spanned<serde_json::Value>>,
    #[serde(default)]
    denied_actions: Vec<String>,
    default_work: Option<Spanned<serde_json::Value>>,
    hold: Option<Spanned<u64>>,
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
        let credential = |it: &Spanned<CredentialConfig>| {
            it.get_ref().header(directory).map_err(|why| at(it, why))
        };
        let timeout = match &self.timeout {
            Some(it) if !(1..=MAX_TIMEOUT_SECONDS).contains(it.get_ref()) => {
                return Err(at(
                    it,
                    format!("give a number of seconds from 1 to {MAX_TIMEOUT_SECONDS}"),
                ));
            }
            given => Duration::from_secs(given.as_ref().map_or(30, |it| *it.get_ref())),
        };
        let credential = self.credential.as_ref().map(credential).transpose()?;
        let mut scopes = BTreeMap::new();
        for (key, ScopeConfig(description)) in self.scope {
            let name = key.get_ref();
            if name == MINIMAL_SCOPE || !name.parse().is_ok_and(|scope: Scope| scope.contains(name))
            {
                return Err(at(
                    &key,
                    format!("`{name}` cannot be a scope; use a name like orders.write"),
                ));
            }
            scopes.insert(key.into_inner(), description);
        }
        let guardrail = |it: &Spanned<_>| types.guardrail(it.get_ref()).map_err(|why| at(it, why));
        let hold = match &self.hold {
            Some(it) if *it.get_ref() > MAX_HOLD_SECONDS => {
                return Err(at(
                    it,
                    format!("give a number of seconds from 0 to {MAX_HOLD_SECONDS}"),
                ));
            }
            given => given.as_ref().map_or(0, |it| *it.get_ref()),
        };
        let mut api = Api {
            resource: self.resource,
            name: self.name.into_inner(),
            upstream: Upstream { base: self.upstream, credential, timeout },
            scopes,
            routes: Vec::new(),
            types: types.clone(),
            guardrails: self.guardrail.iter().map(guardrail).collect::<Result<_, _>>()?,
            denied_actions: self.denied_actions,
            default_work: self
                .default_work
                .as_ref()
                .map(|it| default_work(it, types))
                .transpose()?,
            hold: (hold > 0).then(|| Duration::from_secs(hold)),
        };
        api.routes = routes(&self.route, &api)?;
        Ok(api)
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

fn routes(written: &[Spanned<RouteConfig>], api: &Api) -> Result<Vec<Route>, ConfigError> {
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
