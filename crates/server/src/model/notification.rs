//! A message that is not yet delivered, and a browser that takes Web Push.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;
use web_push_native::p256::PublicKey;
use web_push_native::{Auth, WebPushBuilder};

use super::error::Result;

/// Where one message goes. On a shared channel it goes to nobody in particular.
#[derive(Default, PartialEq)]
pub struct Addressee {
    pub sub: Option<String>,
    pub device: Option<String>,
}

/// Something that a person should know of, though no agent asks for it. It is stored.
#[derive(Serialize, Deserialize)]
pub struct Alert {
    /// Its `type` in a webhook.
    pub event: String,
    /// Whose account or money it is about.
    pub sub: String,
    /// Holds nothing that an agent chose, like `sentence`.
    pub title: String,
    pub sentence: String,
    /// Below the issuer.
    pub page: String,
    pub expires_at: Timestamp,
}

pub struct Outgoing {
    pub id: String,
    /// The id of the request, or of what `alert` is about.
    pub about: String,
    pub alert: Option<Box<Alert>>,
    pub to: Addressee,
    pub attempts: i64,
    pub created_at: Timestamp,
    pub due_at: Timestamp,
}

pub struct Device {
    /// The hash of its endpoint, by which a browser finds itself in the list.
    pub id: String,
    pub endpoint: Url,
    pub p256dh: String,
    pub auth: String,
    pub key_id: String,
}

impl Device {
    pub fn builder(&self) -> Result<WebPushBuilder, &'static str> {
        let bytes = |text: &str| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok();
        let key = bytes(&self.p256dh).and_then(|it| PublicKey::from_sec1_bytes(&it).ok());
        let auth = bytes(&self.auth).and_then(|it| <[u8; 16]>::try_from(it).ok());
        Ok(WebPushBuilder::new(
            self.endpoint.as_str().parse().map_err(|_| "`endpoint` must be a URL")?,
            key.ok_or("`p256dh` must be a P-256 public key in base64url")?,
            Auth::from(auth.ok_or("`auth` must be 16 bytes in base64url")?),
        ))
    }
}
