//! Web Push (RFC 8030), encrypted for one browser (RFC 8291) and signed with VAPID (RFC 8292).

use std::str::FromStr;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderValue, StatusCode, header};
use sayso_db::Keyring;
use sayso_protocol::is_loopback;
use sayso_protocol::jose::SigningKey;
use serde_json::json;
use url::Url;

use super::Courier;
use super::devices::{self, Device};
use super::failure::{Failure, Sent};
use super::notice::Notice;

pub(super) const KEY_PURPOSE: &str = "web push";
const VAPID_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Push {
    /// How a push service can reach the operator: a `mailto:` or `https:` URL.
    pub contact: String,
    /// A browser names its own endpoint, so nothing is sent to any other place.
    pub services: Vec<PushService>,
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

    fn serves(&self, endpoint: &Url) -> bool {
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

impl Push {
    pub(super) fn allows(&self, endpoint: &Url) -> bool {
        let is_bare = endpoint.username().is_empty() && endpoint.password().is_none();
        is_bare && self.services.iter().any(|service| service.serves(endpoint))
    }

    pub(super) async fn send(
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
        let claims = json!({
            "aud": device.endpoint.origin().ascii_serialization(),
            "exp": (clock.now() + VAPID_LIFETIME).as_second(),
            "sub": self.contact,
        });
        let token = key.sign("JWT", &claims).map_err(Failure::permanent)?;
        let vapid = format!("vapid t={token}, k={}", public_key(&key));

        let message = json!({"title": notice.title, "body": notice.sentence(), "url": notice.url});
        let builder = device.builder().map_err(Failure::permanent)?;
        let builder = builder.with_valid_duration(clock.until(notice.expires_at));
        let mut request = builder.build(message.to_string()).map_err(Failure::permanent)?;
        let headers = request.headers_mut();
        headers.insert(header::AUTHORIZATION, vapid.parse().map_err(Failure::permanent)?);
        headers.insert("urgency", HeaderValue::from_static("high"));

        let response = courier.outbound.forward(request.map(Body::from)).await?;
        if [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&response.status()) {
            devices::forget(&courier.db, &device.id).await?;
            return Err(Failure::permanent(
                "the subscription has ended, so the device was removed",
            ));
        }
        Failure::unless_accepted(response, clock).await
    }
}

/// As a browser takes it for `applicationServerKey`.
pub(super) fn public_key(key: &SigningKey) -> String {
    URL_SAFE_NO_PAD.encode(key.public_point())
}

/// Not among the assets: a worker's scope is the folder that it is served from.
pub async fn service_worker() -> impl IntoResponse {
    let media_type = [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")];
    (media_type, include_str!("../../assets/worker.js"))
}
