//! Reading and judging a large body takes a thread for a long time. That is done off the threads
//! that serve everyone, and for one request of an agent at a time.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use axum::body::{Body, HttpBody};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use sayso_guard::Caller;
use sayso_net::KeyedLimiter;
use tokio::sync::Notify;
use tracing::Instrument;

use crate::upstream::Agent;

const MAX_SMALL_BYTES: u64 = 32 * 1024;

#[derive(Clone)]
pub struct Lanes(KeyedLimiter<Agent>);

/// Where one request's work is done. `None` for a small one, which needs no thread.
#[derive(Clone)]
pub struct Lane(Option<(Lanes, Agent)>);

impl Default for Lanes {
    fn default() -> Self {
        Self(KeyedLimiter::new(1))
    }
}

impl Lanes {
    pub fn for_body(&self, body: &Body, caller: &Caller) -> Lane {
        let is_large = body.size_hint().upper().is_none_or(|it| it > MAX_SMALL_BYTES);
        Lane(is_large.then(|| (self.clone(), Agent::of(caller))))
    }
}

impl Lane {
    /// The lane is taken only while `work` computes, and is free while that waits.
    pub fn run<T: Send + 'static>(
        self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> {
        match self.0 {
            None => Either::Left(work),
            Some((lanes, agent)) => {
                Either::Right(lanes.run(agent, Box::pin(work.in_current_span())).boxed())
            }
        }
    }
}

impl Lanes {
    async fn run<T: Send + 'static>(self, agent: Agent, mut work: BoxFuture<'static, T>) -> T {
        let (Self(slots), woken) = (self, Arc::new(Woken::default()));
        loop {
            let (slot, waker) = (slots.queue(agent.clone()).await, Waker::from(Arc::clone(&woken)));
            let step = tokio::task::spawn_blocking(move || {
                let _slot = slot;
                (work.as_mut().poll(&mut Context::from_waker(&waker)), work)
            });
            work = match step.await.map_err(tokio::task::JoinError::try_into_panic) {
                Ok((Poll::Ready(output), _)) => return output,
                Ok((Poll::Pending, work)) => work,
                Err(Ok(panic)) => resume_unwind(panic),
                // The runtime is stopping, and will drop this task too.
                Err(Err(_)) => return std::future::pending().await,
            };
            woken.0.notified().await;
        }
    }
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
