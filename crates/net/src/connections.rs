//! Room for a listener's connections. When there is none, the one that has been idle longest goes.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::body::{Body, Frame, SizeHint};
use tokio_util::sync::CancellationToken;

/// The time that a client has for its request, however many others wait.
const GRACE: Duration = Duration::from_millis(100);

pub struct Connections {
    most: usize,
    most_per_network: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    last_id: u64,
    all: HashMap<u64, Arc<Activity>>,
    per_network: HashMap<IpAddr, usize>,
}

pub struct Activity {
    /// `None` for a declared proxy.
    network: Option<IpAddr>,
    state: Mutex<State>,
    pub evicted: CancellationToken,
    closed: CancellationToken,
}

/// It is idle unless more requests are in progress than wait for the client to send their body.
struct State {
    requests: usize,
    stalled_bodies: usize,
    changed: Instant,
}

/// Lasts as long as the connection's socket.
pub struct Place {
    of: Arc<Connections>,
    id: u64,
    pub activity: Arc<Activity>,
}

enum Search {
    Found(Place),
    Idle(Arc<Activity>, Duration),
    AllBusy,
    ShareUsed,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connections {
    pub fn new(most: usize, most_per_network: usize) -> Arc<Self> {
        Arc::new(Self { most, most_per_network, open: Mutex::default() })
    }

    /// `None` if that network has its whole share in use. Waits while all the others are.
    pub async fn admit(self: &Arc<Self>, network: Option<IpAddr>) -> Option<Place> {
        loop {
            match self.search(network) {
                Search::Found(place) => return Some(place),
                Search::ShareUsed => return None,
                Search::Idle(other, idle) if idle >= GRACE => {
                    other.evicted.cancel();
                    let _ = tokio::time::timeout(GRACE, other.closed.cancelled()).await;
                }
                Search::Idle(other, idle) => {
                    let _ = tokio::time::timeout(GRACE - idle, other.closed.cancelled()).await;
                }
                Search::AllBusy => tokio::time::sleep(GRACE / 10).await,
            }
        }
    }

    fn search(self: &Arc<Self>, network: Option<IpAddr>) -> Search {
        let mut open = lock(&self.open);
        let own = network.and_then(|it| open.per_network.get(&it));
        let has_share = own.is_some_and(|count| *count >= self.most_per_network);
        if has_share || open.all.len() >= self.most {
            let others = open.all.values().filter(|it| !has_share || it.network == network);
            let idle = others.filter_map(|it| Some((it, it.idle_since()?)));
            return match idle.min_by_key(|(_, since)| *since) {
                Some((other, since)) => Search::Idle(Arc::clone(other), since.elapsed()),
                None if has_share => Search::ShareUsed,
                None => Search::AllBusy,
            };
        }
        let activity = Arc::new(Activity {
            network,
            state: Mutex::new(State { requests: 0, stalled_bodies: 0, changed: Instant::now() }),
            evicted: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        open.last_id += 1;
        let id = open.last_id;
        open.all.insert(id, Arc::clone(&activity));
        if let Some(network) = network {
            *open.per_network.entry(network).or_default() += 1;
        }
        Search::Found(Place { of: Arc::clone(self), id, activity })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = lock(&self.of.open);
        open.all.remove(&self.id);
        if let Some(network) = self.activity.network {
            match open.per_network.get_mut(&network) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(open.per_network.remove(&network)),
            }
        }
        self.activity.closed.cancel();
    }
}

impl Activity {
    /// For a connection that has become a WebSocket.
    pub fn keep(&self) {
        self.change(|state| state.requests += 1);
    }

    pub fn begin_request(self: &Arc<Self>) -> InProgress {
        self.keep();
        InProgress(Arc::clone(self))
    }

    fn idle_since(&self) -> Option<Instant> {
        let state = lock(&self.state);
        let is_idle = state.requests <= state.stalled_bodies && !self.evicted.is_cancelled();
        is_idle.then_some(state.changed)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        state.changed = Instant::now();
    }
}

/// A request, until its answer has been given.
pub struct InProgress(Arc<Activity>);

impl Drop for InProgress {
    fn drop(&mut self) {
        self.0.change(|state| state.requests -= 1);
    }
}

/// Counts its connection as idle while the client keeps Sayso waiting for it.
pub struct RequestBody<B> {
    body: B,
    activity: Arc<Activity>,
    is_stalled: bool,
}

impl<B> RequestBody<B> {
    pub fn new(body: B, activity: &Arc<Activity>) -> Self {
        Self { body, activity: Arc::clone(activity), is_stalled: false }
    }

    fn set_stalled(&mut self, is_stalled: bool) {
        match (std::mem::replace(&mut self.is_stalled, is_stalled), is_stalled) {
            (false, true) => self.activity.change(|state| state.stalled_bodies += 1),
            (true, false) => self.activity.change(|state| state.stalled_bodies -= 1),
            _ => {}
        }
    }
}

impl<B: Body + Unpin> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        self.set_stalled(frame.is_pending());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for RequestBody<B> {
    fn drop(&mut self) {
        self.set_stalled(false);
    }
}
