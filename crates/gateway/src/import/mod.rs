//! Drafting configuration for an owner to review, from what an API says of itself.

mod mcp;
mod openapi;
mod writing;

pub use mcp::starter_rules;
pub use openapi::{Imported, OpenApiSettings, import_openapi};
pub use writing::string as toml_string;
