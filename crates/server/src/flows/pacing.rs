//! How often agents poll and how many streams they hold. These limits protect this process, so
//! they are counted in its memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Memory;

use crate::model::error::{Error, Result};

const REMEMBERED_REQUESTS: usize = 100_000;
const RETRY_WHEN_FULL: Duration = Duration::from_secs(5);

type Counts = Arc<Mutex<HashMap<String, u32>>>;

pub struct Pacing {
    polls: Memory<LastPoll>,
    streams: Counts,
}

#[derive(Clone, Copy)]
struct LastPoll {
    next_allowed: Timestamp,
    was_too_early: bool,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { polls: Memory::new(REMEMBERED_REQUESTS), streams: Counts::default() }
    }
}

impl Pacing {
    pub fn poll(&self, approval_id: &str, interval: Duration, now: Timestamp) -> Result<()> {
        // A fifth early is allowed: a client's timer starts before its request arrives.
        let poll = match self.polls.get(approval_id) {
            Some(last) if now < last.next_allowed => LastPoll { was_too_early: true, ..last },
            _ => LastPoll { next_allowed: now + interval * 4 / 5, was_too_early: false },
        };
        self.polls.insert(approval_id.into(), poll, poll.next_allowed, now);
        self.require_calm(approval_id, interval, now)
    }

    /// A client that was told to slow down cannot open a stream in the meantime either.
    pub fn require_calm(
        &self,
        approval_id: &str,
        interval: Duration,
        now: Timestamp,
    ) -> Result<()> {
        match self.polls.get(approval_id) {
            Some(last) if last.was_too_early && now < last.next_allowed => {
                Err(Error::SlowDown("wait `poll_interval` seconds between polls", interval))
            }
            _ => Ok(()),
        }
    }

    /// Takes one of the `limit` places that `owner` has for streams.
    pub fn open_stream(&self, owner: &str, limit: u32) -> Result<StreamPlace> {
        let mut counts = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        let open = counts.get(owner).copied().unwrap_or(0);
        if open >= limit {
            return Err(Error::SlowDown("too many push connections are open", RETRY_WHEN_FULL));
        }
        counts.insert(owner.to_owned(), open + 1);
        Ok(StreamPlace { counts: Arc::clone(&self.streams), owner: owner.to_owned() })
    }
}

pub struct StreamPlace {
    counts: Counts,
    owner: String,
}

impl Drop for StreamPlace {
    fn drop(&mut self) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((owner, open @ 2..)) = counts.remove_entry(&self.owner) {
            counts.insert(owner, open - 1);
        }
    }
}
