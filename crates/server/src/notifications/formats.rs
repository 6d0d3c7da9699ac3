//! A notice as the body that each kind of receiver wants.

use jiff::Timestamp;
use serde_json::json;

use super::notice::Notice;
use super::webhook::Payload;
use crate::people::Person;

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
    pub(super) fn payload(&self, notice: &Notice, to: Option<&Person>, time: Timestamp) -> Payload {
        let Notice { title, agent, acts_for, reason, url, expires_at, .. } = notice;
        match self {
            Self::Json => {
                let to = to.map(|Person { sub, username, email, phone, .. }| {
                    json!({"sub": sub, "username": username, "email": email, "phone": phone})
                });
                let data = json!({
                    "to": to, "title": title, "agent": agent, "acts_for": acts_for,
                    "reason": reason, "url": url, "expires_at": expires_at,
                });
                Payload::event("approval.requested", time, &data)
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
    let link = format!("<{}|Review the request>", escaped(&notice.url));
    Payload::json(&json!({
        "text": "An agent asks for approval",
        "unfurl_links": false,
        "blocks": [
            plain(&notice.title),
            plain(&notice.sentence()),
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}},
        ],
    }))
}
