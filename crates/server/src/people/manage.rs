//! What an operator does to accounts.

use jiff::Timestamp;
use sayso_db::{Db, Tx};
use sayso_protocol::{secret, text};

use super::inviter::{self, Invitation, Inviter};
use super::{
    Credentials, Person, Session, known_browsers, normalized, password, record, require_named,
    stop_agents,
};
use crate::error::AdminError;
use crate::party::Party::Operator;
use crate::{admission, retry};

type Result<T> = std::result::Result<T, AdminError>;

const MAX_USERNAME_CHARS: usize = 100;

pub struct Account {
    pub person: Person,
    pub state: &'static str,
    pub groups: Vec<String>,
    pub login: Credentials,
    pub invited_until: Option<Timestamp>,
}

fn new_name(username: &str) -> Result<String> {
    let username = normalized(username);
    if username.is_empty() || text::plain(&username, MAX_USERNAME_CHARS) != username {
        let rule =
            format!("a user name is one line of 1 to {MAX_USERNAME_CHARS} visible characters");
        return Err(AdminError::Refused(rule));
    }
    Ok(username)
}

fn taken(username: &str) -> AdminError {
    AdminError::Refused(format!("the user `{username}` already exists"))
}

async fn new_hash(password: &str) -> Result<String> {
    password::hash_new(password).await?.map_err(|refusal| AdminError::Refused(refusal.message))
}

async fn insert(tx: &mut Tx, username: &str, hash: Option<&str>) -> Result<String> {
    let (sub, now) = (secret::id(), tx.now());
    let insert = "INSERT INTO people (sub, username, password_hash, created_at)
                  VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    if tx.execute(insert, &[&sub, &username, &hash, &now]).await? == 0 {
        return Err(taken(username));
    }
    record(tx, "user.added", &Operator, &sub, username.to_owned()).await?;
    Ok(sub)
}

/// Returns the new person's `sub`.
pub async fn add_person(db: &Db, username: &str, password: &str) -> Result<String> {
    let (username, hash) = (new_name(username)?, new_hash(password).await?);
    let mut tx = db.write().await?;
    let sub = insert(&mut tx, &username, Some(&hash)).await?;
    tx.commit().await?;
    Ok(sub)
}

pub async fn add_invited(db: &Db, username: &str, inviter: &Inviter) -> Result<Invitation> {
    let (username, mut tx) = (new_name(username)?, db.write().await?);
    let sub = insert(&mut tx, &username, None).await?;
    let invitation = inviter.invite(&mut tx, &sub, &username).await?;
    tx.commit().await?;
    Ok(invitation)
}

/// A person whose credentials Sayso keeps. One from the company's provider has none here.
async fn local(tx: &mut Tx, username: &str) -> Result<Person> {
    let person = require_named(tx, username).await?;
    match Credentials::of(tx, &person.sub).await?.company {
        None => Ok(person),
        Some(issuer) => Err(AdminError::Refused(format!(
            "`{username}` logs in at {issuer} and in no other way; \
             `sayso user disable` ends their sessions and stops their agents"
        ))),
    }
}

pub async fn invite_person(db: &Db, username: &str, inviter: &Inviter) -> Result<Invitation> {
    let mut tx = db.write().await?;
    let Person { sub, username, .. } = local(&mut tx, username).await?;
    let invitation = inviter.invite(&mut tx, &sub, &username).await?;
    tx.commit().await?;
    Ok(invitation)
}

/// Also logs the person out everywhere, and lifts a lockout.
pub async fn set_password(db: &Db, username: &str, password: &str) -> Result<()> {
    let hash = new_hash(password).await?;
    let mut tx = db.write().await?;
    let Person { sub, .. } = local(&mut tx, username).await?;
    Session::close_all(&mut tx, &sub, None).await?;
    inviter::withdraw(&mut tx, &sub).await?;
    known_browsers::forget(&mut tx, &sub).await?;
    password::store(&mut tx, &sub, Some(&hash), &Operator).await?;
    Ok(tx.commit().await?)
}

