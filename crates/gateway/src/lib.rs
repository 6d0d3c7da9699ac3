//! Sayso's gateway: the guard in front of an unmodified HTTP API, from configuration alone.
//!
//! This crate is internal. Its items can change in any release.
//!
//! A request is matched to a route, read strictly, turned into facts and then into a rule for the
//! guard, and forwarded if the guard permits it.

mod config;
mod facts;
mod proxy;
mod request;
mod route;
mod serve;

use std::collections::BTreeMap;

pub use config::{ApiConfig, ConfigError, ScopeConfig, Secret, check_name};
use sayso_bounds::{Guardrail, Types};
pub use sayso_guard::Outcome;
pub use sayso_guard::internal::{Parts, SCHEMA, count_unknown, settle_unknown, unknown_charges};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::{Identifier, Scope};
pub use serve::Gateway;

/// For the targets in `fuzz/`.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::facts::Template;
    pub use crate::facts::rehearsal::Rehearsal;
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
    types: Types,
    guardrails: Vec<Guardrail>,
    denied_actions: Vec<String>,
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

    pub fn route_count(&self) -> usize {
        self.routes.len()
    }
}

/// The start of each URL at which the API's metadata and keys are published.
pub fn protocol_prefixes(api: &Api) -> Vec<String> {
    sayso_guard::internal::prefixes(&api.resource)
}
