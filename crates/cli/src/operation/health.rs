//! The probes that a load balancer or a supervisor calls, and the listener for monitoring.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use sayso_db::{Db, Error};
use tokio::sync::Mutex;

use super::{Node, metrics};

// Under `/.well-known/`, where they cannot hide a route of an API behind the gateway.
pub const LIVE: &str = "/.well-known/sayso/live";
pub const READY: &str = "/.well-known/sayso/ready";

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Anyone can call a probe, so calls this close together share one commit.
const CHECK_MEMORY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct DatabaseCheck(Mutex<Option<(Instant, Option<&'static str>)>>);

impl DatabaseCheck {
    pub async fn problem(&self, db: &Db) -> Option<&'static str> {
        let mut last = self.0.lock().await;
        if let Some((_, problem)) = last.filter(|(at, _)| at.elapsed() < CHECK_MEMORY) {
            return problem;
        }
        let silent = "the database does not answer";
        let check = async {
            if db.ping().await.is_err() {
                return Some(silent);
            }
            match db.try_writing().await {
                // Load must not take one node after another out of service.
                Ok(()) | Err(Error::Overloaded) => None,
                Err(_) => Some("the database cannot be written to: it is full or read-only"),
            }
        };
        let problem = tokio::time::timeout(CHECK_TIMEOUT, check).await.unwrap_or(Some(silent));
        last.insert((Instant::now(), problem)).1
    }
}

pub fn probes(node: &Arc<Node>) -> Router {
    Router::new()
        .route(LIVE, get(async || answer(None)))
        .route(READY, get(ready))
        .with_state(Arc::clone(node))
}

pub fn monitoring(node: &Arc<Node>) -> Router {
    probes(node).route("/metrics", get(metrics::scrape).with_state(Arc::clone(node)))
}

/// Whether a gateway can reach its server plays no part. The server must be able to fetch that
/// gateway's keys, through the load balancer, before it will answer.
async fn ready(State(node): State<Arc<Node>>) -> impl IntoResponse {
    let parts = node.parts.borrow().clone();
    let can_sign = parts.server_keys.is_none_or(|keys| keys.can_sign())
        && parts.gateway.is_none_or(|gateway| gateway.can_sign());
    answer(if node.is_draining.load(Ordering::Relaxed) {
        Some("stopping")
    } else if !can_sign {
        Some("the signing keys are sealed under another master key")
    } else {
        node.database_check.problem(&node.db).await
    })
}

fn answer(problem: Option<&str>) -> impl IntoResponse + use<> {
    let status = if problem.is_none() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(header::CACHE_CONTROL, "no-store")], format!("{}\n", problem.unwrap_or("ok")))
}
