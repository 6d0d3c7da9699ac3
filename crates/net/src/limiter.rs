//! Sharing a process fairly: each caller has so many requests served at once, and the rest wait.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const WAITING_PER_SLOT: usize = 8;
const MAX_WAITING: usize = 512;
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Every slot is taken, and the queue is full or too slow.
#[derive(Debug, thiserror::Error)]
#[error("too many such requests are in progress; try again shortly")]
pub struct Busy;

/// How many can wait behind a caller's `at_once` slots.
pub fn queue_length(at_once: usize) -> usize {
    MAX_WAITING.min(at_once * WAITING_PER_SLOT)
}

/// A caller is remembered only while it has a slot or waits for one.
#[derive(Clone)]
pub struct KeyedLimiter<Caller> {
    at_once: usize,
    queues: Arc<Mutex<HashMap<Caller, Queue>>>,
}

struct Queue {
    slots: Arc<Semaphore>,
    /// Those who have a slot, and those who wait.
    present: usize,
}

/// Dropping it frees the slot.
pub struct Slot<Caller: Eq + Hash> {
    of: KeyedLimiter<Caller>,
    caller: Caller,
    permit: Option<OwnedSemaphorePermit>,
}

impl<Caller> KeyedLimiter<Caller> {
    fn queues(&self) -> MutexGuard<'_, HashMap<Caller, Queue>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Caller: Clone + Eq + Hash> KeyedLimiter<Caller> {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, queues: Arc::default() }
    }

    pub async fn wait(&self, caller: Caller) -> Result<Slot<Caller>, Busy> {
        let (mut slot, slots) = self.join(caller, queue_length(self.at_once))?;
        slot.permit = Arc::clone(&slots).try_acquire_owned().ok();
        if slot.permit.is_none() {
            let permit = Box::pin(tokio::time::timeout(MAX_WAIT, slots.acquire_owned())).await;
            slot.permit = Some(permit.ok().and_then(Result::ok).ok_or(Busy)?);
        }
        Ok(slot)
    }

    /// Waits for as long as it takes, for callers whose number is bounded elsewhere.
    pub async fn queue(&self, caller: Caller) -> Result<Slot<Caller>, Busy> {
        let (mut slot, slots) = self.join(caller, usize::MAX - self.at_once)?;
        slot.permit = Some(slots.acquire_owned().await.map_err(|_| Busy)?);
        Ok(slot)
    }

    /// A slot only if one is free now. Use either this or [`wait`](Self::wait), not both.
    pub fn take(&self, caller: Caller) -> Result<Slot<Caller>, Busy> {
        self.join(caller, 0).map(|(slot, _)| slot)
    }

    fn join(&self, caller: Caller, waiting: usize) -> Result<(Slot<Caller>, Arc<Semaphore>), Busy> {
        let mut queues = self.queues();
        let empty = || Queue { slots: Arc::new(Semaphore::new(self.at_once)), present: 0 };
        let queue = queues.entry(caller.clone()).or_insert_with(empty);
        if queue.present >= self.at_once + waiting {
            return Err(Busy);
        }
        queue.present += 1;
        Ok((Slot { of: self.clone(), caller, permit: None }, Arc::clone(&queue.slots)))
    }
}

impl<Caller: Eq + Hash> Drop for Slot<Caller> {
    fn drop(&mut self) {
        self.permit = None;
        let mut queues = self.of.queues();
        match queues.get_mut(&self.caller) {
            Some(queue) if queue.present > 1 => queue.present -= 1,
            _ => drop(queues.remove(&self.caller)),
        }
    }
}
