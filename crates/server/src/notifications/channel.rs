//! A way to reach people, and whom it is for.

use sayso_db::Sql;

use super::{Format, Mailer, Push, Webhook, devices};
use crate::error::Result;
use crate::people::{self, Person};

#[derive(Clone)]
pub struct Channel {
    pub name: String,
    pub audience: Audience,
    pub medium: Medium,
}

#[derive(Clone)]
pub enum Medium {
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
    pub(super) async fn has(&self, sql: &mut Sql, person: &Person) -> Result<bool> {
        let Self::Only { users, groups } = self else { return Ok(true) };
        Ok(users.iter().any(|name| name.trim().to_lowercase() == person.username)
            || people::groups(sql, &person.sub).await?.iter().any(|it| groups.contains(it)))
    }
}

/// Where one message goes. On a shared channel it goes to nobody in particular.
#[derive(Default, PartialEq)]
pub(super) struct Addressee {
    pub sub: Option<String>,
    pub device: Option<String>,
}

impl Channel {
    /// Whether all its messages go to one place, whoever they are for.
    pub fn is_shared(&self) -> bool {
        matches!(self.medium, Medium::Webhook(_, Format::Slack | Format::Ntfy { .. }))
    }

    /// The messages that it takes to tell those of `subs` whom this channel is for and can reach.
    pub(super) async fn addressees(
        &self,
        sql: &mut Sql,
        subs: &[String],
    ) -> Result<Vec<Addressee>> {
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
                    found.extend(devices::ids_of(sql, sub).await?.into_iter().map(Some).map(on));
                }
                _ => found.push(on(None)),
            }
        }
        Ok(found)
    }
}
