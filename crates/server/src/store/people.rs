//! The rows of people and their groups.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_db::Json;
use sayso_db::{Db, Event, FromRow, Row, Sql, Tx};
use sayso_protocol::calendar::Bridges;
use sayso_protocol::secret;

use super::{attempts, clients};
use crate::model::approval::{Approval, Role};
use crate::model::error::{AdminError, Result};
use crate::model::party::Party;
use crate::model::person::{Credentials, Person, Profile, normalized};
use crate::model::policy::question::Requester;
use crate::model::session::Arrival;
use crate::store::{activity, allowances};

pub const TOPIC: &str = "account";

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT sub, username, language, time_zone, email, phone, disabled_at, is_zone_chosen, periods
             FROM people ",
            $rest
        )
    };
}

impl FromRow for Person {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (sub, username, language, time_zone) = row.take()?;
        let (email, phone, disabled_at) = row.take()?;
        let (is_zone_chosen, periods): (_, Option<Json<_>>) = row.take()?;
        let periods = periods.map(|it| it.0).unwrap_or_default();
        Ok(Self {
            sub,
            username,
            language,
            time_zone,
            email,
            phone,
            disabled_at,
            is_zone_chosen,
            periods,
        })
    }
}

const BY_SUB: &str = select!("WHERE sub = $1");
const GROUPS: &str = "SELECT group_name FROM memberships WHERE sub = $1 ORDER BY group_name";

pub fn prefetch(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.prefetch(BY_SUB, &[&sub])?)
}

pub fn prefetch_groups(tx: &mut Tx, sub: &str) -> Result<()> {
    Ok(tx.prefetch(GROUPS, &[&sub])?)
}

pub async fn get(sql: &mut Sql, sub: &str) -> Result<Person> {
    Ok(sql.one(BY_SUB, &[&sub]).await?)
}

pub async fn find(sql: &mut Sql, sub: &str) -> Result<Option<Person>> {
    Ok(sql.optional(BY_SUB, &[&sub]).await?)
}

pub async fn named(sql: &mut Sql, username: &str) -> Result<Option<Person>> {
    Ok(sql.optional(select!("WHERE username = $1"), &[&normalized(username)]).await?)
}

pub async fn require_named(sql: &mut Sql, username: &str) -> Result<Person, AdminError> {
    named(sql, username).await?.ok_or_else(|| {
        AdminError::Refused(format!("there is no user `{username}`; `sayso user add` makes one"))
    })
}

pub async fn list_people(db: &Db) -> Result<Vec<Person>, AdminError> {
    Ok(db.read().all(select!("ORDER BY username"), &[]).await?)
}

pub async fn groups(sql: &mut Sql, sub: &str) -> Result<Vec<String>> {
    Ok(sql.all(GROUPS, &[&sub]).await?)
}

/// The `sub` of each member who is not disabled.
pub async fn members(sql: &mut Sql, group: &str) -> Result<Vec<String>> {
    let query = "SELECT sub FROM memberships JOIN people USING (sub)
                 WHERE group_name = $1 AND disabled_at IS NULL ORDER BY sub";
    Ok(sql.all(query, &[&group]).await?)
}

pub async fn set_profile(tx: &mut Tx, profile: &Profile, sub: &str) -> Result<()> {
    tx.execute(
        "UPDATE people SET email = NULLIF(COALESCE($2, email), ''),
             phone = NULLIF(COALESCE($3, phone), '')
         WHERE sub = $1",
        &[&sub, &profile.email, &profile.phone],
    )
    .await?;
    let Some(groups) = &profile.groups else { return Ok(()) };
    if BTreeSet::from_iter(groups) != BTreeSet::from_iter(&self::groups(tx, sub).await?) {
        allowances::announce(tx);
    }
    note_change(tx, sub).await?;
    tx.execute("DELETE FROM memberships WHERE sub = $1", &[&sub]).await?;
    for group in groups {
        let join =
            "INSERT INTO memberships (sub, group_name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.execute(join, &[&sub, group]).await?;
    }
    Ok(())
}

pub async fn credentials(sql: &mut Sql, sub: &str) -> Result<Credentials> {
    let query = "SELECT password_hash, (SELECT COUNT(*) FROM passkeys WHERE sub = $1),
                     company_issuer, company_subject
                 FROM people WHERE sub = $1";
    let (hash, passkeys, company, company_subject): (Option<String>, _, _, _) =
        sql.one(query, &[&sub]).await?;
    Ok(Credentials { password: hash.is_some(), passkeys, company, company_subject })
}

