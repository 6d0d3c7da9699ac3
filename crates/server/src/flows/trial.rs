//! Trying a channel at once, with no outbox and no retry.

use std::time::Duration;

use sayso_db::{Db, MasterKey};
use sayso_net::Outbound;
use sayso_protocol::{Identifier, secret};
use serde_json::json;

use super::channels::message::Topic;
use super::channels::message::{Notice, Sent};
use super::channels::webhook::Payload;
use super::channels::{self, Channel, Courier, Medium, Message};
use super::server::Settings;
use crate::model::error::{AdminError, Result};
use crate::model::person::Person;
use crate::store::people;

const LIFETIME: Duration = Duration::from_secs(300);

/// How one message fared.
pub struct Trial {
    pub to: String,
    pub failure: Option<String>,
}

impl Trial {
    fn new(to: String, sent: Sent) -> Self {
        Self { to, failure: sent.err().map(|failure| failure.cause) }
    }
}

/// `name` is a channel's or an approver's.
pub async fn try_channel(
    (db, master, outbound): (Db, &MasterKey, Outbound),
    settings: Settings,
    name: &str,
    username: Option<&str>,
) -> Result<Vec<Trial>, AdminError> {
    let Settings { issuer, public_url, notifications: settings, .. } = settings;
    let push_keys = settings.open_push_keys(&db, master).await?;
    let courier = Courier { settings, db, outbound, push_keys };
    let (settings, now) = (&courier.settings, courier.db.clock().now());
    if let Some(approver) = settings.approver(name) {
        let payload = Payload::event("review.test", now, &json!({}));
        let sent = channels::in_time(approver.webhook.send(&courier, &secret::id(), payload)).await;
        return Ok(vec![Trial::new(name.to_owned(), sent)]);
    }
    let Some(channel) = settings.channels.iter().find(|it| it.name == name) else {
        let channels = settings.channels.iter().map(|it| it.name.as_str());
        let names: Vec<_> = channels.chain(settings.approvers.iter().map(|it| &*it.name)).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Err(AdminError::Refused(format!(
            "there is no channel `{name}`; configured: {known}"
        )));
    };
    let issuer = channel.site(&issuer, public_url.as_ref()).clone();
    match username {
        Some(username) => {
            let person = people::require_named(&mut courier.db.read(), username).await?;
            try_person(&courier, &issuer, channel, &person).await
        }
        None if channel.is_shared() => Ok(vec![Trial::new(
            name.to_owned(),
            send(&courier, &issuer, channel, None, None).await,
        )]),
        None => {
            Err(AdminError::Refused(format!("`{name}` writes to a person; name one with --user")))
        }
    }
}

async fn try_person(
    courier: &Courier,
    issuer: &Identifier,
    channel: &Channel,
    person: &Person,
) -> Result<Vec<Trial>, AdminError> {
    let (mut sql, name) = (courier.db.read(), &person.username);
    let addressees = channel.addressees(&mut sql, std::slice::from_ref(&person.sub)).await?;
    if addressees.is_empty() {
        let problem = match &channel.medium {
            _ if person.disabled_at.is_some() => "is disabled",
            _ if !channel.audience.has(&mut sql, person).await? => {
                "is not among this channel's `users` or `groups`"
            }
            Medium::Desktop => "cannot be reached",
            Medium::Email(_) => "has no email address; `sayso user set` gives one",
            Medium::Push(_) => "has not turned on notifications on any device",
            Medium::Webhook(..) => "has no phone number; `sayso user set` gives one",
        };
        return Err(AdminError::Refused(format!("{name} {problem}")));
    }
    let mut trials = Vec::new();
    for addressee in addressees {
        let device = addressee.device.as_deref();
        let to = device.map_or_else(|| name.clone(), |id| format!("{name}'s device {id:.8}"));
        trials.push(Trial::new(to, send(courier, issuer, channel, Some(person), device).await));
    }
    Ok(trials)
}

async fn send(
    courier: &Courier,
    issuer: &Identifier,
    channel: &Channel,
    to: Option<&Person>,
    device: Option<&str>,
) -> Sent {
    let created_at = courier.db.clock().now();
    let notice = &Notice {
        title: "A test from Sayso".to_owned(),
        acts_for: "an operator".to_owned(),
        topic: Topic::Request {
            agent: "sayso notify test".to_owned(),
            is_self_registered: false,
            outside: None,
            reason: "Nothing. This message only shows that notifications arrive.".to_owned(),
        },
        url: issuer.join("/"),
        expires_at: created_at + LIFETIME,
        zone: to.map_or(jiff::tz::TimeZone::UTC, Person::zone),
    };
    channels::in_time(courier.send(
        channel,
        Message { id: &secret::id(), created_at, to, device, notice, request: None },
    ))
    .await
}
