//! What is configured of an MCP server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Rules;
use crate::confinement::Confinement;
use crate::proxy::Mask;

/// What an `[[api]]` with `mcp = true` has beyond any other.
#[derive(Clone)]
pub struct Settings {
    /// `None` for a server that is reached over HTTP.
    pub program: Option<Program>,
    /// Pages that may call it, beside the resource's own.
    pub origins: Vec<String>,
    pub rules: Rules,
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