/// In words that fit after "by".
pub async fn name_of(sql: &mut Sql, party: &Party) -> Result<String> {
    Ok(match party {
        Party::Person(sub) => get(sql, sub).await?.username,
        Party::Group(name) => format!("the group {name}"),
        Party::Program(name) => format!("the program {name}"),
        Party::Policy(rule) => format!("the rule {rule}"),
        Party::Client(id) => clients::name_of(sql, id).await?,
        Party::Operator => "an operator".to_owned(),
        Party::Server => "Sayso".to_owned(),
    })
}

impl FromRow for Party {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        row.take::<String>()?.parse().map_err(sayso_db::Error::Corrupt)
    }
}

/// With no `principal`, the person has an empty name and no groups.
pub async fn requester(
    sql: &mut Sql,
    client_id: &str,
    client_name: &str,
    principal: Option<&str>,
) -> Result<Requester> {
    let (client_id, client_name) = (client_id.to_owned(), client_name.to_owned());
    let is_self_registered = clients::is_self_registered(sql, &client_id).await?;
    let client = Requester { client_id, client_name, is_self_registered, ..Requester::default() };
    let Some(sub) = principal else { return Ok(client) };
    let (person, groups) = (get(sql, sub).await?, groups(sql, sub).await?);
    Ok(Requester { sub: person.sub, username: person.username, groups, ..client })
}

/// The people who can decide as `assignee`. Nobody approves their own request for a group.
pub async fn deciding(sql: &mut Sql, assignee: &Party, principal: &str) -> Result<Vec<String>> {
    Ok(match assignee {
        Party::Person(sub) if get(sql, sub).await?.disabled_at.is_none() => {
            vec![sub.clone()]
        }
        Party::Group(name) => {
            members(sql, name).await?.into_iter().filter(|sub| sub != principal).collect()
        }
        _ => Vec::new(),
    })
}

/// `None` for a person who may not even see it.
pub async fn role_of(sql: &mut Sql, approval: &Approval, sub: &str) -> Result<Option<Role>> {
    let approvers = deciding(sql, &approval.assignee, &approval.principal).await?;
    if approvers.iter().any(|it| it == sub) {
        return Ok(Some(Role::Approver));
    }
    Ok((approval.principal == sub).then_some(Role::Principal))
}

/// Has the running servers recheck a person whose name or groups have changed. A command cannot
/// do that itself, as it need not have the rules that they run on.
pub async fn note_change(tx: &mut Tx, sub: &str) -> Result<()> {
    let note = "UPDATE people SET unchecked_changes = unchecked_changes + 1 WHERE sub = $1";
    tx.execute(note, &[&sub]).await?;
    let event = Event::changed(TOPIC, sub, tx.now());
    tx.announce(event);
    Ok(())
}

/// Gives their `sub`, or `None` if the name is taken.
pub async fn insert(tx: &mut Tx, username: &str, hash: Option<&str>) -> Result<Option<String>> {
    let insert = "INSERT INTO people (sub, username, password_hash, created_at)
                  VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING sub";
    let now = tx.now();
    Ok(tx.optional(insert, &[&secret::id(), &username, &hash, &now]).await?)
}

/// The `sub` and epoch of the provider's `subject`. A new account gets `sub` and `username`.
pub async fn find_or_insert(
    tx: &mut Tx,
    (sub, username): (&str, &str),
    (issuer, subject): (&str, &str),
) -> Result<(String, i64)> {
    let upsert = "INSERT INTO people (sub, username, company_issuer, company_subject, created_at)
                  VALUES ($1, $2, $3, $4, $5)
                  ON CONFLICT (company_issuer, company_subject) DO UPDATE SET epoch = people.epoch
                  RETURNING sub, epoch";
    let now = tx.now();
    Ok(tx.one(upsert, &[&sub, &username, &issuer, &subject, &now]).await?)
}

/// The address that `issuer` vouched for. `None` if the account is not from there.
pub async fn company_email(
    sql: &mut Sql,
    sub: &str,
    issuer: &str,
) -> Result<Option<Option<String>>> {
    let query = "SELECT company_email FROM people WHERE sub = $1 AND company_issuer = $2";
    Ok(sql.optional(query, &[&sub, &issuer]).await?)
}

