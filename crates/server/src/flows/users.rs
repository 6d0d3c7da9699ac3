//! What an operator does to users.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Tx};
use sayso_protocol::{Identifier, secret, text};

use super::accounts::unlink;
use super::{end, passwords};
use crate::model::audit::{Entry, EntryDetail, Verb};
use crate::model::error::{AdminError, Result};
use crate::model::party::Party;
use crate::model::paths;
use crate::model::person::{Credentials, Person, Profile, normalized};
use crate::model::session::Session;
use crate::store::locks::{Locked, on_conflict};
use crate::store::{audit, credentials, locks, outbox, people, sessions};

const MAX_USERNAME_CHARS: usize = 100;

pub struct Inviter {
    pub issuer: Identifier,
    pub lifetime: Duration,
}

pub struct Invitation {
    pub sub: String,
    pub link: String,
    pub expires_at: Timestamp,
}

pub struct Listed {
    pub person: Person,
    pub state: &'static str,
    pub groups: Vec<String>,
    pub login: Credentials,
    pub invited_until: Option<Timestamp>,
}

fn new_name(username: &str) -> Result<String, AdminError> {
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

async fn new_hash(password: &str) -> Result<String, AdminError> {
    passwords::hash_new(password).await?.map_err(|refusal| AdminError::Refused(refusal.message))
}

pub async fn list_users(db: &Db) -> Result<Vec<Listed>, AdminError> {
    let (mut users, mut sql) = (Vec::new(), db.read());
    for person in people::list_people(db).await? {
        let login = people::credentials(&mut sql, &person.sub).await?;
        let invited_until = credentials::invited_until(&mut sql, &person.sub).await?;
        let can_log_in = login.password || login.passkeys > 0 || login.company.is_some();
        let state = match (person.disabled_at, can_log_in, invited_until) {
            (Some(_), ..) => "disabled",
            (None, true, _) => "active",
            (None, false, Some(_)) => "invited",
            (None, false, None) => "invitation expired",
        };
        let groups = people::groups(&mut sql, &person.sub).await?;
        users.push(Listed { person, state, groups, login, invited_until });
    }
    Ok(users)
}

impl Inviter {
    async fn invite(&self, tx: &mut Tx, by: &Party, sub: &str, name: &str) -> Result<Invitation> {
        let (token, expires_at) = (secret::generate(), tx.now() + self.lifetime);
        credentials::invite(tx, sub, &token, expires_at).await?;
        audit::record(tx, Entry::of_user(Verb::Invited, by, sub, name))?;
        let link = format!("{}?token={token}", self.issuer.join(paths::INVITATION));
        Ok(Invitation { sub: sub.to_owned(), link, expires_at })
    }
}

async fn insert(
    db: &Db,
    by: &Party,
    username: &str,
    hash: Option<&str>,
) -> Result<(Tx, String), AdminError> {
    let mut tx = db.write().await?;
    let sub = people::insert(&mut tx, username, hash).await?.ok_or_else(|| taken(username))?;
    audit::record(&mut tx, Entry::of_user(Verb::Added, by, &sub, username))?;
    Ok((tx, sub))
}

/// Returns the new person's `sub`.
pub async fn add_person(
    db: &Db,
    by: &Party,
    username: &str,
    password: &str,
) -> Result<String, AdminError> {
    let (username, hash) = (new_name(username)?, new_hash(password).await?);
    let (tx, sub) = insert(db, by, &username, Some(&hash)).await?;
    Ok(tx.commit().await.map(|()| sub)?)
}

pub async fn add_invited(
    db: &Db,
    by: &Party,
    username: &str,
    inviter: &Inviter,
) -> Result<Invitation, AdminError> {
    let username = new_name(username)?;
    let (mut tx, sub) = insert(db, by, &username, None).await?;
    let invitation = inviter.invite(&mut tx, by, &sub, &username).await?;
    Ok(tx.commit().await.map(|()| invitation)?)
}

async fn lock(db: &Db, username: &str) -> Result<(Locked, Person), AdminError> {
    let person = people::require_named(&mut db.read(), username).await?;
    Ok((locks::person(db, Some(&person.sub)).await?, person))
}

/// A person whose credentials Sayso keeps. One from the company's provider has none here.
async fn lock_local(db: &Db, username: &str) -> Result<(Locked, Person), AdminError> {
    let (mut tx, person) = lock(db, username).await?;
    match people::credentials(&mut tx, &person.sub).await?.company {
        None => Ok((tx, person)),
        Some(issuer) => Err(AdminError::Refused(format!(
            "`{username}` logs in at {issuer} and in no other way; \
             `sayso user disable` ends their sessions and stops their agents"
        ))),
    }
}

pub async fn invite_person(
    db: &Db,
    by: &Party,
    username: &str,
    inviter: &Inviter,
) -> Result<Invitation, AdminError> {
    let (mut tx, Person { sub, username, .. }) = lock_local(db, username).await?;
    let invitation = inviter.invite(&mut tx, by, &sub, &username).await?;
    Ok(tx.commit().await.map(|()| invitation)?)
}

/// Also logs the person out everywhere, and lifts a lockout.
pub async fn set_password(
    db: &Db,
    by: &Party,
    username: &str,
    password: &str,
) -> Result<(), AdminError> {
    let hash = new_hash(password).await?;
    let (mut tx, Person { sub, .. }) = lock_local(db, username).await?;
    sessions::close_all(&mut tx, &sub, None).await?;
    credentials::withdraw_invitation(&mut tx, &sub).await?;
    sessions::forget_browsers(&mut tx, &sub).await?;
    passwords::store(&mut tx, &sub, Some(&hash), by).await?;
    Ok(tx.commit().await?)
}

/// For an account that may be in the wrong hands: nothing that it had or allowed is left.
pub async fn reset_person(
    db: &Db,
    by: &Party,
    username: &str,
    inviter: &Inviter,
) -> Result<Invitation, AdminError> {
    on_conflict(|| async {
        let (mut tx, Person { sub, username, .. }) = lock_local(db, username).await?;
        sessions::close_all(&mut tx, &sub, None).await?;
        sessions::forget_browsers(&mut tx, &sub).await?;
        people::set_password(&mut tx, &sub, None).await?;
        credentials::remove_passkeys(&mut tx, &sub).await?;
        outbox::remove_devices(&mut tx, &sub, "all").await?;
        audit::record(&mut tx, Entry::of_user(Verb::Reset, by, &sub, &username))?;
        end::agents(&mut tx, &sub, by).await?;
        unlink::all(&mut tx, &sub, by).await?;
        let invitation = inviter.invite(&mut tx, by, &sub, &username).await?;
        Ok(tx.commit().await.map(|()| invitation)?)
    })
    .await
}

pub async fn disable_person(db: &Db, by: &Party, username: &str) -> Result<(), AdminError> {
    on_conflict(|| async {
        let (mut tx, Person { sub, username, .. }) = lock(db, username).await?;
        if people::set_disabled(&mut tx, &sub, Some(db.clock().now())).await? {
            audit::record(&mut tx, Entry::of_user(Verb::Disabled, by, &sub, &username))?;
        }
        sessions::close_all(&mut tx, &sub, None).await?;
        credentials::withdraw_invitation(&mut tx, &sub).await?;
        end::agents(&mut tx, &sub, by).await?;
        unlink::all(&mut tx, &sub, by).await?;
        Ok(tx.commit().await?)
    })
    .await
}

pub async fn enable_person(db: &Db, by: &Party, username: &str) -> Result<(), AdminError> {
    let (mut tx, Person { sub, username, .. }) = lock(db, username).await?;
    if people::set_disabled(&mut tx, &sub, None).await? {
        audit::record(&mut tx, Entry::of_user(Verb::Enabled, by, &sub, &username))?;
    }
    Ok(tx.commit().await?)
}

pub async fn rename_person(
    db: &Db,
    by: &Party,
    username: &str,
    new: &str,
) -> Result<(), AdminError> {
    let to = new_name(new)?;
    let (mut tx, Person { sub, username: from, .. }) = lock(db, username).await?;
    if !people::rename(&mut tx, &sub, &to).await? {
        return Err(taken(&to));
    }
    people::note_change(&mut tx, &sub).await?;
    let entry = Entry::of_user(Verb::Renamed, by, &sub, &to);
    audit::record(&mut tx, entry.with(EntryDetail::Renamed { from, to }))?;
    Ok(tx.commit().await?)
}

pub async fn set_profile(
    db: &Db,
    by: &Party,
    username: &str,
    profile: &Profile,
) -> Result<(), AdminError> {
    profile.check()?;
    let (mut tx, person) = lock(db, username).await?;
    change_profile(&mut tx, &person, profile.clone(), by).await?;
    Ok(tx.commit().await?)
}

pub async fn change_profile(
    tx: &mut Tx,
    person: &Person,
    changes: Profile,
    by: &Party,
) -> Result<()> {
    people::set_profile(tx, &changes, &person.sub).await?;
    let name = person.username.clone();
    let entry = Entry::of_user(Verb::Changed, by, &person.sub, &name);
    audit::record(tx, entry.with(EntryDetail::Profile { name, changes }))
}

/// A login then leaves it alone.
pub async fn choose_zone(
    db: &Db,
    session: &Session,
    name: &str,
) -> crate::model::error::Result<()> {
    let mut tx = locks::session(db, session).await?;
    let person = people::get(&mut tx, &session.person.sub).await?;
    people::set_zone(&mut tx, &person, name, true).await?;
    tx.commit().await
}
