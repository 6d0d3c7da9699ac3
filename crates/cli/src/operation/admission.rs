//! How many requests one listener has in progress, in all and from each address.

use std::net::IpAddr;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use sayso_net::{Handler, KeyedLimiter, Peer, RouteName};
use sayso_protocol::{ErrorCode, ErrorResponse};
use tokio::sync::Semaphore;

use crate::config::LoadLimits;

pub struct Admission {
    requests: Semaphore,
    addresses: KeyedLimiter<IpAddr>,
}

impl Admission {
    pub fn new(limits: &LoadLimits) -> Self {
        Self {
            requests: Semaphore::new(limits.requests.get()),
            addresses: KeyedLimiter::new(limits.requests_per_address.get()),
        }
    }

    pub fn free(&self) -> i64 {
        self.requests.available_permits() as i64
    }

    /// A stream counts only until its response begins.
    pub async fn admit(&self, peer: Option<Peer>, request: Request, next: &Handler) -> Response {
        let turn = match peer {
            Some(peer) => self.addresses.wait(peer.network()).await.map(Some),
            None => Ok(None),
        };
        match (turn, self.requests.try_acquire()) {
            (Ok(_turn), Ok(_place)) => next.answer(request).await,
            (Err(_), _) => overloaded("this address has too many requests in progress"),
            (_, Err(_)) => overloaded("too many requests are in progress"),
        }
    }
}

fn overloaded(cause: &str) -> Response {
    let headers = [(header::RETRY_AFTER, "2"), (header::CACHE_CONTROL, "no-store")];
    let description = format!("{cause}; try again shortly");
    let body = axum::Json(ErrorResponse::new(ErrorCode::TemporarilyUnavailable, &description));
    let route = axum::Extension(RouteName("overloaded".into()));
    (StatusCode::SERVICE_UNAVAILABLE, headers, route, body).into_response()
}
