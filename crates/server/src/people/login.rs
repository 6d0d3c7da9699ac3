//! The login page.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, Uri};
use jiff::tz::TimeZone;
use sayso_net::Peer;

use super::session::BrowserKey;
use super::{Session, check_password};
use crate::error::Result;
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::{Server, Shared, routes};

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    frame: Frame,
    csrf: String,
    next: &'a str,
    username: &'a str,
    problem: Option<String>,
}

/// Sends the browser to log in, and then on to `page`, a path below the issuer.
pub fn to_login(server: &Server, page: &str) -> Response {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", page).finish();
    Redirect::to(&format!("{}?{query}", server.issuer.join(routes::LOGIN))).into_response()
}

/// Always appended to the issuer, so that it cannot lead to another site.
fn next_page(params: &Params) -> &str {
    let is_path = |it: &&str| it.starts_with('/') && it.bytes().all(|byte| byte.is_ascii_graphic());
    params.get("next").filter(is_path).unwrap_or("/")
}

fn form(server: &Server, key: &BrowserKey, params: &Params, problem: Option<String>) -> Page {
    pages::render(&LoginPage {
        frame: Frame::anonymous(server),
        csrf: key.csrf_token(),
        next: next_page(params),
        username: params.get("username").filter(|_| problem.is_some()).unwrap_or_default(),
        problem,
    })
}

pub async fn login_form(State(server): Shared, headers: HeaderMap, uri: Uri) -> Page {
    let key = BrowserKey::read(&server, &headers).unwrap_or_else(BrowserKey::generate);
    let page = form(&server, &key, &Params::from_query(&uri)?, None)?;
    Ok((key.set_cookie(&server), page).into_response())
}

pub async fn log_in(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    params: Result<Params>,
) -> Page {
    let params = params?;
    let old_key = BrowserKey::read(&server, &headers).ok_or(PageError::Forged)?;
    old_key.check_form(&server, &headers, &params)?;
    let field = |name| params.get(name).unwrap_or_default();
    let sub = match check_password(&server, peer, field("username"), field("password")).await? {
        Ok(sub) => sub,
        Err(rejection) => {
            let problem = rejection.message("That user name and password do not match.");
            let page = form(&server, &old_key, &params, Some(problem))?;
            return Ok((rejection.status(), page).into_response());
        }
    };
    let language = pages::languages(&headers).into_iter().next();
    let time_zone = params.get("time_zone").filter(|name| TimeZone::get(name).is_ok());
    let mut tx = server.db.write().await?;
    Session::close(&mut tx, &old_key).await?;
    let key = Session::open(&server, &mut tx, &sub, next_page(&params)).await?;
    tx.execute(
        "UPDATE people SET language = COALESCE($2, language), time_zone = COALESCE($3, time_zone)
         WHERE sub = $1",
        &[&sub, &language, &time_zone],
    )
    .await?;
    tx.commit().await?;
    let next = Redirect::to(&server.issuer.join(next_page(&params)));
    Ok((key.set_cookie(&server), next).into_response())
}

pub async fn log_out(State(server): Shared, headers: HeaderMap, params: Result<Params>) -> Page {
    let params = params?;
    if let Some(key) = BrowserKey::read(&server, &headers) {
        key.check_form(&server, &headers, &params)?;
        let mut tx = server.db.write().await?;
        Session::close(&mut tx, &key).await?;
        tx.commit().await?;
    }
    Ok(to_login(&server, next_page(&params)))
}
