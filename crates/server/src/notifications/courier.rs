//! Sending one message, for a lane or for the command line.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Keyring};
use sayso_net::{FetchError, Outbound};

use super::failure::{Failure, Sent};
use super::notice::Notice;
use super::{Channel, Medium, Notifications, devices};
use crate::people::Person;

/// For one attempt, from connecting to the end of the answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

pub struct Courier {
    pub settings: Notifications,
    pub db: Db,
    pub outbound: Outbound,
    pub push_keys: Option<Keyring>,
}

pub(super) struct Message<'a> {
    pub id: &'a str,
    pub created_at: Timestamp,
    pub to: Option<&'a Person>,
    pub device: Option<&'a str>,
    pub notice: &'a Notice,
}

impl Courier {
    pub(super) async fn send(&self, channel: &Channel, message: Message<'_>) -> Sent {
        let Message { id, created_at, to, device, notice } = message;
        match &channel.medium {
            Medium::Email(mailer) => {
                let address = to.and_then(|person| person.email.as_deref());
                mailer.send(id, address.unwrap_or_default(), notice).await
            }
            Medium::Webhook(webhook, format) => {
                webhook.send(self, id, format.payload(notice, to, created_at)).await
            }
            Medium::Push(push) => {
                let device =
                    devices::by_id(&mut self.db.read(), device.unwrap_or_default()).await?;
                match device.zip(self.push_keys.as_ref()) {
                    Some((device, keys)) => push.send(self, keys, &device, notice).await,
                    None => Err(Failure::permanent("the device has been removed")),
                }
            }
        }
    }
}

pub(super) async fn in_time(sending: impl Future<Output = Sent>) -> Sent {
    tokio::time::timeout(PATIENCE, sending).await.map_err(|_| FetchError::TimedOut)?
}
