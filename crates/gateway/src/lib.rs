//! Sayso's gateway: the guard in front of an unmodified HTTP API or MCP server, from
//! configuration alone.
//!
//! This crate is internal. Its items can change in any release.
//!
//! A request is matched to a route, read strictly, turned into facts and then into a rule for the
//! guard, and forwarded if the guard permits it.

mod agent;
mod aliases;
mod api;
mod config;
mod confinement;
mod explain;
mod facts;
mod idempotency;
mod import;
mod judged;
mod lane;
mod mcp;
mod members;
mod proxy;
mod request;
mod route;
mod serve;
mod storage;
mod warnings;

pub use aliases::Aliases;
pub use api::{Api, protocol_prefixes};
pub use config::{ApiConfig, ConfigError, Private, ScopeConfig, Secret, check_name};
pub use confinement::{Access, Confinement, Support};
pub use explain::{Decision, Explanation, Sample, api_for, explain};
pub use import::{Imported, OpenApiSettings, import_openapi, starter_rules, toml_string};
pub use sayso_guard::Outcome;
pub use sayso_guard::internal::{Parts, SCHEMA, count_unknown, settle_unknown, unknown_charges};
pub use serve::Gateway;
pub use storage::{SCHEMA as MCP_SCHEMA, end_mcp_handles};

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
