//! The login page, and the trip to the company's provider and back.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use http::{HeaderMap, Uri};
use sayso_net::Peer;
use sayso_protocol::Identifier;
use serde_json::Value;

use super::cookie::{entered, out_of_date};
use super::error::PageError;
use super::{Frame, Page};
use crate::flows::logins::Logins;
use crate::flows::server::Server;
use crate::flows::{company, login, passkeys};
use crate::http::{Shared, pages};
use crate::model::error::Result;
use crate::model::params::Params;
use crate::model::person;
use crate::model::session::{Arrival, BrowserKey, LoginRefusal, Method, Session};
use crate::model::{paths, session};

pub async fn form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let key = BrowserKey::read_or_generate(&server, &headers);
    let query = Params::from_query(&uri)?;
    let unsent = query
        .get("unsent")
        .map(|_| "You had been logged out, so that was not done. Log in to go on.".to_owned());
    let page = page(&server, &key, &query.only(&["next"]), unsent)?;
    Ok((key.set_cookie(&server), page).into_response())
}

fn page(server: &Server, key: &BrowserKey, params: &Params, problem: Option<String>) -> Page {
    pages::render(&LoginPage {
        frame: Frame::anonymous(&server.site),
        csrf: key.csrf_token(),
        logins: &server.logins,
        next: session::next_page(params),
        username: params.get("username").filter(|_| problem.is_some()).unwrap_or_default(),
        problem,
    })
}

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    frame: Frame,
    csrf: String,
    logins: &'a Logins,
    next: &'a str,
    username: &'a str,
    problem: Option<String>,
}

/// Sends the browser to log in, and then on to `page`, a path below the issuer.
pub fn to_login(issuer: &Identifier, page: &str, has_lost_form: bool) -> Response {
    let flag = if has_lost_form { "&unsent=yes" } else { "" };
    Redirect::to(&(login::by_way_of(issuer, paths::LOGIN, page) + flag)).into_response()
}

pub async fn log_in(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    params: Result<Params>,
) -> Page {
    let params = params?;
    let key = match (
        BrowserKey::of_form(&server, &headers, &params),
        Session::find(&server, &headers).await?,
    ) {
        // The form is from before a login in another tab.
        (Err(PageError::Forged), Some(Session { person, key, .. })) => {
            if params.get("username").is_none_or(|it| person::normalized(it) == person.username) {
                return Ok(
                    Redirect::to(&server.site.join(session::next_page(&params))).into_response()
                );
            }
            let problem = format!(
                "This browser has since logged in as {}. Log in again to switch.",
                person.username
            );
            return Ok((http::StatusCode::CONFLICT, page(&server, &key, &params, Some(problem))?)
                .into_response());
        }
        (key, _) => key?,
    };
    let arrival = Arrival::at(session::next_page(&params), &headers, &params);
    let checked = match Method::of(&params) {
        Method::Company => return to_company(&server, &key, peer, arrival, None).await,
        Method::Passkey => passkeys::check(&server, &key, &arrival.page, None, &params).await?,
        Method::Password => login::by_password(&server, &key, peer, &params).await?,
    };
    match checked {
        Ok(login) => Ok(entered(&server, login::open(&server, &arrival, &key, &login).await?)),
        Err(LoginRefusal { status, message }) => {
            Ok((status, page(&server, &key, &params, Some(message))?).into_response())
        }
    }
}

pub async fn log_out(State(server): Shared, headers: HeaderMap, params: Result<Params>) -> Page {
    let params = params?;
    if BrowserKey::read(&server, &headers).is_some() {
        let key = BrowserKey::of_any_form(&server, &headers, &params).await?;
        login::log_out(&server.db, &key).await?;
    }
    Ok(to_login(&server.site, session::next_page(&params), false))
}

#[derive(Template)]
#[template(path = "login/failed.html")]
struct FailedPage<'a> {
    frame: Frame,
    message: &'a str,
    /// A whole URL, since a path that starts with two slashes would name another site.
    back: String,
}

fn failed(server: &Server, page: &str, LoginRefusal { status, message }: LoginRefusal) -> Page {
    let page = FailedPage {
        frame: Frame::anonymous(&server.site),
        message: &message,
        back: server.site.join(page),
    };
    Ok((status, pages::render(&page)?).into_response())
}

pub async fn passkey_options(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Params,
) -> Result<Json<Value>> {
    let browser = BrowserKey::of_any_form(&server, &headers, &form).await.map_err(out_of_date)?;
    let session =
        Session::find(&server, &headers).await?.filter(|_| form.get("confirming").is_some());
    let confirming = session.as_ref().map(|it| &it.person);
    passkeys::challenge(&server, &browser, peer, confirming, &form).await.map(Json)
}

/// `confirming` is a person who must log in there again, for fresh authentication.
pub async fn to_company(
    server: &Server,
    browser: &BrowserKey,
    peer: Peer,
    arrival: Arrival,
    confirming: Option<&str>,
) -> Page {
    let (provider, page) = (server.logins.company.as_ref(), arrival.page.clone());
    let provider = provider.ok_or(PageError::NotFound)?;
    match company::begin(server, provider, browser, peer, arrival, confirming).await? {
        Ok(url) => Ok(Redirect::to(url.as_str()).into_response()),
        Err(refusal) => failed(server, &page, refusal),
    }
}

pub async fn from_company(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let provider = server.logins.company.as_ref().ok_or(PageError::NotFound)?;
    let (query, browser) =
        (Params::from_query(&uri)?, BrowserKey::read_or_generate(&server, &headers));
    let Some(trip) = company::trip(&server, &browser, query.get("state")).await? else {
        let stale = "This login has expired, was used, or began in another browser.";
        return failed(&server, "/", LoginRefusal::forbidden(stale));
    };
    match company::come_back(&server, provider, &browser, &trip, &query).await? {
        Ok(session) => Ok(entered(&server, session)),
        Err(refusal) => failed(&server, &trip.arrival.page, refusal),
    }
}
