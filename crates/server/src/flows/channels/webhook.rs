//! Requests to a URL that the operator chose, signed as Standard Webhooks says.

use std::str::FromStr;

use aws_lc_rs::hmac;
use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, header};
use jiff::Timestamp;
use sayso_net::FetchError;
use serde_json::{Value, json};
use url::Url;

use super::Courier;
use super::message::Topic;
use super::message::{Failure, Notice, Sent};
use crate::model::error::Result;
use crate::model::person::Person;

const KEY_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

#[derive(Clone)]
pub struct Webhook {
    pub url: Url,
    pub key: Option<WebhookKey>,
    pub login: Option<WebhookLogin>,
}

#[derive(Clone)]
pub struct WebhookKey(hmac::Key);

impl FromStr for WebhookKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)) {
            Ok(bytes) if KEY_BYTES.contains(&bytes.len()) => {
                Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            }
            _ => Err("a signing secret is 24 to 64 random bytes in base64, with or without \
                      `whsec_` before it; `openssl rand -base64 32` makes one"),
        }
    }
}

#[derive(Clone)]
pub enum WebhookLogin {
    Bearer(String),
    Basic(String, String),
}

pub struct Payload {
    pub media_type: &'static str,
    pub body: String,
}

impl Payload {
    pub fn json(value: &Value) -> Self {
        Self { media_type: "application/json", body: value.to_string() }
    }

    pub fn event(name: &str, time: Timestamp, data: &Value) -> Self {
        Self::json(&json!({"type": name, "timestamp": time, "data": data}))
    }
}

impl Webhook {
    /// `id` is the same on each attempt, so that the receiver can drop a second copy.
    pub async fn send(&self, courier: &Courier, id: &str, payload: Payload) -> Sent {
        let (Payload { media_type, body }, clock) = (payload, courier.db.clock());
        let mut request = Request::post(self.url.as_str()).header(header::CONTENT_TYPE, media_type);
        if let Some(WebhookKey(key)) = &self.key {
            let time = clock.now().as_second();
            let signature = hmac::sign(key, format!("{id}.{time}.{body}").as_bytes());
            request = request
                .header("webhook-id", id)
                .header("webhook-timestamp", time)
                .header("webhook-signature", format!("v1,{}", STANDARD.encode(signature)));
        }
        if let Some(login) = &self.login {
            request = request.header(header::AUTHORIZATION, login.header());
        }
        let request = request.body(Body::from(body)).map_err(FetchError::from)?;
        Failure::unless_accepted(courier.outbound.forward(request).await?, clock).await
    }
}

impl WebhookLogin {
    fn header(&self) -> String {
        match self {
            Self::Bearer(token) => format!("Bearer {token}"),
            Self::Basic(name, password) => {
                format!("Basic {}", STANDARD.encode(format!("{name}:{password}")))
            }
        }
    }
}

#[derive(Clone)]
pub enum Format {
    Json,
    Slack,
    Ntfy {
        topic: String,
    },
    /// The form of Twilio's Messages API.
    Sms {
        from: String,
    },
}

impl Format {
    pub fn payload(&self, notice: &Notice, to: Option<&Person>, time: Timestamp) -> Payload {
        let Notice { title, acts_for, url, expires_at, .. } = notice;
        match self {
            Self::Json => {
                let to = to.map(|Person { sub, username, email, phone, .. }| {
                    json!({"sub": sub, "username": username, "email": email, "phone": phone})
                });
                match &notice.topic {
                    Topic::Request { agent, reason, .. } => {
                        let data = json!({
                            "to": to, "title": title, "agent": agent, "acts_for": acts_for,
                            "reason": reason, "url": url, "expires_at": expires_at,
                        });
                        Payload::event("approval.requested", time, &data)
                    }
                    Topic::Alert { event, sentence } => {
                        let data = json!({"to": to, "title": title, "text": sentence, "url": url});
                        Payload::event(event, time, &data)
                    }
                }
            }
            Self::Slack => slack(notice),
            Self::Ntfy { topic } => Payload::json(&json!({
                "topic": topic, "title": title, "message": notice.sentence(), "click": url,
                "priority": 4,
            })),
            Self::Sms { from } => Payload {
                media_type: "application/x-www-form-urlencoded",
                body: form_urlencoded::Serializer::new(String::new())
                    .append_pair("To", to.and_then(|it| it.phone.as_deref()).unwrap_or_default())
                    .append_pair("From", from)
                    .append_pair("Body", notice.text().trim_end())
                    .finish(),
            },
        }
    }
}

/// Slack reads markup and mentions in `text` and in `mrkdwn`, so only our own words go there.
fn slack(notice: &Notice) -> Payload {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |text: &str| {
        json!({
            "type": "section",
            "text": {"type": "plain_text", "text": escaped(text), "emoji": false},
        })
    };
    let (summary, label) = match notice.topic {
        Topic::Request { .. } => ("An agent asks for approval", "Review the request"),
        Topic::Alert { .. } => ("Something needs attention in Sayso", "Open Sayso"),
    };
    let link = format!("<{}|{label}>", escaped(&notice.url));
    Payload::json(&json!({
        "text": summary,
        "unfurl_links": false,
        "blocks": [
            plain(&notice.title),
            plain(&notice.sentence()),
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}},
        ],
    }))
}
