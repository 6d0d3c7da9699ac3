//! Web Push (RFC 8030), encrypted for one browser (RFC 8291) and signed for its service (RFC 8292).

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderValue, StatusCode, header};
use jiff::Timestamp;
use quick_cache::sync::Cache;
use sayso_db::Keyring;
use sayso_protocol::is_loopback;
use sayso_protocol::jose::{JoseError, SigningKey};
use serde_json::json;
use url::Url;

use super::Courier;
use super::message::{Failure, Notice, Sent};
use crate::model::error::Result;
use crate::model::notification::Device;
use crate::store::outbox;

pub const KEY_PURPOSE: &str = "web push";
/// Microsoft's and Apple's services refuse a `TTL` of 0.
const LEAST_TTL: Duration = Duration::from_secs(1);
/// RFC 8291 wants a record size greater than the one record, and the library writes an equal one.
const RECORD_SIZE: u32 = 4096;
const RECORD_SIZE_AT: Range<usize> = 16..20;
/// Half of the most that is allowed, so that it holds at a service whose clock differs.
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Apple asks for a new token at most once an hour.
const REUSE_FOR: Duration = Duration::from_secs(6 * 3600);
const MAX_KEPT: usize = 256;

#[derive(Clone)]
pub struct Push {
    pub vapid: Vapid,
    /// A browser names its own endpoint, so nothing is sent to any other place.
    pub services: Vec<PushService>,
}

impl Push {
    pub fn allows(&self, endpoint: &Url) -> bool {
        let is_bare = endpoint.username().is_empty() && endpoint.password().is_none();
        is_bare && self.services.iter().any(|service| service.serves(endpoint))
    }

    pub async fn send(
        &self,
        courier: &Courier,
        keys: &Keyring,
        device: &Device,
        notice: &Notice,
    ) -> Sent {
        if !self.allows(&device.endpoint) {
            return Err(Failure::permanent("the device's push service is no longer in `services`"));
        }
        // A subscription is tied to the key that it was made with, whatever has replaced that.
        let key = keys.past_or_present(&device.key_id).await?.ok_or_else(|| {
            Failure::permanent("the device subscribed with a key that has leaked; it subscribes anew when it next opens the home page")
        })?;
        let clock = courier.db.clock();
        let vapid = self.vapid.header(&key, &device.endpoint, clock.now());
        let vapid = vapid.map_err(Failure::permanent)?;

        let message = json!({"title": notice.title, "body": notice.sentence(), "url": notice.url});
        let builder = device.builder().map_err(Failure::permanent)?;
        let builder = builder.with_valid_duration(clock.until(notice.expires_at).max(LEAST_TTL));
        let mut request = builder.build(message.to_string()).map_err(Failure::permanent)?;
        request.body_mut().splice(RECORD_SIZE_AT, RECORD_SIZE.to_be_bytes());
        let headers = request.headers_mut();
        headers.insert(header::AUTHORIZATION, vapid.parse().map_err(Failure::permanent)?);
        headers.insert("urgency", HeaderValue::from_static("high"));

        let mut response = courier.outbound.forward(request.map(Body::from)).await?;
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                outbox::forget_device(&courier.db, &device.id).await?;
                let cause = "the subscription has ended, so the device was removed";
                return Err(Failure::permanent(cause));
            }
            // How Microsoft's service asks a sender to slow down.
            StatusCode::NOT_ACCEPTABLE => *response.status_mut() = StatusCode::TOO_MANY_REQUESTS,
            _ => {}
        }
        Failure::unless_accepted(response, clock).await
    }
}

/// An origin, or with `*.` before its host, those of all its subdomains.
#[derive(Clone)]
pub struct PushService(Url);

impl PushService {
    /// Those of Chrome, Firefox, Safari and Edge.
    pub const KNOWN: [&str; 5] = [
        "https://fcm.googleapis.com",
        "https://jmt17.google.com",
        "https://updates.push.services.mozilla.com",
        "https://*.push.apple.com",
        "https://*.notify.windows.com",
    ];

    pub fn serves(&self, endpoint: &Url) -> bool {
        let (Self(own), host) = (self, endpoint.host_str().unwrap_or_default());
        let has_host = match own.host_str().and_then(|it| it.strip_prefix('*')) {
            Some(suffix) if suffix.starts_with('.') => host.ends_with(suffix),
            _ => own.host_str() == Some(host),
        };
        has_host && own.scheme() == endpoint.scheme() && own.port() == endpoint.port()
    }
}

impl FromStr for PushService {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_safe =
            |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
        let url = Url::parse(text).ok().filter(|url| is_safe(url) && url.path() == "/");
        url.map(Self)
            .ok_or("a push service is an https URL with no path, as in https://*.push.example")
    }
}

#[derive(Clone)]
pub struct Vapid {
    contact: String,
    /// By key id and the service's origin.
    kept: Arc<Cache<(String, String), Signed>>,
}

#[derive(Clone)]
struct Signed {
    header: String,
    at: Timestamp,
}

impl Vapid {
    /// `contact` is how a push service can reach the operator: a `mailto:` or `https:` URL.
    pub fn new(contact: String) -> Self {
        Self { contact, kept: Arc::new(Cache::new(MAX_KEPT)) }
    }

    /// The `Authorization` of a message to `endpoint`.
    pub fn header(
        &self,
        key: &SigningKey,
        endpoint: &Url,
        now: Timestamp,
    ) -> Result<String, JoseError> {
        let origin = endpoint.origin().ascii_serialization();
        let name = (key.id().to_owned(), origin.clone());
        if let Some(signed) = self.kept.get(&name).filter(|it| now < it.at + REUSE_FOR) {
            return Ok(signed.header);
        }
        let claims =
            json!({"aud": origin, "exp": (now + LIFETIME).as_second(), "sub": self.contact});
        let header = format!("vapid t={}, k={}", key.sign("JWT", &claims)?, public_key(key));
        self.kept.insert(name, Signed { header: header.clone(), at: now });
        Ok(header)
    }
}

/// As a browser takes it for `applicationServerKey`.
pub fn public_key(key: &SigningKey) -> String {
    URL_SAFE_NO_PAD.encode(key.public_point())
}
