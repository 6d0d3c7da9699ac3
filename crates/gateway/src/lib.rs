//! Sayso's gateway: the guard in front of an unmodified HTTP API or MCP server, from
//! configuration alone.
//!
//! This crate is internal. Its items can change in any release.
//!
//! A request is matched to a route, read strictly, turned into facts and then into a rule for the
//! guard, and forwarded if the guard permits it.

mod aliases;
mod config;
mod explain;
mod facts;
mod mcp;
mod openapi;
mod proxy;
mod request;
mod route;
mod serve;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use aliases::Aliases;
pub use config::{ApiConfig, ConfigError, ScopeConfig, Secret, check_name};
pub use explain::{Decision, Explanation, Sample, api_for, explain};
pub use mcp::{SCHEMA as MCP_SCHEMA, starter_rules};
pub use openapi::{Imported, OpenApiSettings, import_openapi};
use sayso_bounds::{Guardrail, Instance, Types};
pub use sayso_guard::Outcome;
pub use sayso_guard::internal::{Parts, SCHEMA, count_unknown, settle_unknown, unknown_charges};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::held::PREFER_CHALLENGE;
use sayso_protocol::{Identifier, Scope};
pub use serve::Gateway;

/// For the targets in `fuzz/`.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::facts::rehearsal::Rehearsal;
    pub use crate::facts::{Lookup, Template};
    pub use crate::request::{
        BodyFormat, Inspected, below, find_route, refuse_overrides, safe_body,
    };
    pub use crate::route::{Inspection, Need, Route};
}

/// One API behind the gateway, checked and ready to serve.
#[derive(Clone)]
pub struct Api {
    resource: Identifier,
    name: String,
    upstream: proxy::Upstream,
    scopes: BTreeMap<String, ScopeDescription>,
    routes: Vec<route::Route>,
    mcp: Option<Arc<mcp::Settings>>,
    types: Types,
    guardrails: Vec<Guardrail>,
    denied_actions: Vec<String>,
    default_work: Option<Instance>,
    requires_dpop: bool,
    /// How long a call waits for a person. `None` if agents get challenges instead.
    hold: Option<Duration>,
}

impl Api {
    pub fn resource(&self) -> &Identifier {
        &self.resource
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn scopes(&self) -> Scope {
        let names: Vec<&str> = self.scopes.keys().map(String::as_str).collect();
        names.join(" ").parse().unwrap_or_default()
    }

    fn takes(&self, path: &str) -> bool {
        request::below(&self.resource, path).is_some() && !path.starts_with("/.well-known/")
    }

    /// Of two APIs that take a path, the one that sorts first gets it.
    fn precedence(&self) -> std::cmp::Reverse<usize> {
        std::cmp::Reverse(self.resource.path().len())
    }

    /// How long to hold this request, unless its agent can answer a challenge and says so.
    fn hold(&self, headers: &http::HeaderMap) -> Option<Duration> {
        let lines = headers.get_all("prefer").into_iter().filter_map(|line| line.to_str().ok());
        let mut preferences = lines.flat_map(|line| line.split(','));
        self.hold
            .filter(|_| !preferences.any(|it| it.trim().eq_ignore_ascii_case(PREFER_CHALLENGE)))
    }

    pub fn is_mcp(&self) -> bool {
        self.mcp.is_some()
    }

    /// For an MCP server, its rules.
    pub fn route_count(&self) -> usize {
        self.routes.len() + self.mcp_rules().len()
    }

    fn mcp_rules(&self) -> &[mcp::Rule] {
        self.mcp.as_ref().map_or(&[], |mcp| mcp.rules.all())
    }

    fn bounds(&self) -> impl Iterator<Item = &route::Bounds> {
        let of_routes = self.routes.iter().filter_map(|route| route.inspection.as_ref());
        let of_rules = self.mcp_rules().iter().filter_map(mcp::Rule::inspection);
        of_routes.chain(of_rules).filter_map(route::Inspection::bounds)
    }
}

/// The start of each URL at which the API's metadata and keys are published.
pub fn protocol_prefixes(api: &Api) -> Vec<String> {
    sayso_guard::internal::prefixes(&api.resource)
}
