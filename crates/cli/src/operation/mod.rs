//! What an operator sees of a running node, and what keeps it running.

mod admission;
mod front;
mod health;
mod metrics;
mod pruning;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use admission::Admission;
pub use front::{Part, front};
pub use health::monitoring;
use metrics::Metrics;
pub use pruning::prune;
use sayso_db::{Db, Keyring};
use sayso_gateway::Gateway;
use tokio::sync::watch;

use crate::config::{LoadLimits, Role};

/// What outlasts a reload.
pub struct Node {
    pub db: Db,
    pub metrics: Metrics,
    role: Role,
    is_draining: AtomicBool,
    parts: watch::Sender<Parts>,
    database_check: health::DatabaseCheck,
    /// Apart, so that a person can still withdraw a work while a stalled API fills the gateway.
    server_admission: Admission,
    gateway_admission: Admission,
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
            server_admission: Admission::new(limits),
            gateway_admission: Admission::new(limits),
        }
    }

    pub fn begin_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn set_parts(&self, server_keys: Option<Arc<Keyring>>, gateway: Option<Arc<Gateway>>) {
        self.parts.send_replace(Parts { server_keys, gateway });
    }
}
