//! JSON documents that other parties publish, cached as their headers say (RFC 9111).

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use headers::{Age, CacheControl, Date, Expires, HeaderMapExt};
use http::{HeaderMap, Request, header};
use jiff::Timestamp;
use sayso_protocol::jose::{JoseError, KeySet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::{FetchError, Outbound};

/// For a document that says nothing about caching.
const DEFAULT_FRESHNESS: Duration = Duration::from_secs(60);
const MAX_FRESHNESS: Duration = Duration::from_secs(24 * 3600);

/// A failure is repeated for this long, so that callers cannot turn it into a flood of requests.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);

/// An unknown `kid` causes a fetch at most this often.
const REFETCH_INTERVAL: Duration = Duration::from_secs(10);

/// Publishes a document that anyone may read and keep for five minutes.
pub fn public_document(document: impl Serialize) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "public, max-age=300"),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    (headers, Json(document)).into_response()
}

/// One cached document. Callers that need it at the same time share a fetch.
pub struct Document<T>(Mutex<Option<Cached<T>>>);

struct Cached<T> {
    url: String,
    outcome: Result<Arc<T>, FetchError>,
    fresh_until: Timestamp,
    refetch_after: Timestamp,
}

impl<T> Default for Document<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: DeserializeOwned> Document<T> {
    pub async fn get(
        &self,
        outbound: &Outbound,
        url: &str,
        now: Timestamp,
    ) -> Result<Arc<T>, FetchError> {
        let mut slot = self.0.lock().await;
        if let Some(cached) = slot.as_ref().filter(|it| it.url == url && now < it.fresh_until) {
            return cached.outcome.clone();
        }
        let started = std::time::Instant::now();
        let (outcome, fresh_until) = match fetch_document(outbound, url, now).await {
            Ok((document, freshness)) => (Ok(document), now + freshness),
            // Counted from its end, so that those who queued behind a timeout share it.
            Err(error) => (Err(error), now + started.elapsed() + FAILURE_MEMORY),
        };
        let refetch_after = slot.as_ref().map_or(Timestamp::MIN, |cached| cached.refetch_after);
        slot.insert(Cached { url: url.to_owned(), outcome, fresh_until, refetch_after })
            .outcome
            .clone()
    }

    /// Fetches ahead of time, unless that was done a moment ago. A failure keeps the old copy.
    async fn refetch(&self, outbound: &Outbound, now: Timestamp) -> Result<(), FetchError> {
        let mut slot = self.0.lock().await;
        if let Some(cached) = slot.as_mut().filter(|cached| cached.refetch_after <= now) {
            cached.refetch_after = now + REFETCH_INTERVAL;
            let (document, freshness) = fetch_document(outbound, &cached.url, now).await?;
            (cached.outcome, cached.fresh_until) = (Ok(document), now + freshness);
        }
        Ok(())
    }
}

/// Another party's JWK Set.
pub type Keys = Document<KeySet>;

impl Keys {
    /// Runs the `check` of a signature, and looks again if that names a key that may be new.
    /// The outer error means that nothing is known either way.
    pub async fn verify(
        &self,
        check: impl Fn(&KeySet) -> Result<(), JoseError>,
        outbound: &Outbound,
        url: &str,
        now: Timestamp,
    ) -> Result<Result<(), JoseError>, FetchError> {
        match check(&*self.get(outbound, url, now).await?) {
            Err(JoseError::UnknownKey) => {
                self.refetch(outbound, now).await?;
                Ok(check(&*self.get(outbound, url, now).await?))
            }
            verdict => Ok(verdict),
        }
    }
}

/// A document, and how long it may be kept.
pub async fn fetch_document<T: DeserializeOwned>(
    outbound: &Outbound,
    url: &str,
    now: Timestamp,
) -> Result<(Arc<T>, Duration), FetchError> {
    let request =
        Request::get(url).header(header::ACCEPT, "application/json").body(Body::empty())?;
    let response = outbound.fetch(request).await?;
    let document = serde_json::from_slice(response.body())
        .map_err(|error| FetchError::Unusable(format!("the document is malformed: {error}")))?;
    Ok((Arc::new(document), freshness(response.headers(), now)))
}

fn freshness(headers: &HeaderMap, now: Timestamp) -> Duration {
    let control = headers.typed_get::<CacheControl>().unwrap_or_else(CacheControl::new);
    if control.no_store() || control.no_cache() {
        return Duration::ZERO;
    }
    let until_expires = || {
        let now = SystemTime::try_from(now).unwrap_or(SystemTime::UNIX_EPOCH);
        let sent = headers.typed_get::<Date>().map_or(now, SystemTime::from);
        let expires = headers.typed_get::<Expires>().map(SystemTime::from);
        // An `Expires` that is no date, such as 0, has passed.
        expires.and_then(|expires| expires.duration_since(sent).ok()).unwrap_or_default()
    };
    let lifetime = control
        .max_age()
        .or_else(|| headers.contains_key(header::EXPIRES).then(until_expires))
        .unwrap_or(DEFAULT_FRESHNESS);
    let age = headers.typed_get::<Age>().map(Duration::from).unwrap_or_default();
    lifetime.saturating_sub(age).min(MAX_FRESHNESS)
}
