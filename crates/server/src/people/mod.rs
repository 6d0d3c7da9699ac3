//! People: their accounts, and how they log in.

mod account;
mod browser;
mod ceremony;
mod company;
mod confirm;
mod invitation;
mod inviter;
mod known_browsers;
mod login;
mod manage;
mod passkeys;
mod password;
mod profile;
mod routes;
mod session;
mod stop;
mod ways;

pub use company::{CompanyAllow, CompanyAllowList, CompanySettings};
pub use inviter::{Invitation, Inviter};
use jiff::Timestamp;
use jiff::tz::TimeZone;
pub use login::to_login;
pub use manage::{
    Account, add_invited, add_person, disable_person, enable_person, invite_person, list_accounts,
    rename_person, reset_person, set_password,
};
pub use profile::{Profile, groups, members, set_profile};
pub use routes::routes;
use sayso_db::{Db, FromRow, Row, Sql, Tx};
pub use session::{Proof, Session};
pub use stop::stop_agents;
pub use ways::{Credentials, LoginSettings, Logins, Refusal, Ways};

use crate::audit::Entry;
use crate::error::{AdminError, Result};
use crate::party::Party;

pub struct Person {
    pub sub: String,
    pub username: String,
    /// As their browser gave these at the last login.
    pub language: Option<String>,
    pub time_zone: Option<String>,
    pub email: Option<String>,
    pub phone: Option<String>,
    pub disabled_at: Option<Timestamp>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT sub, username, language, time_zone, email, phone, disabled_at FROM people ",
            $rest
        )
    };
}

impl FromRow for Person {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (sub, username, language, time_zone) = row.take()?;
        let (email, phone, disabled_at) = row.take()?;
        Ok(Self { sub, username, language, time_zone, email, phone, disabled_at })
    }
}

impl Person {
    pub fn zone(&self) -> TimeZone {
        self.time_zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
    }
}

/// Phones capitalize a first letter and add a space after a word.
pub fn normalized(username: &str) -> String {
    username.trim().to_lowercase()
}

pub async fn get(sql: &mut Sql, sub: &str) -> Result<Person> {
    Ok(sql.one(select!("WHERE sub = $1"), &[&sub]).await?)
}

pub async fn named(sql: &mut Sql, username: &str) -> Result<Option<Person>> {
    Ok(sql.optional(select!("WHERE username = $1"), &[&normalized(username)]).await?)
}

pub async fn require_named(sql: &mut Sql, username: &str) -> Result<Person, AdminError> {
    named(sql, username).await?.ok_or_else(|| {
        AdminError::Refused(format!("there is no user `{username}`; `sayso user add` makes one"))
    })
}

/// Notes a change to an account in the audit log.
async fn record(tx: &mut Tx, event: &str, by: &Party, sub: &str, summary: String) -> Result<()> {
    Entry::change(tx, event, by, sub).about(Some(sub), None).saying(summary).record(tx).await
}

pub async fn list_people(db: &Db) -> Result<Vec<Person>, AdminError> {
    Ok(db.read().all(select!("ORDER BY username"), &[]).await?)
}
