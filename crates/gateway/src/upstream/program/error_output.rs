//! A program's standard error, which goes to the log within a budget and without its secrets.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sayso_protocol::text;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use crate::members::lock;
use crate::rules::mask;
use crate::rules::mask::Mask;

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: u32 = 200;
const MAX_LINE_CHARS: usize = 1000;
const MAX_LINE_BYTES: usize = 4 * MAX_LINE_CHARS;
/// A secret that starts in the part of a line that is kept ends within this.
const READ_LIMIT: u64 = 64 * 1024;

/// One for all the processes of a server, so that restarting gains nothing.
pub struct ErrorOutput {
    api: String,
    mask: Option<Arc<Mask>>,
    budget: Mutex<Budget>,
}

struct Budget {
    since: Instant,
    lines: u32,
}

impl ErrorOutput {
    pub fn new(api: &str, mask: Option<Arc<Mask>>) -> Self {
        let budget = Mutex::new(Budget { since: Instant::now(), lines: 0 });
        Self { api: api.to_owned(), mask, budget }
    }

    /// Gives the last line that is not blank. `own` masks the person's credential.
    pub async fn log(&self, stderr: ChildStderr, own: Option<&Mask>) -> Option<String> {
        let (mut reader, mut line, mut last) = (BufReader::new(stderr), Vec::new(), Vec::new());
        let mut is_start = true;
        while (&mut reader)
            .take(READ_LIMIT)
            .read_until(b'\n', &mut line)
            .await
            .is_ok_and(|it| it > 0)
        {
            let is_end = line.ends_with(b"\n");
            if is_start && !line.trim_ascii().is_empty() {
                if self.has_budget() {
                    tracing::info!(
                        api = self.api,
                        line = self.clean(&line, own),
                        "the MCP server wrote"
                    );
                }
                std::mem::swap(&mut last, &mut line);
            }
            is_start = is_end;
            line.clear();
            // Reading from the buffer never yields.
            tokio::task::coop::consume_budget().await;
        }
        (!last.is_empty()).then(|| self.clean(&last, own))
    }

    fn has_budget(&self) -> bool {
        let mut budget = lock(&self.budget);
        if budget.since.elapsed() >= WINDOW {
            *budget = Budget { since: Instant::now(), lines: 0 };
        }
        budget.lines = budget.lines.saturating_add(1);
        if budget.lines == LINES_PER_WINDOW + 1 {
            tracing::warn!(
                api = self.api,
                "the MCP server wrote over {LINES_PER_WINDOW} lines in a minute; the rest of that \
                 minute is left out"
            );
        }
        budget.lines <= LINES_PER_WINDOW
    }

    fn clean(&self, line: &[u8], own: Option<&Mask>) -> String {
        let line = mask::apply_all(line, [self.mask.as_deref(), own]);
        let kept = line.get(..MAX_LINE_BYTES).unwrap_or(&line);
        text::plain(&String::from_utf8_lossy(kept), MAX_LINE_CHARS)
    }
}
