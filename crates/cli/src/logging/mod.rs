//! Logs, which go to standard error as text or as one JSON object a line.

mod backlog;

use std::io::{self, Write};
use std::{env, panic};

use anyhow::{Context, Result, bail};
pub use backlog::{dropped_lines, flush};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output;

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
        .with_target(false)
        // Its report of a failed write would panic on the same closed pipe.
        .log_internal_errors(false);
    let lines = match setting("SAYSO_LOG_FORMAT").as_deref() {
        None | Some("text") => lines.with_writer(|| Lines(output::on_one_line)).boxed(),
        Some("json") => lines
            .with_writer(|| Lines(output::visible_json))
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        Some(_) => bail!("set SAYSO_LOG_FORMAT to text or json"),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(())
}

/// From here on, nothing waits for the reader of standard error. Call [`flush`] before exiting.
pub fn never_block() -> io::Result<()> {
    panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    backlog::start()
}

/// After all that has been logged so far.
pub fn last_words(text: &str) {
    backlog::write(format!("{}\n", output::visible(text)));
}

/// Each write is one event, which the function makes safe to show.
struct Lines(fn(&str) -> String);

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event);
        backlog::write(self.0(line.trim_end_matches('\n')) + "\n");
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