pub async fn set_company_email(tx: &mut Tx, sub: &str, email: Option<&str>) -> Result<()> {
    let update = "UPDATE people SET company_email = $2
                  WHERE sub = $1 AND COALESCE(company_email, '') <> COALESCE($2, '')";
    if tx.execute(update, &[&sub, &email]).await? == 1 {
        note_change(tx, sub).await
    } else {
        Ok(())
    }
}

pub async fn set_locale(tx: &mut Tx, sub: &str, arrival: &Arrival) -> Result<()> {
    tx.execute(
        "UPDATE people SET language = COALESCE($2, language) WHERE sub = $1",
        &[&sub, &arrival.language],
    )
    .await?;
    let person = get(tx, sub).await?;
    match &arrival.time_zone {
        Some(name) if !person.is_zone_chosen => set_zone(tx, &person, name, false).await,
        _ => Ok(()),
    }
}

/// The running day, week and month of their allowances stay as they are.
pub async fn set_zone(tx: &mut Tx, person: &Person, name: &str, is_chosen: bool) -> Result<()> {
    let (sub, zone) = (&person.sub, TimeZone::get(name).unwrap_or(TimeZone::UTC));
    let periods = if zone == person.zone() {
        person.periods.clone()
    } else {
        allowances::announce(tx);
        // The first zone of someone who has spent nothing holds at once.
        let is_fresh = person.time_zone.is_none() && !activity::has_spent(tx, sub).await?;
        if is_fresh {
            Bridges::default()
        } else {
            person.periods.after_change(tx.now(), &person.zone(), &zone)
        }
    };
    let update =
        "UPDATE people SET time_zone = $2, is_zone_chosen = $3, periods = $4 WHERE sub = $1";
    Ok(tx.execute(update, &[sub, &name, &is_chosen, &Json(periods)]).await.map(drop)?)
}

/// The `sub`, epoch and password hash of someone who can log in by password.
pub async fn password_of(sql: &mut Sql, username: &str) -> Result<Option<(String, i64, String)>> {
    let query = "SELECT sub, epoch, password_hash FROM people
                 WHERE username = $1 AND password_hash IS NOT NULL AND disabled_at IS NULL";
    Ok(sql.optional(query, &[&username]).await?)
}

/// Also lifts a lockout. Gives the user name.
pub async fn set_password(tx: &mut Tx, sub: &str, hash: Option<&str>) -> Result<String> {
    let update = "UPDATE people SET password_hash = $2 WHERE sub = $1 RETURNING username";
    let username: String = tx.one(update, &[&sub, &hash]).await?;
    attempts::forget(tx, &["login", &username]).await.map(|()| username)
}

/// False if nothing changed.
pub async fn set_disabled(tx: &mut Tx, sub: &str, since: Option<Timestamp>) -> Result<bool> {
    let update = "UPDATE people SET disabled_at = $2
                  WHERE sub = $1 AND (disabled_at IS NULL) <> (CAST($2 AS BIGINT) IS NULL)";
    Ok(tx.execute(update, &[&sub, &since]).await? == 1)
}

/// False if the name is taken.
pub async fn rename(tx: &mut Tx, sub: &str, new: &str) -> Result<bool> {
    let update = "UPDATE people SET username = $2
                  WHERE sub = $1 AND NOT EXISTS (SELECT 1 FROM people WHERE username = $2)";
    Ok(tx.execute(update, &[&sub, &new]).await? == 1)
}

/// Those who have a connection, or own a client.
pub async fn with_agents(sql: &mut Sql) -> Result<Vec<String>> {
    let query = "SELECT sub FROM connections WHERE ended_at IS NULL
                 UNION SELECT owner FROM clients WHERE owner IS NOT NULL AND removed_at IS NULL";
    Ok(sql.all(query, &[]).await?)
}

/// Each `sub` that [`note_change`] has marked, and how often.
pub async fn unchecked(sql: &mut Sql) -> Result<Vec<(String, i64)>> {
    Ok(sql
        .all("SELECT sub, unchecked_changes FROM people WHERE unchecked_changes > 0", &[])
        .await?)
}

pub async fn mark_checked(tx: &mut Tx, sub: &str, changes: i64) -> Result<()> {
    let update =
        "UPDATE people SET unchecked_changes = 0 WHERE sub = $1 AND unchecked_changes = $2";
    Ok(tx.execute(update, &[&sub, &changes]).await.map(drop)?)
}
