//! Sayso's gateway: the guard in front of an unmodified HTTP API or MCP server, from
//! configuration alone. Imports point down: `front`, `pipeline`, `upstream`, `rules`.
//!
//! This crate is internal. Its items can change in any release.

mod front;
mod members;
mod pipeline;
mod rules;
mod upstream;

pub use front::explain::{Decision, Explanation, Sample, api_for, explain};
pub use front::hosts::Aliases;
pub use front::import::draft::{ImportSettings, Imported};
pub use front::import::{graphql::import_graphql, openapi::import_openapi};
pub use front::import::{starter_rules, string as toml_string};
pub use front::mcp::group::review::survey;
pub use front::{Gateway, SCHEMA as MCP_SCHEMA, end_mcp_handles};
pub use rules::api::{Api, protocol_prefixes};
pub use rules::config::account::{AccountConfig, AccountKind, destination};
pub use rules::config::api::ApiConfig;
pub use rules::config::members::MAX_SERVER_NAME_CHARS;
pub use rules::config::reach::Private;
pub use rules::config::upstream::UpstreamUrl;
pub use rules::config::{ConfigError, SEALING_KEY, ScopeConfig, Secret, check_name, seal};
pub use rules::confinement::{Access, Confinement, Support, real_path};
pub use sayso_guard::internal::{
    Parts, SCHEMA, count_unknown, find_charge, list_charges, refund, settle,
};
pub use sayso_guard::{Billing, ChargeFilter, ChargeRecord, Outcome, Refund};
pub use upstream::identity::Visitor;
pub use upstream::wire::headers::{SESSION_HEADER, VERSION_HEADER, of_line as mcp_headers};

/// For the targets in `fuzz/`.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::front::graphql::read as graphql;
    pub use crate::front::reading::Reading;
    pub use crate::front::reading::{call, refuse_overrides, route, safe_body};
    pub use crate::pipeline::facts::gather;
    pub use crate::pipeline::facts::{lookup::LookupSource, sources::Inspected};
    pub use crate::rules::mask::Mask;
    pub use crate::rules::route::{BodyFormat, Branch, Lookup, Need, Route};
    pub use crate::rules::{pattern::below, template::Template};
    pub use crate::upstream::NotFound;
    pub use crate::upstream::links::rewrite as rewrite_links;
    pub use crate::upstream::wire::{event::Event, message::Incoming, message::admit};
}