/// For an account that may be in the wrong hands: nothing that it had or allowed is left.
pub async fn reset_person(db: &Db, username: &str, inviter: &Inviter) -> Result<Invitation> {
    retry::on_conflict(|| try_reset(db, username, inviter)).await
}

async fn try_reset(db: &Db, username: &str, inviter: &Inviter) -> Result<Invitation> {
    let mut tx = db.write().await?;
    let Person { sub, username, .. } = local(&mut tx, username).await?;
    Session::close_all(&mut tx, &sub, None).await?;
    tx.execute("UPDATE people SET password_hash = NULL WHERE sub = $1", &[&sub]).await?;
    tx.execute("DELETE FROM passkeys WHERE sub = $1", &[&sub]).await?;
    known_browsers::forget(&mut tx, &sub).await?;
    tx.execute("DELETE FROM devices WHERE sub = $1", &[&sub]).await?;
    password::forgive(&mut tx, &username).await?;
    record(&mut tx, "user.reset", &Operator, &sub, username.clone()).await?;
    stop_agents(&mut tx, &sub, &Operator).await?;
    let invitation = inviter.invite(&mut tx, &sub, &username).await?;
    tx.commit().await?;
    Ok(invitation)
}

pub async fn disable_person(db: &Db, username: &str) -> Result<()> {
    retry::on_conflict(|| try_disable(db, username)).await
}

async fn try_disable(db: &Db, username: &str) -> Result<()> {
    let (mut tx, now) = (db.write().await?, db.clock().now());
    let Person { sub, username, .. } = require_named(&mut tx, username).await?;
    let disable = "UPDATE people SET disabled_at = $2 WHERE sub = $1 AND disabled_at IS NULL";
    if tx.execute(disable, &[&sub, &now]).await? == 1 {
        record(&mut tx, "user.disabled", &Operator, &sub, username).await?;
    }
    Session::close_all(&mut tx, &sub, None).await?;
    inviter::withdraw(&mut tx, &sub).await?;
    stop_agents(&mut tx, &sub, &Operator).await?;
    Ok(tx.commit().await?)
}

pub async fn enable_person(db: &Db, username: &str) -> Result<()> {
    let mut tx = db.write().await?;
    let Person { sub, username, .. } = require_named(&mut tx, username).await?;
    let enable = "UPDATE people SET disabled_at = NULL WHERE sub = $1 AND disabled_at IS NOT NULL";
    if tx.execute(enable, &[&sub]).await? == 1 {
        record(&mut tx, "user.enabled", &Operator, &sub, username).await?;
    }
    Ok(tx.commit().await?)
}

pub async fn rename_person(db: &Db, username: &str, new: &str) -> Result<()> {
    let (new, mut tx) = (new_name(new)?, db.write().await?);
    let Person { sub, username, .. } = require_named(&mut tx, username).await?;
    let rename = "UPDATE people SET username = $2
                  WHERE sub = $1 AND NOT EXISTS (SELECT 1 FROM people WHERE username = $2)";
    if tx.execute(rename, &[&sub, &new]).await? == 0 {
        return Err(taken(&new));
    }
    admission::note_change(&mut tx, &sub).await?;
    record(&mut tx, "user.renamed", &Operator, &sub, format!("{username} is now {new}")).await?;
    Ok(tx.commit().await?)
}

pub async fn list_accounts(db: &Db) -> Result<Vec<Account>> {
    let (mut accounts, mut sql, now) = (Vec::new(), db.read(), db.clock().now());
    for person in super::list_people(db).await? {
        let login = Credentials::of(&mut sql, &person.sub).await?;
        let query = "SELECT expires_at FROM invitations WHERE sub = $1 AND expires_at > $2";
        let invited_until = sql.optional(query, &[&person.sub, &now]).await?;
        let can_log_in = login.password || login.passkeys > 0 || login.company.is_some();
        let state = match (person.disabled_at, can_log_in, invited_until) {
            (Some(_), ..) => "disabled",
            (None, true, _) => "active",
            (None, false, Some(_)) => "invited",
            (None, false, None) => "invitation expired",
        };
        let groups = super::groups(&mut sql, &person.sub).await?;
        accounts.push(Account { person, state, groups, login, invited_until });
    }
    Ok(accounts)
}
