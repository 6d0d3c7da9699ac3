//! Following the server's stream of endings, so that a token needs no introspection.

use std::collections::HashMap;
use std::error::Error;
use std::pin::pin;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use sayso_protocol::allowance;
use sayso_protocol::ending::{CURRENT_EVENT, ENDED_EVENT, EndReason, Ending};
use sayso_protocol::token::{AccessClaims, MAX_ACCESS_LIFETIME};
use sse_stream::SseByteStream;

use super::Enforcer;

/// With the age of a heartbeat, the bound on how long an ended token can still be accepted.
const HEARTBEAT_TRUST: Duration = Duration::from_secs(5);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// An ending outlasts every token also by this count, in case the clock is ahead for a while.
const MIN_SWEEPS: u64 = MAX_ACCESS_LIFETIME.as_secs() / SWEEP_INTERVAL.as_secs() + 5;

#[derive(Default)]
pub struct Endings(RwLock<Known>);

#[derive(Default)]
struct Known {
    /// Each with the number of sweeps that it has seen.
    ended: HashMap<String, (Ending, u64)>,
    last_heartbeat: Option<Instant>,
    /// How often allowances have changed.
    changes: u64,
}

impl Known {
    fn is_current(&self) -> bool {
        self.last_heartbeat.is_some_and(|at| at.elapsed() < HEARTBEAT_TRUST)
    }
}

impl Endings {
    /// True if the token is known to be live, and false if the stream cannot tell.
    pub fn vouch_for(&self, claims: &AccessClaims) -> Result<bool, EndReason> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match claims.ended_by().into_iter().find_map(|id| known.ended.get(id)) {
            Some((ending, _)) => Err(ending.reason),
            None => Ok(known.is_current()),
        }
    }

    /// How often allowances have changed. `None` if the stream cannot tell.
    pub fn changes(&self) -> Option<u64> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.is_current().then_some(known.changes)
    }

    /// `None` if the stream cannot tell.
    pub fn has_ended(&self, id: &str) -> Option<bool> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let has_ended = known.ended.contains_key(id);
        (has_ended || known.is_current()).then_some(has_ended)
    }

    pub fn is_current(&self) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).is_current()
    }

    fn update<T>(&self, change: impl FnOnce(&mut Known) -> T) -> T {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner))
    }
}

pub async fn follow(enforcer: Arc<Enforcer>) {
    loop {
        let outcome = listen(&enforcer).await;
        // No need to wait out the last heartbeat when the stream is known to be gone.
        let was_following = enforcer.tokens.endings.update(|known| known.last_heartbeat.take());
        if let (Some(_), Err(cause)) = (was_following, outcome) {
            let resource = enforcer.settings.resource.as_str();
            tracing::warn!(resource, %cause, "lost the stream of endings; introspecting instead");
        }
        tokio::time::sleep(RECONNECT_AFTER).await;
    }
}

async fn listen(enforcer: &Enforcer) -> Result<(), Box<dyn Error + Send + Sync>> {
    let endings = &enforcer.tokens.endings;
    let body = enforcer.issuer.open_endings().await?.into_body();
    let mut events = pin!(SseByteStream::new(body.into_data_stream()));
    let mut swept = Instant::now();
    while let Some(event) = tokio::time::timeout(HEARTBEAT_TRUST, events.next()).await? {
        let event = event?;
        match event.event.as_deref() {
            Some(ENDED_EVENT) => {
                let ending: Ending = serde_json::from_str(&event.data.unwrap_or_default())?;
                endings.update(|known| {
                    known.changes += u64::from(ending.id == allowance::CHANGED);
                    known.ended.insert(ending.id.clone(), (ending, 0))
                });
            }
            Some(CURRENT_EVENT) => {
                endings.update(|known| known.last_heartbeat = Some(Instant::now()))
            }
            _ => {}
        }
        if swept.elapsed() > SWEEP_INTERVAL {
            let now = enforcer.now();
            endings.update(|known| {
                known.ended.retain(|_, (ending, sweeps)| {
                    *sweeps += 1;
                    ending.until > now || *sweeps <= MIN_SWEEPS
                });
            });
            swept = Instant::now();
        }
    }
    Ok(())
}
