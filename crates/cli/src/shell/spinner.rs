//! Telling the user, on standard error, that a request waits for approval.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use sayso_agent::Waiting;

use crate::output;

const TICK: Duration = Duration::from_millis(100);

/// It draws only on a terminal, and clears itself when dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(waiting: &Waiting) -> Self {
        let place = waiting.url().map_or("in Sayso".to_owned(), |url| format!("at {url}"));
        let (reason, left) = (waiting.reason(), waiting.expires_in());
        output::note(format!("{reason}\nDecide within {} {place}", minutes(left)));

        let began = Instant::now();
        let style = ProgressStyle::with_template("{spinner} Waiting for approval, {left} left")
            .unwrap_or_else(|_| ProgressStyle::default_spinner())
            .with_key("left", move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
                let _ = write!(line, "{}", minutes(left.saturating_sub(began.elapsed())));
            });
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(TICK);
        Self(bar)
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn minutes(span: Duration) -> String {
    format!("{}:{:02}", span.as_secs() / 60, span.as_secs() % 60)
}
