//! What a process remembers for a while, and can do without.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use quick_cache::sync::Cache;

const SWEEP_SECONDS: i64 = 60;

/// A bounded cache that lets go of expired values, so that its size follows the load.
/// That only frees memory: [`Memory::get`] may still give an expired value.
pub struct Memory<V> {
    entries: Cache<Arc<str>, (V, Timestamp)>,
    swept_in_period: AtomicI64,
}

impl<V: Clone> Memory<V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: Cache::new(capacity), swept_in_period: AtomicI64::new(0) }
    }

    pub fn get(&self, key: &str) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn insert(&self, key: Arc<str>, value: V, expires: Timestamp, now: Timestamp) {
        let period = now.as_second() / SWEEP_SECONDS;
        if self.swept_in_period.swap(period, Ordering::Relaxed) != period {
            self.entries.retain(|_, (_, expires)| now < *expires);
        }
        self.entries.insert(key, (value, expires));
    }
}
