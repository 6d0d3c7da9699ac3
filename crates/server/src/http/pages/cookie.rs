//! The browser's cookie, and the session and the forms that are tied to it.

use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderName, header};
use jiff::tz::TimeZone;
use sayso_protocol::Identifier;
use sayso_protocol::secret;

use super::error::PageError;
use crate::flows::login::{self, Entered};
use crate::flows::server::Server;
use crate::http::pages;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::session::{self, Arrival, BrowserKey, Session};
use crate::store::sessions;

impl BrowserKey {
    pub(super) fn read(server: &Server, headers: &HeaderMap) -> Option<Self> {
        let name = cookie_name(&server.site);
        let lines = headers.get_all(header::COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let found = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        Some(Self(found.value().to_owned()))
    }

    pub(super) fn read_or_generate(server: &Server, headers: &HeaderMap) -> Self {
        Self::read(server, headers).unwrap_or_else(Self::generate)
    }

    /// The key of the browser that sent one of our forms.
    pub(super) fn of_form(
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<Self, PageError> {
        check_origin(&server.site, headers)?;
        let key = Self::read(server, headers).ok_or(PageError::Forged)?;
        key.check_form(server, headers, form).map(|()| key)
    }

    pub(super) fn set_cookie(&self, server: &Server) -> [(HeaderName, String); 1] {
        let cookie = Cookie::build((cookie_name(&server.site), self.0.as_str()))
            .path("/")
            .http_only(true)
            .secure(server.site.is_https())
            // Strict would hide the session from a link that an agent or a message opens.
            .same_site(SameSite::Lax)
            // It outlasts the session, to show at the next login that this browser is known.
            .max_age(session::BROWSER_LIFETIME.try_into().unwrap_or_default());
        [(header::SET_COOKIE, cookie.to_string())]
    }

    /// Refuses a form that did not come from one of our pages in this browser.
    pub(super) fn check_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<(), PageError> {
        check_form(server, headers, form, &self.csrf_token())
    }

    /// As [`of_form`](Self::of_form), for a form that is also on the pages of a session, open or over.
    pub(super) async fn of_any_form(
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<Self, PageError> {
        match Self::read(server, headers) {
            Some(key) if key.id_in_form(server, headers, form).await?.is_some() => Ok(key),
            _ => Self::of_form(server, headers, form),
        }
    }

    /// The `browser_id` of the session whose page sent `form`.
    pub(super) async fn id_in_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<Option<String>> {
        let mut ids =
            sessions::known_to(&mut server.db.read(), self).await?.into_iter().map(|(id, _)| id);
        Ok(ids.find(|id| check_form(server, headers, form, &session::csrf_token(id)).is_ok()))
    }
}

fn check_form(
    server: &Server,
    headers: &HeaderMap,
    form: &Params,
    token: &str,
) -> Result<(), PageError> {
    check_origin(&server.site, headers)?;
    if form.get("csrf").is_some_and(|it| secret::equal(it, token)) {
        Ok(())
    } else {
        Err(PageError::Forged)
    }
}

fn check_origin(issuer: &Identifier, headers: &HeaderMap) -> Result<(), PageError> {
    let is_ours = headers.get(header::ORIGIN).is_none_or(|it| *it == issuer.origin());
    if is_ours { Ok(()) } else { Err(PageError::OtherOrigin) }
}

/// Cookies ignore ports and are sent to every path, so each issuer has a name of its own.
fn cookie_name(issuer: &Identifier) -> String {
    let prefix = if issuer.is_https() { "__Host-" } else { "" };
    format!("{prefix}sayso-{:.8}", secret::hash(issuer.canonical()))
}

impl Session {
    pub(super) async fn find(server: &Server, headers: &HeaderMap) -> Result<Option<Self>> {
        Ok(Self::find_for_account(server, headers).await?.filter(|session| !session.must_enrol))
    }

    pub(super) async fn find_for_account(
        server: &Server,
        headers: &HeaderMap,
    ) -> Result<Option<Self>> {
        let Some(key) = BrowserKey::read(server, headers) else { return Ok(None) };
        login::session(server, key).await
    }

    pub(super) fn check_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<(), PageError> {
        check_form(server, headers, form, &self.csrf_token())
    }
}

pub fn entered(server: &Server, Entered { key, url }: Entered) -> Response {
    (key.set_cookie(server), Redirect::to(&url)).into_response()
}

impl Arrival {
    pub(super) fn at(page: &str, headers: &HeaderMap, form: &Params) -> Self {
        let time_zone = form.get("time_zone").filter(|name| TimeZone::get(name).is_ok());
        let language = pages::languages(headers).into_iter().next();
        Self { page: page.to_owned(), language, time_zone: time_zone.map(str::to_owned) }
    }
}

/// For the script, which cannot show an error page.
pub fn out_of_date<T>(_: T) -> Error {
    Error::Denied("This page is out of date. Reload it and try again.")
}
