//! What each fuzz target checks. A `check` panics if its input breaks a property.

pub mod auth;
pub mod bodies;
pub mod imports;
pub mod instances;
mod laws;
pub mod mcp;
pub mod plans;
pub mod routes;
mod routing;
pub mod templates;
mod text;
pub mod types;
