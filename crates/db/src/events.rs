//! Event rows: how a change reaches waiters, in this process and in others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::{Db, Result, Rows, Tx};

/// How soon a change made by another process is seen.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A change that others must learn of.
pub struct Event {
    pub topic: &'static str,
    pub subject: String,
    /// The one resource that it concerns, if it does not concern all.
    pub audience: Option<String>,
    pub detail: Option<String>,
    pub keep_until: Timestamp,
}

impl Event {
    pub(crate) fn repeats(&self, earlier: &Self) -> bool {
        let only_wakes = self.detail.is_none() && earlier.detail.is_none();
        only_wakes && self.topic == earlier.topic && self.subject == earlier.subject
    }

    /// An event that only wakes those who wait on `subject`.
    pub fn changed(topic: &'static str, subject: &str, now: Timestamp) -> Self {
        let keep_until = now + Duration::from_secs(3600);
        Self { topic, subject: subject.to_owned(), audience: None, detail: None, keep_until }
    }
}

pub(crate) fn record(tx: &mut Tx, events: &[Event]) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    tx.defer("UPDATE event_counter SET last_seq = last_seq + $1", &[&(events.len() as i64)])?;
    let mut rows = Rows::default();
    for (later, Event { topic, subject, audience, detail, keep_until }) in
        (0_i64..).zip(events.iter().rev())
    {
        rows.push(&[topic, subject, audience, detail, keep_until, &later])?;
    }
    let insert = "INSERT INTO events (seq, topic, subject, audience, detail, keep_until)
                  SELECT last_seq - $6, $1, $2, $3, $4, $5 FROM event_counter {and rows}";
    tx.defer_each(insert, &rows)
}

/// A topic, and one subject or all.
type Interest = (String, Option<String>);

#[derive(Default)]
pub(crate) struct Watchers {
    by_interest: Mutex<HashMap<Interest, watch::Sender<()>>>,
    committed: Notify,
    hints: Mutex<Hints>,
}

#[derive(Default)]
struct Hints {
    last_at: Option<Instant>,
    /// By topic and subject.
    unwritten: HashMap<(&'static str, String), Event>,
}

impl Watchers {
    fn hints(&self) -> MutexGuard<'_, Hints> {
        self.hints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether hints are rare enough for a transaction to write its own.
    pub fn may_hint_now(&self) -> bool {
        self.hints().last_at.replace(Instant::now()).is_none_or(|it| it.elapsed() > POLL_INTERVAL)
    }

    pub fn hint_later(&self, hints: Vec<Event>) {
        for hint in hints {
            self.hints().unwritten.insert((hint.topic, hint.subject.clone()), hint);
        }
    }

    pub fn look_now(&self) {
        self.committed.notify_one();
    }

    fn by_interest(&self) -> MutexGuard<'_, HashMap<Interest, watch::Sender<()>>> {
        self.by_interest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake(&self, topic: String, subject: String) {
        let watchers = self.by_interest();
        for interest in [(topic.clone(), None), (topic, Some(subject))] {
            if let Some(sender) = watchers.get(&interest) {
                sender.send_replace(());
            }
        }
    }
}

/// Subscribe first and read the state afterwards, and no change is missed.
pub struct Subscription {
    watchers: Arc<Watchers>,
    interest: Interest,
    receiver: watch::Receiver<()>,
}

impl Db {
    /// Watches one subject of a topic, or with `None` all of them.
    pub fn subscribe(&self, topic: &str, subject: Option<&str>) -> Subscription {
        let watchers = Arc::clone(&self.0.watchers);
        let interest = (topic.to_owned(), subject.map(str::to_owned));
        let receiver = watchers.by_interest().entry(interest.clone()).or_default().subscribe();
        Subscription { watchers, interest, receiver }
    }
}

impl Subscription {
    pub async fn changed(&mut self) {
        // The sender stays in the map for as long as any receiver exists.
        let _ = self.receiver.changed().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut watchers = self.watchers.by_interest();
        // Let go under the lock, so that of two that leave together one sees that it is last.
        self.receiver = watch::channel(()).1;
        if watchers.get(&self.interest).is_some_and(watch::Sender::is_closed) {
            watchers.remove(&self.interest);
        }
    }
}

/// Follows new event rows for as long as the database is open.
pub(crate) async fn follow(db: &Db) -> Result<()> {
    let mut seen: i64 = db.read().one("SELECT last_seq FROM event_counter", &[]).await?;
    let (open, watchers) = (Arc::downgrade(&db.0), Arc::clone(&db.0.watchers));
    tokio::spawn(async move {
        while let Some(db) = open.upgrade().map(Db) {
            let query = "SELECT seq, topic, subject FROM events WHERE seq > $1 ORDER BY seq";
            // After a failure the next look starts from the same place.
            let found = db.read().all::<(i64, String, String)>(query, &[&seen]).await;
            drop(db);
            for (seq, topic, subject) in found.unwrap_or_default() {
                watchers.wake(topic, subject);
                seen = seq;
            }
            let _ = tokio::time::timeout(POLL_INTERVAL, watchers.committed.notified()).await;
        }
    });
    Ok(())
}

/// Writes the hints that transactions have left, for as long as the database is open.
pub(crate) fn write_hints(db: &Db) {
    let open = Arc::downgrade(&db.0);
    tokio::spawn(async move {
        while let Some(db) = open.upgrade().map(Db) {
            let hints = std::mem::take(&mut db.0.watchers.hints().unwritten);
            if !hints.is_empty()
                && let Ok(mut tx) = db.write().await
            {
                hints.into_values().for_each(|it| tx.announce(it));
                let _ = tx.commit().await;
            }
            drop(db);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    });
}

/// Waits until other processes on this database have had time to see what was just committed.
pub async fn let_others_notice() {
    tokio::time::sleep(POLL_INTERVAL * 2).await;
}
