//! Lines that wait for a slow reader of standard error. Beyond a bound they are dropped and counted.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const MAX_BYTES: usize = 1024 * 1024;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { is_used: false, lines: VecDeque::new(), bytes: 0, dropped: 0 });
static ADDED: Condvar = Condvar::new();
static EMPTIED: Condvar = Condvar::new();

struct Backlog {
    is_used: bool,
    lines: VecDeque<String>,
    /// With those that are being written.
    bytes: usize,
    dropped: u64,
}

fn backlog() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() -> io::Result<()> {
    // A file has no reader to wait for, and written directly it lacks nothing after a crash.
    if !is_file() {
        thread::Builder::new().name("log".to_owned()).spawn(write_all)?;
        backlog().is_used = true;
    }
    Ok(())
}

pub fn write(line: String) {
    let mut backlog = backlog();
    if !backlog.is_used {
        drop(backlog);
        let _ = io::stderr().write_all(line.as_bytes());
    } else if backlog.bytes >= MAX_BYTES {
        backlog.dropped += 1;
    } else {
        backlog.bytes += line.len();
        backlog.lines.push_back(line);
        ADDED.notify_one();
    }
}

pub fn dropped_lines() -> u64 {
    backlog().dropped
}

/// Waits for the reader, but not for long.
pub fn flush() {
    drop(EMPTIED.wait_timeout_while(backlog(), FLUSH_PATIENCE, |it| it.bytes > 0));
}

fn write_all() {
    let mut reported = 0;
    loop {
        let waiting = ADDED.wait_while(backlog(), |it| it.lines.is_empty());
        let lines = std::mem::take(&mut waiting.unwrap_or_else(PoisonError::into_inner).lines);
        let mut unreported = 0;
        for line in lines {
            // One write for each line, so that another process on the same pipe cannot split it.
            let _ = io::stderr().write_all(line.as_bytes());
            let mut backlog = backlog();
            backlog.bytes -= line.len();
            unreported = if backlog.bytes < MAX_BYTES / 2 { backlog.dropped - reported } else { 0 };
        }
        if unreported > 0 {
            reported += unreported;
            tracing::warn!(lines = unreported, "the log was not read, so lines were dropped");
        }
        EMPTIED.notify_all();
    }
}

#[cfg(unix)]
fn is_file() -> bool {
    use std::os::fd::AsFd;
    let stderr = io::stderr().as_fd().try_clone_to_owned().map(std::fs::File::from);
    stderr.and_then(|it| it.metadata()).is_ok_and(|it| it.is_file())
}

#[cfg(not(unix))]
fn is_file() -> bool {
    false
}
