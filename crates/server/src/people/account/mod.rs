//! The page on which a person changes their own credentials, after fresh authentication.

mod changes;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use changes::Change;
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use sayso_net::Peer;

use super::login::{Arrival, next_page};
use super::passkeys::store::{self, StoredPasskey};
use super::passkeys::{Enrolment, Options, out_of_date};
use super::ways::{Credentials, Login, Logins, Method, Refusal};
use super::{Person, Session, Ways};
use crate::error::{Result, invalid_request};
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::routes::ACCOUNT;
use crate::{Server, Shared};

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
    is_fresh: bool,
    must_enrol: bool,
    next: &'a str,
    done: Option<&'static str>,
    problem: Option<String>,
}

impl AccountPage<'_> {
    fn day(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.person.zone()).strftime("%-d %b %Y").to_string()
    }
}

impl Session {
    fn may_change_account(&self, server: &Server) -> bool {
        self.proof(ACCOUNT, server.now()).fresh
    }

    fn enrolment<'a>(&'a self, server: &'a Server) -> Enrolment<'a> {
        Enrolment { server, browser: &self.key, person: &self.person, page: ACCOUNT }
    }
}

async fn session(server: &Server, headers: &HeaderMap) -> Result<Session, PageError> {
    let session = Session::find_for_account(server, headers).await?;
    // One that must enrol has no way to confirm but to log in again.
    let session = session.filter(|it| !it.must_enrol || it.may_change_account(server));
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
        frame: Frame::of(server, session, "/"),
        csrf: session.csrf_token(),
        person,
        groups: super::groups(&mut sql, &person.sub).await?,
        logins: &server.logins,
        ways: server.logins.ways_of(&mut sql, &person.sub).await?,
        passkeys: store::of(&mut sql, &person.sub).await?,
        is_fresh: session.may_change_account(server),
        must_enrol: session.must_enrol,
        next: next_page(params),
        done: params.get("done").and_then(changes::outcome),
        problem,
    })
}

pub(super) async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    page(&server, &session(&server, &headers).await?, &Params::from_query(&uri)?, None).await
}

pub(super) async fn change(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let (form, session) = (form?, session(&server, &headers).await?);
    session.check_form(&server, &headers, &form)?;
    let sub = &session.person.sub;
    // Another way in would outlive the person's leaving the company.
    if Credentials::of(&mut server.db.read(), sub).await?.company.is_some() {
        return Err(invalid_request("Your login is managed by your company.").into());
    }
    let Refusal { status, message } = match form.require("change")? {
        "confirm" => match session.log_in_again(&server, peer, ACCOUNT, &form).await? {
            Ok(login) => {
                let (arrival, tx) =
                    (Arrival::at(ACCOUNT, &headers, &form), server.db.write().await?);
                return arrival.enter(&server, tx, &session.key, &login, true).await;
            }
            Err(refusal) => refusal,
        },
        name => match Change::read(&server, &session, name, &form).await? {
            Ok(change) => match save(&server, &session, change, &headers, &form).await? {
                Ok(response) => return Ok(response),
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        },
    };
    Ok((status, page(&server, &session, &form, Some(message)).await?).into_response())
}

async fn save(
    server: &Server,
    session: &Session,
    change: Change,
    headers: &HeaderMap,
    form: &Params,
) -> Result<Result<axum::response::Response, Refusal>, PageError> {
    let mut tx = session.write(server).await?;
    if let Err(refusal) = change.apply(server, &mut tx, session).await? {
        return Ok(Err(refusal));
    }
    if session.must_enrol {
        let sub = session.person.sub.clone();
        let epoch = Session::close_all(&mut tx, &sub, None).await?;
        let login = Login { sub, epoch, method: Method::Passkey, time: server.now() };
        let arrival = Arrival::at(next_page(form), headers, form);
        // Making a passkey is not using one, so it is fresh for nothing.
        return arrival.enter(server, tx, &session.key, &login, false).await.map(Ok);
    }
    tx.commit().await?;
    let done = format!("{}?done={}", server.issuer.join(ACCOUNT), form.require("change")?);
    Ok(Ok(Redirect::to(&done).into_response()))
}

pub(super) async fn passkey_options(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Params,
) -> Options {
    let session = Session::find_for_account(&server, &headers).await?;
    let session =
        session.filter(|it| it.may_change_account(&server)).ok_or_else(|| out_of_date(()))?;
    session.check_form(&server, &headers, &form).map_err(out_of_date)?;
    session.enrolment(&server).begin(peer, &form).await
}
