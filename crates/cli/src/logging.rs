//! Logs, which go to standard error as text or as one JSON object a line.

use std::{env, io};

use anyhow::{Context, Result, bail};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(default: LevelFilter) -> Result<()> {
    let setting = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
    let level = match setting("SAYSO_LOG") {
        Some(level) => {
            level.parse().ok().context("set SAYSO_LOG to off, error, warn, info, debug or trace")?
        }
        None => default,
    };
    // Below `warn`, other crates log what they send, which can be a secret.
    let filter =
        Targets::new().with_target("sayso", level).with_default(level.min(LevelFilter::WARN));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        // Its report of a failed write would panic on the same closed pipe.
        .log_internal_errors(false);
    let lines = match setting("SAYSO_LOG_FORMAT").as_deref() {
        None | Some("text") => lines.boxed(),
        Some("json") => lines.json().flatten_event(true).with_span_list(false).boxed(),
        Some(_) => bail!("set SAYSO_LOG_FORMAT to text or json"),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(())
}
