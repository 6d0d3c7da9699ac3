//! A person, where they can be reached, and what they can log in with.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::calendar::{Bridges, Period, Window};
use sayso_protocol::text;
use serde::{Deserialize, Serialize};
use webauthn_rs::prelude::Passkey;

use super::error::{AdminError, Result};
use super::params::Params;
use super::session::LoginRefusal;

const MAX_GROUP_CHARS: usize = 200;
const MAX_PASSKEYS: usize = 20;
const MAX_NAME_CHARS: usize = 60;

pub struct Person {
    pub sub: String,
    pub username: String,
    /// As their browser gave these at the last login, unless they have chosen a zone.
    pub language: Option<String>,
    pub time_zone: Option<String>,
    pub email: Option<String>,
    pub phone: Option<String>,
    pub disabled_at: Option<Timestamp>,
    pub is_zone_chosen: bool,
    pub periods: Bridges,
}

impl Person {
    pub fn window(&self, period: Period, now: Timestamp) -> Window {
        self.periods.window(period, now, &self.zone())
    }

    pub fn zone(&self) -> TimeZone {
        self.time_zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
    }
}

/// Phones capitalize a first letter and add a space after a word.
pub fn normalized(username: &str) -> String {
    username.trim().to_lowercase()
}

/// What to change. `None` keeps what is there, and an empty value clears it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub email: Option<String>,
    pub phone: Option<String>,
    pub groups: Option<Vec<String>>,
}

impl Profile {
    pub fn check(&self) -> Result<(), AdminError> {
        let refuse = |rule: &str| Err(AdminError::Refused(rule.to_owned()));
        let is_email = |it: &str| it.is_empty() || it.parse::<lettre::Address>().is_ok();
        if !self.email.as_deref().is_none_or(is_email) {
            return refuse("an email address looks like alice@example.com");
        }
        let is_number =
            |it: &str| (7..=15).contains(&it.len()) && it.bytes().all(|it| it.is_ascii_digit());
        let is_phone = |it: &str| it.is_empty() || it.strip_prefix('+').is_some_and(is_number);
        if !self.phone.as_deref().is_none_or(is_phone) {
            return refuse("a phone number is a plus and 7 to 15 digits, like +15555550100");
        }
        let is_name = |it: &String| !it.is_empty() && text::plain(it, MAX_GROUP_CHARS) == *it;
        if !self.groups.iter().flatten().all(is_name) {
            return refuse(&format!(
                "a group's name is one line of 1 to {MAX_GROUP_CHARS} characters"
            ));
        }
        Ok(())
    }
}

pub struct Ways {
    pub password: bool,
    pub passkey: bool,
    /// The provider's name.
    pub company: Option<String>,
}

/// What a person holds, whether or not the server takes it.
pub struct Credentials {
    pub password: bool,
    pub passkeys: i64,
    /// The issuer of the provider that their account is from.
    pub company: Option<String>,
    pub company_subject: Option<String>,
}

pub struct NewPasskey {
    pub name: String,
    pub key: Passkey,
}

pub struct StoredPasskey {
    /// The hash of the credential's id.
    pub id: String,
    pub name: String,
    pub key: Passkey,
    pub created_at: Timestamp,
    pub used_at: Option<Timestamp>,
}

pub fn passkey_name(form: &Params) -> Result<String, LoginRefusal> {
    match text::plain(form.get("name").unwrap_or_default(), usize::MAX) {
        name if name.is_empty() => Ok("Passkey".to_owned()),
        name if name.chars().count() <= MAX_NAME_CHARS => Ok(name),
        _ => Err(LoginRefusal::invalid(format!("A name has at most {MAX_NAME_CHARS} characters."))),
    }
}

pub fn room_for_passkey(held: usize) -> Result<(), LoginRefusal> {
    let full =
        || LoginRefusal::invalid(format!("You have {MAX_PASSKEYS} passkeys. Remove one first."));
    (held < MAX_PASSKEYS).then_some(()).ok_or_else(full)
}
