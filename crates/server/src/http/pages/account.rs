//! The page on which a person sets their time zone and, after fresh authentication, their credentials.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Json};
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_net::Peer;
use serde_json::Value;

use super::cookie::{entered, out_of_date};
use super::error::PageError;
use super::{Frame, Page};
use crate::flows::credentials::Change;
use crate::flows::logins::Logins;
use crate::flows::server::Server;
use crate::flows::users;
use crate::flows::{credentials, login};
use crate::http::{Shared, pages};
use crate::model::error::{Result, invalid_request};
use crate::model::params::Params;
use crate::model::paths::ACCOUNT;
use crate::model::person::{Person, StoredPasskey, Ways};
use crate::model::session::{self, Arrival, LoginRefusal, Session};
use crate::store::{self, people};

/// The database also has older names, such as `US/Eastern` and `posix/…`.
const AREAS: [&str; 9] = [
    "Africa",
    "America",
    "Antarctica",
    "Asia",
    "Atlantic",
    "Australia",
    "Europe",
    "Indian",
    "Pacific",
];

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage<'a> {
    frame: Frame,
    csrf: String,
    person: &'a Person,
    groups: Vec<String>,
    logins: &'a Logins,
    ways: Ways,
    passkeys: Vec<StoredPasskey>,
    has_accounts: bool,
    has_tools: bool,
    is_fresh: bool,
    must_enrol: bool,
    next: &'a str,
    done: Option<&'static str>,
    problem: Option<String>,
}

impl AccountPage<'_> {
    /// Each with whether it is the person's.
    fn zones(&self) -> Vec<(String, bool)> {
        let own = self.person.time_zone.as_deref().unwrap_or("UTC");
        let is_place =
            |name: &String| name.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area));
        let names = jiff::tz::db()
            .available()
            .map(|it| it.to_string())
            .filter(is_place)
            .chain(["UTC", own].map(str::to_owned));
        BTreeSet::from_iter(names).into_iter().map(|it| (it.clone(), it == own)).collect()
    }

    fn day(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.person.zone()).strftime("%-d %b %Y").to_string()
    }
}

async fn session(server: &Server, headers: &HeaderMap) -> Result<Session, PageError> {
    let session = Session::find_for_account(server, headers).await?;
    // One that must enrol has no way to confirm but to log in again.
    let session = session.filter(|it| !it.must_enrol || it.may_change_account(server.now()));
    session.ok_or_else(|| PageError::LoginNeeded(ACCOUNT.to_owned()))
}

async fn page(
    server: &Server,
    session: &Session,
    params: &Params,
    problem: Option<String>,
) -> Page {
    let (person, mut sql) = (&session.person, server.db.read());
    pages::render(&AccountPage {
        frame: Frame::of(&server.site, session, "/").after(params),
        has_accounts: server.resources.with_accounts().next().is_some(),
        has_tools: crate::store::tools::any(&mut server.db.read(), &session.person.sub).await?,
        csrf: session.csrf_token(),
        person,
        groups: people::groups(&mut sql, &person.sub).await?,
        logins: &server.logins,
        ways: server.logins.ways_of(&mut sql, &person.sub).await?,
        passkeys: store::credentials::passkeys_of(&mut sql, &person.sub).await?,
        is_fresh: session.may_change_account(server.now()),
        must_enrol: session.must_enrol,
        next: session::next_page(params),
        done: params.get("done").and_then(outcome),
        problem,
    })
}

pub async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    page(&server, &session(&server, &headers).await?, &Params::from_query(&uri)?, None).await
}

pub async fn change(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let (form, session) = (form?, session(&server, &headers).await?);
    session.check_form(&server, &headers, &form)?;
    let sub = &session.person.sub;
    if let Some(name) = form.get("zone").filter(|_| form.get("change").is_none()) {
        let zone = TimeZone::get(name.trim())
            .map_err(|_| invalid_request("Choose a time zone from the list."))?;
        users::choose_zone(&server.db, &session, zone.iana_name().unwrap_or("UTC")).await?;
        return Ok(
            Redirect::to(&format!("{}?done=zone", server.site.join(ACCOUNT))).into_response()
        );
    }
    // Another way in would outlive the person's leaving the company.
    if people::credentials(&mut server.db.read(), sub).await?.company.is_some() {
        return Err(invalid_request("Your login is managed by your company.").into());
    }
    let LoginRefusal { status, message } = match form.require("change")? {
        "confirm" => match login::again(&server, &session, peer, ACCOUNT, &form).await? {
            Ok(login) => {
                let arrival = Arrival::at(ACCOUNT, &headers, &form);
                return Ok(entered(
                    &server,
                    login::open(&server, &arrival, &session.key, &login).await?,
                ));
            }
            Err(refusal) => refusal,
        },
        name => match Change::read(&server, &session, name, &form).await? {
            Ok(change) => match credentials::change(
                &server,
                &session,
                change,
                &Arrival::at(session::next_page(&form), &headers, &form),
            )
            .await?
            {
                Ok(Some(session)) => return Ok(entered(&server, session)),
                Ok(None) => {
                    let done = format!("{}?done={name}", server.site.join(ACCOUNT));
                    return Ok(Redirect::to(&done).into_response());
                }
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        },
    };
    Ok((status, page(&server, &session, &form, Some(message)).await?).into_response())
}

pub async fn passkey_options(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Params,
) -> Result<Json<Value>> {
    let session = Session::find_for_account(&server, &headers).await?;
    let session =
        session.filter(|it| it.may_change_account(server.now())).ok_or_else(|| out_of_date(()))?;
    session.check_form(&server, &headers, &form).map_err(out_of_date)?;
    credentials::enrolment(&server, &session).begin(peer, &form).await.map(Json)
}

/// What the page says after the change of this name.
pub fn outcome(name: &str) -> Option<&'static str> {
    Some(match name {
        "zone" => "Your time zone is set.",
        "set_password" => "Your password is set. Other browsers are logged out.",
        "remove_password" => "Your password is removed. Other browsers are logged out.",
        "add_passkey" => "The passkey is added.",
        "rename_passkey" => "The passkey is renamed.",
        "remove_passkey" => "The passkey is removed. Other browsers are logged out.",
        _ => return None,
    })
}
