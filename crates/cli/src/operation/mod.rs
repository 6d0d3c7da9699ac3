//! What an operator sees of a running node, and what keeps it running.

mod front;
mod health;
mod metrics;
mod pruning;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use front::front;
pub use health::monitoring;
use metrics::Metrics;
pub use pruning::prune;
use sayso_db::{Db, Keyring};
use sayso_gateway::Gateway;
use sayso_net::Turns;
use tokio::sync::{Semaphore, watch};

use crate::config::{LoadLimits, Role};

/// What outlasts a reload.
pub struct Node {
    pub db: Db,
    pub metrics: Metrics,
    role: Role,
    is_draining: AtomicBool,
    parts: watch::Sender<Parts>,
    database_check: health::DatabaseCheck,
    requests: Semaphore,
    addresses: Turns<IpAddr>,
}

#[derive(Clone, Default)]
struct Parts {
    server_keys: Option<Arc<Keyring>>,
    gateway: Option<Arc<Gateway>>,
}

impl Node {
    pub fn new(db: Db, role: Role, limits: &LoadLimits) -> Self {
        Self {
            db,
            metrics: Metrics::default(),
            role,
            is_draining: AtomicBool::new(false),
            parts: watch::Sender::default(),
            database_check: health::DatabaseCheck::default(),
            requests: Semaphore::new(limits.requests.get()),
            addresses: Turns::new(limits.requests_per_address.get()),
        }
    }

    pub fn begin_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn set_parts(&self, server_keys: Option<Arc<Keyring>>, gateway: Option<Arc<Gateway>>) {
        self.parts.send_replace(Parts { server_keys, gateway });
    }
}
