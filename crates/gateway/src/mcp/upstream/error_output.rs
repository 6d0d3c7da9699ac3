//! A program's standard error, which goes to the log within a budget and without its secrets.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sayso_protocol::text;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use crate::mcp::lock;

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: u32 = 200;
const MAX_LINE_CHARS: usize = 1000;
const MAX_LINE_BYTES: usize = 4 * MAX_LINE_CHARS;
/// A shorter line of a secret, such as `}`, is no secret.
const MIN_PART_BYTES: usize = 8;
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One for all the processes of a server, so that restarting gains nothing.
pub struct ErrorOutput {
    api: String,
    /// Each way in which a secret may be written, longest first.
    secrets: Vec<String>,
    budget: Mutex<Budget>,
}

struct Budget {
    since: Instant,
    lines: u32,
}

impl ErrorOutput {
    pub fn new(api: &str, secrets: &[String]) -> Self {
        let mut secrets = Vec::from_iter(secrets.iter().flat_map(|it| spellings(it)));
        secrets.sort_by_key(|it| Reverse(it.len()));
        let budget = Mutex::new(Budget { since: Instant::now(), lines: 0 });
        Self { api: api.to_owned(), secrets, budget }
    }

    /// Gives the last line that is not blank.
    pub async fn log(&self, stderr: ChildStderr) -> Option<String> {
        let (mut reader, mut line, mut last) = (BufReader::new(stderr), Vec::new(), Vec::new());
        let (mut is_start, limit) = (true, self.read_limit() as u64);
        while (&mut reader).take(limit).read_until(b'\n', &mut line).await.is_ok_and(|it| it > 0) {
            let is_end = line.ends_with(b"\n");
            if is_start && !line.trim_ascii().is_empty() {
                if self.has_budget() {
                    tracing::info!(
                        api = self.api,
                        line = self.clean(&line),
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
        (!last.is_empty()).then(|| self.clean(&last))
    }

    /// A secret that starts in the part of a line that is kept ends within this.
    fn read_limit(&self) -> usize {
        MAX_LINE_BYTES + self.secrets.first().map_or(0, String::len)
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

    fn clean(&self, line: &[u8]) -> String {
        let (mut rest, mut kept) = (line, Vec::new());
        while let Some((first, others)) = rest.split_first()
            && line.len() - rest.len() < MAX_LINE_BYTES
        {
            match self.secrets.iter().find_map(|it| rest.strip_prefix(it.as_bytes())) {
                Some(after) => {
                    kept.extend(b"[secret]");
                    rest = after;
                }
                None => {
                    kept.push(*first);
                    rest = others;
                }
            }
        }
        text::plain(&String::from_utf8_lossy(&kept), MAX_LINE_CHARS)
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let in_json = Value::from(secret).to_string();
    let in_json = in_json.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(secret);
    let in_url = utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string();
    let lines = secret.lines().map(str::trim).filter(|it| it.len() >= MIN_PART_BYTES);
    [secret, in_json, &in_url].into_iter().chain(lines).map(str::to_owned).collect()
}
