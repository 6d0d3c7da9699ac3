//! The ways to reach people and programs, by which the agent is not involved.

pub mod desktop;
pub mod email;
pub mod message;
pub mod push;
pub mod webhook;

use std::time::Duration;

use email::Mailer;
use jiff::Timestamp;
use message::{Failure, Notice, Sent};
use push::Push;
use sayso_db::{Db, Keyring, MasterKey, Sql};
use sayso_net::{FetchError, Outbound};
use sayso_protocol::Identifier;
use webhook::{Format, Webhook};

use crate::model::error::Result;
use crate::model::notification::Addressee;
use crate::model::person::Person;
use crate::store::{outbox, people};

/// Shorter than the lease in the outbox. For one attempt, from connecting to the end of the answer.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Notifications {
    pub channels: Vec<Channel>,
    pub approvers: Vec<Approver>,
    /// Whether agents are kept from learning the address of an approval's page.
    pub hide_approval_url: bool,
}

impl Notifications {
    pub fn approver(&self, name: &str) -> Option<&Approver> {
        self.approvers.iter().find(|it| it.name == name)
    }

    pub fn push(&self) -> Option<&Push> {
        self.channels.iter().find_map(|channel| match &channel.medium {
            Medium::Push(push) => Some(push),
            _ => None,
        })
    }

    pub async fn open_push_keys(
        &self,
        db: &Db,
        master: &MasterKey,
    ) -> sayso_db::Result<Option<Keyring>> {
        match self.push() {
            Some(_) => Keyring::open(db, master, push::KEY_PURPOSE).await.map(Some),
            None => Ok(None),
        }
    }
}

#[derive(Clone)]
pub struct Approver {
    pub name: String,
    pub webhook: Webhook,
    /// The hash of its bearer credential.
    pub credential_hash: String,
    /// How long it may stay silent before the person is asked.
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Channel {
    pub name: String,
    pub audience: Audience,
    pub medium: Medium,
}

#[derive(Clone)]
pub enum Medium {
    Desktop,
    Email(Box<Mailer>),
    Push(Push),
    Webhook(Box<Webhook>, Format),
}

#[derive(Clone)]
pub enum Audience {
    Everyone,
    Only { users: Vec<String>, groups: Vec<String> },
}

impl Audience {
    pub async fn has(&self, sql: &mut Sql, person: &Person) -> Result<bool> {
        let Self::Only { users, groups } = self else { return Ok(true) };
        Ok(users.iter().any(|name| name.trim().to_lowercase() == person.username)
            || people::groups(sql, &person.sub).await?.iter().any(|it| groups.contains(it)))
    }
}

impl Channel {
    /// Whether all its messages go to one place, whoever they are for.
    pub fn is_shared(&self) -> bool {
        matches!(
            self.medium,
            Medium::Desktop | Medium::Webhook(_, Format::Slack | Format::Ntfy { .. })
        )
    }

    /// Where its links lead. Only the desktop is sure to reach an issuer that has a public address beside it.
    pub fn site<'a>(
        &self,
        issuer: &'a Identifier,
        public: Option<&'a Identifier>,
    ) -> &'a Identifier {
        public.filter(|_| !matches!(self.medium, Medium::Desktop)).unwrap_or(issuer)
    }

    /// The messages that it takes to tell those of `subs` whom this channel is for and can reach.
    pub async fn addressees(&self, sql: &mut Sql, subs: &[String]) -> Result<Vec<Addressee>> {
        let mut found = Vec::new();
        for sub in subs {
            let person = people::get(sql, sub).await?;
            if person.disabled_at.is_some() || !self.audience.has(sql, &person).await? {
                continue;
            }
            let on = |device| Addressee { sub: Some(sub.clone()), device };
            match &self.medium {
                _ if self.is_shared() => return Ok(vec![Addressee::default()]),
                Medium::Email(_) if person.email.is_none() => {}
                Medium::Webhook(_, Format::Sms { .. }) if person.phone.is_none() => {}
                Medium::Push(_) => {
                    found.extend(outbox::devices_of(sql, sub).await?.into_iter().map(Some).map(on));
                }
                _ => found.push(on(None)),
            }
        }
        Ok(found)
    }
}

pub struct Courier {
    pub settings: Notifications,
    pub db: Db,
    pub outbound: Outbound,
    pub push_keys: Option<Keyring>,
}

pub struct Message<'a> {
    pub id: &'a str,
    pub created_at: Timestamp,
    pub to: Option<&'a Person>,
    pub device: Option<&'a str>,
    pub notice: &'a Notice,
    /// The approval that it asks for.
    pub request: Option<&'a str>,
}

impl Courier {
    pub async fn send(&self, channel: &Channel, message: Message<'_>) -> Sent {
        let Message { id, created_at, to, device, notice, request } = message;
        match &channel.medium {
            Medium::Desktop => desktop::send(&self.db, notice, request).await,
            Medium::Email(mailer) => {
                let address = to.and_then(|person| person.email.as_deref());
                mailer.send(id, address.unwrap_or_default(), notice).await
            }
            Medium::Webhook(webhook, format) => {
                webhook.send(self, id, format.payload(notice, to, created_at)).await
            }
            Medium::Push(push) => {
                let device =
                    outbox::device(&mut self.db.read(), device.unwrap_or_default()).await?;
                match device.zip(self.push_keys.as_ref()) {
                    Some((device, keys)) => push.send(self, keys, &device, notice).await,
                    None => Err(Failure::permanent("the device has been removed")),
                }
            }
        }
    }
}

pub async fn in_time(sending: impl Future<Output = Sent>) -> Sent {
    tokio::time::timeout(PATIENCE, sending).await.map_err(|_| FetchError::TimedOut)?
}
