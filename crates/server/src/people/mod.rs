//! People: their accounts, and how they log in.

mod login;
mod password;
mod profile;
mod session;
mod stop;

use jiff::Timestamp;
use jiff::tz::TimeZone;
pub use login::{log_in, log_out, login_form, to_login};
pub use password::check_password;
pub use profile::{Profile, groups, members, set_profile};
use sayso_db::{Db, FromRow, Row, Sql};
use sayso_protocol::{secret, text};
use serde::Serialize;
pub use session::{Proof, Session};
pub use stop::stop_agents;

use crate::attempts;
use crate::audit::Entry;
use crate::error::{AdminError, Result};
use crate::party::Party;

const MAX_USERNAME_CHARS: usize = 100;

#[derive(Serialize)]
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
fn normalized(username: &str) -> String {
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

/// Returns the new person's `sub`.
pub async fn add_person(db: &Db, username: &str, password: &str) -> Result<String, AdminError> {
    let username = normalized(username);
    if username.is_empty() || text::plain(&username, MAX_USERNAME_CHARS) != username {
        let rule =
            format!("a user name is one line of 1 to {MAX_USERNAME_CHARS} visible characters");
        return Err(AdminError::Refused(rule));
    }
    let hash = password::hash_new(password).await?;
    let (sub, now) = (secret::id(), db.clock().now());
    let mut tx = db.write().await?;
    let insert = "INSERT INTO people (sub, username, password_hash, created_at)
                  VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    if tx.execute(insert, &[&sub, &username, &hash, &now]).await? == 0 {
        return Err(AdminError::Refused(format!("the user `{username}` already exists")));
    }
    change(&tx, "user.added", &sub).saying(username).record(&mut tx).await?;
    tx.commit().await?;
    Ok(sub)
}

/// Also logs the person out everywhere, and lifts a lockout.
pub async fn set_password(db: &Db, username: &str, password: &str) -> Result<(), AdminError> {
    let hash = password::hash_new(password).await?;
    let mut tx = db.write().await?;
    let Person { sub, username, .. } = require_named(&mut tx, username).await?;
    tx.execute("UPDATE people SET password_hash = $2 WHERE sub = $1", &[&sub, &hash]).await?;
    tx.execute("DELETE FROM sessions WHERE sub = $1", &[&sub]).await?;
    attempts::forget(&mut tx, &["login", &username]).await?;
    change(&tx, "user.password_set", &sub).saying(username).record(&mut tx).await?;
    Ok(tx.commit().await?)
}

/// An operator's change to an account.
fn change(sql: &Sql, event: &str, sub: &str) -> Entry {
    Entry::change(sql, event, &Party::Operator, sub).about(Some(sub), None)
}

pub async fn list_people(db: &Db) -> Result<Vec<Person>, AdminError> {
    Ok(db.read().all(select!("ORDER BY username"), &[]).await?)
}
