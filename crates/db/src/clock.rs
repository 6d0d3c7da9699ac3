//! The one place that reads the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

/// A clock that was further ahead than this would keep endings for ever.
const MAX_LEAD: Duration = Duration::from_hours(366 * 24);

/// The system's time, plus however far a test has moved it.
#[derive(Clone, Default)]
pub struct Clock {
    moved: watch::Sender<Moved>,
    stopped_at: Option<Timestamp>,
    /// The latest second that it has shown.
    latest: Arc<AtomicI64>,
}

#[derive(Default)]
struct Moved {
    /// Time that counts as having passed.
    skipped: Duration,
    error: SignedDuration,
}

impl Clock {
    /// Stands at `moment`, and moves only by [`Clock::advance`].
    pub fn stopped_at(moment: Timestamp) -> Self {
        Self { stopped_at: Some(moment), ..Self::default() }
    }

    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now(&self) -> Timestamp {
        let moved = self.moved.borrow();
        let now = self.stopped_at.unwrap_or_else(Timestamp::now) + moved.skipped + moved.error;
        self.note(now);
        now
    }

    /// Later than [`now`](Self::now) if the clock has been put back. A token may be dated so late.
    pub fn latest(&self) -> Timestamp {
        let now = self.now();
        let latest = Timestamp::from_second(self.latest.load(Ordering::Relaxed));
        latest.unwrap_or(now).clamp(now, now + MAX_LEAD)
    }

    pub(crate) fn note(&self, shown: Timestamp) {
        // Written once a second, so that threads do not contend for it.
        if self.latest.load(Ordering::Relaxed) < shown.as_second() {
            self.latest.fetch_max(shown.as_second(), Ordering::Relaxed);
        }
    }

    /// Lets time pass for this clock and its clones, waking whoever sleeps on them.
    pub fn advance(&self, by: Duration) {
        self.moved.send_modify(|moved| moved.skipped += by);
    }

    /// Makes it wrong by `error`, while no time passes.
    pub fn set_error(&self, error: SignedDuration) {
        self.moved.send_modify(|moved| moved.error = error);
    }

    /// All that it has been [advanced](Self::advance) by.
    pub(crate) fn skipped(&self) -> Duration {
        self.moved.borrow().skipped
    }

    /// Waits for `length` of time to pass, counting what was skipped beyond `skipped`. Setting the
    /// clock makes no difference. Gives the time that is known to have passed.
    pub(crate) async fn sleep(&self, length: Duration, skipped: Duration) -> Duration {
        let mut moved = self.moved.subscribe();
        let enough = async { moved.wait_for(|it| it.skipped >= skipped + length).await.is_ok() };
        let waited = tokio::time::timeout(length, enough).await.map_or(length, |_| Duration::ZERO);
        waited + (self.skipped() - skipped)
    }

    /// How long it is until `deadline`; zero once it has passed.
    pub fn until(&self, deadline: Timestamp) -> Duration {
        self.now().duration_until(deadline).try_into().unwrap_or_default()
    }

    pub async fn sleep_until(&self, deadline: Timestamp) {
        let mut moved = self.moved.subscribe();
        while self.now() < deadline {
            let _ = tokio::time::timeout(self.until(deadline), moved.changed()).await;
        }
    }
}
