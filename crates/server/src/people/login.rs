//! The login page.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, Uri};
use jiff::tz::TimeZone;
use sayso_db::Tx;
use sayso_net::Peer;
use serde::{Deserialize, Serialize};

use super::browser::BrowserKey;
use super::ways::{Checked, Credentials, Login, Logins, Method, Refusal};
use super::{Session, company, known_browsers, passkeys, password};
use crate::error::Result;
use crate::pages::{self, Frame, Page};
use crate::params::Params;
use crate::{Server, Shared, routes};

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

/// Where a person is going as they log in, and what their browser says of them.
#[derive(Serialize, Deserialize)]
pub(super) struct Arrival {
    pub page: String,
    language: Option<String>,
    time_zone: Option<String>,
}

impl Arrival {
    pub fn at(page: &str, headers: &HeaderMap, form: &Params) -> Self {
        let time_zone = form.get("time_zone").filter(|name| TimeZone::get(name).is_ok());
        let language = pages::languages(headers).into_iter().next();
        Self { page: page.to_owned(), language, time_zone: time_zone.map(str::to_owned) }
    }

    /// Commits, with a new session in place of whatever `old_key` stood for, and goes to the page.
    pub async fn enter(
        &self,
        server: &Server,
        mut tx: Tx,
        old_key: &BrowserKey,
        login: &Login,
        is_fresh: bool,
    ) -> Page {
        let (page, url) = match login.method == Method::Password && server.logins.require_passkeys {
            true => (routes::ACCOUNT, by_way_of(server, routes::ACCOUNT, &self.page)),
            false => (self.page.as_str(), server.issuer.join(&self.page)),
        };
        tx.execute(
            "UPDATE people SET language = COALESCE($2, language), time_zone = COALESCE($3, time_zone)
             WHERE sub = $1",
            &[&login.sub, &self.language, &self.time_zone],
        )
        .await?;
        Session::close(&mut tx, old_key).await?;
        let key = Session::open(server, &mut tx, login, is_fresh.then_some(page)).await?;
        known_browsers::remember(&mut tx, old_key, &key, &login.sub).await?;
        tx.commit().await?;
        Ok((key.set_cookie(server), Redirect::to(&url)).into_response())
    }
}

fn by_way_of(server: &Server, first: &str, next: &str) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
    format!("{}?{query}", server.issuer.join(first))
}

/// Sends the browser to log in, and then on to `page`, a path below the issuer.
pub fn to_login(server: &Server, page: &str) -> Response {
    Redirect::to(&by_way_of(server, routes::LOGIN, page)).into_response()
}

/// Always appended to the issuer, so that it cannot lead to another site.
pub(super) fn next_page(params: &Params) -> &str {
    let is_path = |it: &&str| it.starts_with('/') && it.bytes().all(|byte| byte.is_ascii_graphic());
    params.get("next").filter(is_path).unwrap_or("/")
}

fn form(server: &Server, key: &BrowserKey, params: &Params, problem: Option<String>) -> Page {
    pages::render(&LoginPage {
        frame: Frame::anonymous(server),
        csrf: key.csrf_token(),
        logins: &server.logins,
        next: next_page(params),
        username: params.get("username").filter(|_| problem.is_some()).unwrap_or_default(),
        problem,
    })
}

pub(super) async fn show(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let key = BrowserKey::read_or_generate(&server, &headers);
    let page = form(&server, &key, &Params::from_query(&uri)?, None)?;
    Ok((key.set_cookie(&server), page).into_response())
}

pub(super) async fn log_in(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    params: Result<Params>,
) -> Page {
    let params = params?;
    let key = BrowserKey::of_form(&server, &headers, &params)?;
    let arrival = Arrival::at(next_page(&params), &headers, &params);
    let checked = match Method::of(&params) {
        Method::Company => return company::begin(&server, &key, peer, arrival, None).await,
        Method::Passkey => passkeys::check(&server, &key, &arrival.page, None, &params).await?,
        Method::Password => by_password(&server, &key, peer, &params).await?,
    };
    match checked {
        Ok(login) => arrival.enter(&server, server.db.write().await?, &key, &login, true).await,
        Err(Refusal { status, message }) => {
            Ok((status, form(&server, &key, &params, Some(message))?).into_response())
        }
    }
}

async fn by_password(
    server: &Server,
    key: &BrowserKey,
    peer: Peer,
    params: &Params,
) -> Checked<Login> {
    if !server.logins.passwords {
        return Ok(Err(Refusal::forbidden("Passwords are turned off here.")));
    }
    let field = |name| params.get(name).unwrap_or_default();
    let wrong = "That user name and password do not match.";
    let checked =
        password::check(server, key, peer, field("username"), field("password"), wrong).await?;
    if let (Ok(login), true) = (&checked, server.logins.require_passkeys)
        && Credentials::of(&mut server.db.read(), &login.sub).await?.passkeys > 0
    {
        return Ok(Err(Refusal::forbidden(
            "Use your passkey. Your password no longer logs you in.",
        )));
    }
    Ok(checked)
}

pub(super) async fn log_out(
    State(server): Shared,
    headers: HeaderMap,
    params: Result<Params>,
) -> Page {
    let params = params?;
    if let Some(key) = BrowserKey::read(&server, &headers) {
        key.check_form(&server, &headers, &params)?;
        let mut tx = server.db.write().await?;
        Session::close(&mut tx, &key).await?;
        tx.commit().await?;
    }
    Ok(to_login(&server, next_page(&params)))
}
