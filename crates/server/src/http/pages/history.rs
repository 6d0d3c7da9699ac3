//! A person's part of the audit log, in plain words.

use askama::Template;
use axum::extract::State;
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use sayso_db::Sql;

use super::{Frame, Page};
use crate::http::{Shared, pages};
use crate::model::audit::{Entry, EntryDetail, Event, Noun, Verb};
use crate::model::error::{Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths;
use crate::model::person::Person;
use crate::store::{audit, clients, people};

const PAGE: usize = 25;

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage {
    frame: Frame,
    /// Each date, with what happened on it.
    days: Vec<(String, Vec<Happening>)>,
    /// The `before` of the next page.
    older: Option<String>,
    is_latest: bool,
}

struct Happening {
    time: String,
    actor: String,
    deed: String,
    tone: &'static str,
    client_name: Option<String>,
    acts_for: Option<String>,
    summary: String,
}

pub async fn history(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let session = pages::session_at(&server, &headers, &uri).await?;
    let (query, person, mut sql) = (Params::from_query(&uri)?, &session.person, server.db.read());
    let before = position(&query)?;
    let below = before.unwrap_or((Timestamp::MAX, ""));
    let mut entries = audit::for_person(&mut sql, &person.sub, below, PAGE as i64 + 1).await?;
    let has_more = entries.len() > PAGE;
    entries.truncate(PAGE);
    let last = entries.last().filter(|_| has_more);
    let older = last.map(|it| format!("{}.{}", it.time.as_millisecond(), it.id));

    let mut days: Vec<(String, Vec<Happening>)> = Vec::new();
    for entry in entries {
        add_to_day(
            &mut days,
            entry.time,
            &person.zone(),
            Happening::new(&mut sql, entry, person).await?,
        );
    }
    let frame = Frame::of(&server.site, &session, paths::HISTORY);
    pages::render(&HistoryPage { frame, days, older, is_latest: before.is_none() })
}

/// The time and the id below which a page starts.
pub fn position(query: &Params) -> Result<Option<(Timestamp, &str)>> {
    let read = |text| {
        let (millisecond, id) = str::split_once(text, '.')?;
        Some((Timestamp::from_millisecond(millisecond.parse().ok()?).ok()?, id))
    };
    query
        .get("before")
        .map(|it| {
            read(it).ok_or_else(|| invalid_request("`before` must come from a link on this page"))
        })
        .transpose()
}

pub fn add_to_day<T>(
    days: &mut Vec<(String, Vec<T>)>,
    time: Timestamp,
    zone: &jiff::tz::TimeZone,
    item: T,
) {
    let date = time.to_zoned_datetime(zone.clone()).strftime("%A %-d %B %Y").to_string();
    match days.last_mut().filter(|(latest, _)| *latest == date) {
        Some((_, items)) => items.push(item),
        None => days.push((date, vec![item])),
    }
}

impl Happening {
    async fn new(sql: &mut Sql, entry: Entry, reader: &Person) -> Result<Self> {
        let Event(noun, verb) = entry.event;
        Ok(Self {
            time: entry.time.to_zoned_datetime(reader.zone()).strftime("%H:%M").to_string(),
            actor: match entry.actor.is_person(&reader.sub) {
                true => "You".to_owned(),
                false => people::name_of(sql, &entry.actor).await?,
            },
            deed: deed(&entry),
            tone: match verb {
                Verb::Approved | Verb::Endorsed => "good",
                Verb::Denied | Verb::Refused | Verb::Stopped => "bad",
                _ => "plain",
            },
            client_name: match &entry.client_id {
                Some(id) => Some(clients::name_of(sql, id).await?),
                None => None,
            },
            acts_for: match entry.principal.as_ref().filter(|sub| **sub != reader.sub) {
                Some(sub) => Some(people::get(sql, sub).await?.username),
                None => None,
            },
            summary: match (noun, verb) {
                // The first is written for operators, and the second would say the deed again.
                (Noun::User, _) | (Noun::Connection, Verb::Approved) => String::new(),
                (Noun::Work, _) => entry.summary.clone(),
                _ => entry.line(),
            },
        })
    }
}

/// An event in words that follow its actor.
fn deed(Entry { event: Event(noun, verb), detail, .. }: &Entry) -> String {
    let thing = match (noun, detail) {
        (_, Some(EntryDetail::Renewal)) => {
            return "renewed a budget, replacing this one".to_owned();
        }
        (_, Some(EntryDetail::Budget)) => "a budget".to_owned(),
        (Noun::Account, _) => "an account".to_owned(),
        (Noun::Allowance, _) => "an allowance".to_owned(),
        (Noun::Guardrail, _) => "a limit".to_owned(),
        (Noun::Client, _) => "an agent".to_owned(),
        (Noun::Agents, _) => "all your agents".to_owned(),
        (Noun::Tools, _) => "tools".to_owned(),
        (Noun::User, _) => "your account".to_owned(),
        _ => format!("a {noun}"),
    };
    let plain = verb.to_string().replace('_', " ");
    match (noun, verb) {
        (Noun::Connection, Verb::Approved) => "connected an agent".to_owned(),
        (Noun::Connection, Verb::Ended) => "disconnected an agent".to_owned(),
        (_, Verb::Approved) if *detail == Some(EntryDetail::Budget) => "gave a budget".to_owned(),
        (Noun::Guardrail | Noun::Allowance, Verb::Added) => format!("set {thing}"),
        (Noun::User, Verb::Added) => "created your account".to_owned(),
        (Noun::User, Verb::Changed) => "set your email, phone or groups".to_owned(),
        (_, Verb::InvitationAccepted | Verb::PasswordSet | Verb::PasswordRemoved) => {
            format!("changed {thing}: {plain}")
        }
        (_, Verb::Lapsed) => "found that an account no longer works".to_owned(),
        (_, Verb::Endorsed) => format!("approved {thing} and sent it on"),
        (_, Verb::Passed) => format!("passed on {thing}"),
        (_, Verb::Withdrawn) => format!("withdrew {thing}"),
        (_, Verb::Terminated) => format!("ended {thing}"),
        _ => format!("{plain} {thing}"),
    }
}
