//! An API behind the gateway, as its configuration describes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use sayso_bounds::{Guardrail, Instance, Types};
use sayso_guard::internal::Settings;
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::held::PREFER_CHALLENGE;
use sayso_protocol::{Identifier, Scope};

use super::confinement::Confinement;
use super::mask::Mask;
use super::mcp::{MAX_CALL, McpRule, McpRules};
use super::pattern::below;
use super::route::{Bounds, Inspection};
use super::tree::Routes;

/// One API behind the gateway, checked and ready to serve.
#[derive(Clone)]
pub struct Api {
    pub resource: Identifier,
    pub name: String,
    pub upstream: Upstream,
    pub scopes: BTreeMap<String, ScopeDescription>,
    pub routes: Routes,
    pub mcp: Option<Arc<McpSettings>>,
    pub types: Types,
    pub guardrails: Vec<Guardrail>,
    pub denied_actions: Vec<String>,
    pub default_work: Option<Instance>,
    pub requires_dpop: bool,
    /// The owner's word that the API acts once for each `Idempotency-Key`.
    pub is_idempotent: bool,
    /// How long a call waits for a person. `None` if agents get challenges instead.
    pub hold: Option<Duration>,
}

impl Api {
    pub fn resource(&self) -> &Identifier {
        &self.resource
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for an MCP server that Sayso runs.
    pub fn upstream(&self) -> Option<&Identifier> {
        self.upstream.base.as_ref()
    }

    pub fn scopes(&self) -> Scope {
        let names: Vec<&str> = self.scopes.keys().map(String::as_str).collect();
        names.join(" ").parse().unwrap_or_default()
    }

    pub fn takes(&self, path: &str) -> bool {
        below(&self.resource, path).is_some() && !path.starts_with("/.well-known/")
    }

    /// Of two APIs that take a path, the one that sorts first gets it.
    pub fn precedence(&self) -> std::cmp::Reverse<usize> {
        std::cmp::Reverse(self.resource.path().len())
    }

    /// How long to hold this request, unless its agent can answer a challenge and says so.
    pub fn hold(&self, headers: &http::HeaderMap) -> Option<Duration> {
        let lines = headers.get_all("prefer").into_iter().filter_map(|line| line.to_str().ok());
        let mut preferences = lines.flat_map(|line| line.split(','));
        self.hold
            .filter(|_| !preferences.any(|it| it.trim().eq_ignore_ascii_case(PREFER_CHALLENGE)))
    }

    /// Whether every agent acts there as one account: that of a `credential`, or of a `command`.
    pub fn has_shared_account(&self) -> bool {
        self.upstream.credential.is_some() || self.upstream.base.is_none()
    }

    pub fn is_mcp(&self) -> bool {
        self.mcp.is_some()
    }

    /// For an MCP server, its rules.
    pub fn route_count(&self) -> usize {
        self.routes.iter().len() + self.mcp_rules().len()
    }

    pub fn guard_settings(&self, issuer: &Identifier) -> Settings {
        let profile = |(_, it): (_, &Bounds)| (it.profile_name.clone(), it.profile(issuer));
        Settings {
            name: Some(self.name.clone()),
            scopes: self.scopes.clone(),
            types: self.types.clone(),
            profiles: self.bounds().map(profile).collect(),
            guardrails: self.guardrails.clone(),
            denied_actions: self.denied_actions.clone(),
            default_work: self.default_work.as_ref().map(Instance::to_json),
            requires_dpop: self.requires_dpop,
            has_shared_account: self.has_shared_account(),
            answer_timeout: if self.is_mcp() { MAX_CALL } else { self.upstream.timeout },
            ..Settings::new(self.resource.clone(), issuer.clone())
        }
    }

    fn mcp_rules(&self) -> &[McpRule] {
        self.mcp.as_ref().map_or(&[], |mcp| mcp.rules.all())
    }

    /// Of each route or rule that asks or is bounded, with its `match`.
    pub fn inspections(&self) -> impl Iterator<Item = (String, &Inspection)> {
        let routes =
            self.routes.iter().map(|it| (it.pattern.to_string(), it.inspection.as_deref()));
        let rules = self
            .mcp_rules()
            .iter()
            .map(|it| (it.pattern.to_string(), it.inspection().map(Arc::as_ref)));
        routes.chain(rules).filter_map(|(name, inspection)| Some((name, inspection?)))
    }

    /// Of each bounded route or rule, with its `match`.
    pub fn bounds(&self) -> impl Iterator<Item = (String, &Bounds)> {
        self.inspections().filter_map(|(name, inspection)| Some((name, inspection.bounds()?)))
    }
}

/// The start of each URL at which the API's metadata and keys are published.
pub fn protocol_prefixes(api: &Api) -> Vec<String> {
    sayso_guard::internal::prefixes(&api.resource)
}

#[derive(Clone)]
pub struct Upstream {
    /// `None` for an MCP server that Sayso runs.
    pub base: Option<Identifier>,
    pub credential: Option<Credential>,
    /// How long to wait for an answer to begin. A stream can then last as long as it likes.
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Credential {
    pub name: HeaderName,
    pub value: HeaderValue,
    pub mask: Option<Arc<Mask>>,
}

impl Upstream {
    /// For the operator. An agent is not told where the upstream is.
    pub fn origin(&self) -> Option<String> {
        self.base.as_ref().map(Identifier::origin)
    }
}

/// What an `[[api]]` with `mcp = true` has beyond any other.
#[derive(Clone)]
pub struct McpSettings {
    /// `None` for a server that is reached over HTTP.
    pub program: Option<Program>,
    /// Pages that may call it, beside the resource's own.
    pub origins: Vec<String>,
    pub rules: McpRules,
}

/// A server that speaks over its standard streams.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// Holds each person's folder.
    pub data: PathBuf,
    /// All of its environment, but for the caller's identity and folders.
    pub env: BTreeMap<String, OsString>,
    /// Of the values in `env` that were given as secrets.
    pub mask: Option<Arc<Mask>>,
    /// Without the person's own folder.
    pub confinement: Option<Confinement>,
    /// Made empty before it starts, since only what exists can be allowed.
    pub missing_files: Vec<PathBuf>,
    pub processes: usize,
    pub idle: Duration,
}
