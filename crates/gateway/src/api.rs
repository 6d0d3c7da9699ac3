//! An API behind the gateway, as its configuration describes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sayso_bounds::{Guardrail, Instance, Types};
use sayso_guard::{Guard, GuardBuilder};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::held::PREFER_CHALLENGE;
use sayso_protocol::{Identifier, Scope};

use crate::{mcp, proxy, request, route};

/// One API behind the gateway, checked and ready to serve.
#[derive(Clone)]
pub struct Api {
    pub(crate) resource: Identifier,
    pub(crate) name: String,
    pub(crate) upstream: proxy::Upstream,
    pub(crate) scopes: BTreeMap<String, ScopeDescription>,
    pub(crate) routes: Vec<route::Route>,
    pub(crate) mcp: Option<Arc<mcp::Settings>>,
    pub(crate) types: Types,
    pub(crate) guardrails: Vec<Guardrail>,
    pub(crate) denied_actions: Vec<String>,
    pub(crate) default_work: Option<Instance>,
    pub(crate) requires_dpop: bool,
    /// The owner's word that the API acts once for each `Idempotency-Key`.
    pub(crate) is_idempotent: bool,
    /// How long a call waits for a person. `None` if agents get challenges instead.
    pub(crate) hold: Option<Duration>,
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

    pub(crate) fn takes(&self, path: &str) -> bool {
        request::below(&self.resource, path).is_some() && !path.starts_with("/.well-known/")
    }

    /// Of two APIs that take a path, the one that sorts first gets it.
    pub(crate) fn precedence(&self) -> std::cmp::Reverse<usize> {
        std::cmp::Reverse(self.resource.path().len())
    }

    /// How long to hold this request, unless its agent can answer a challenge and says so.
    pub(crate) fn hold(&self, headers: &http::HeaderMap) -> Option<Duration> {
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
        self.routes.len() + self.mcp_rules().len()
    }

    /// The guard that enforces it, ready to be started.
    pub(crate) fn guard(&self, issuer: &Identifier) -> GuardBuilder {
        let mut builder = Guard::builder(self.resource.clone(), issuer.clone())
            .name(&self.name)
            .types(self.types.clone())
            .require_dpop(self.requires_dpop)
            .shared_account(self.has_shared_account())
            .answer_timeout(if self.mcp.is_some() { mcp::MAX_CALL } else { self.upstream.timeout });
        for (name, description) in &self.scopes {
            builder = builder.scope(name, description.clone());
        }
        for (_, bounds) in self.bounds() {
            builder = builder.profile(&bounds.profile_name, bounds.profile(issuer));
        }
        builder =
            self.guardrails.iter().cloned().fold(builder, |builder, it| builder.guardrail(it));
        builder = self.denied_actions.iter().fold(builder, |builder, it| builder.deny_action(it));
        self.default_work.iter().fold(builder, |builder, it| builder.default_work(it))
    }

    fn mcp_rules(&self) -> &[mcp::Rule] {
        self.mcp.as_ref().map_or(&[], |mcp| mcp.rules.all())
    }

    /// Of each route or rule that asks or is bounded, with its `match`.
    pub(crate) fn inspections(&self) -> impl Iterator<Item = (String, &route::Inspection)> {
        let routes =
            self.routes.iter().map(|it| (it.pattern.to_string(), it.inspection.as_deref()));
        let rules = self
            .mcp_rules()
            .iter()
            .map(|it| (it.pattern.to_string(), it.inspection().map(Arc::as_ref)));
        routes.chain(rules).filter_map(|(name, inspection)| Some((name, inspection?)))
    }

    /// Of each bounded route or rule, with its `match`.
    pub(crate) fn bounds(&self) -> impl Iterator<Item = (String, &route::Bounds)> {
        self.inspections().filter_map(|(name, inspection)| Some((name, inspection.bounds()?)))
    }
}

/// The start of each URL at which the API's metadata and keys are published.
pub fn protocol_prefixes(api: &Api) -> Vec<String> {
    sayso_guard::internal::prefixes(&api.resource)
}
