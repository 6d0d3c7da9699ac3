//! The browser's cookie, and the forms tied to it.

use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderName, header};
use sayso_protocol::secret;

use super::known_browsers;
use crate::Server;
use crate::pages::PageError;
use crate::params::Params;

/// A secret that one browser holds. Before login it serves only to tie the form to that browser.
pub(super) struct BrowserKey(String);

impl BrowserKey {
    pub fn generate() -> Self {
        Self(secret::generate())
    }

    pub fn read(server: &Server, headers: &HeaderMap) -> Option<Self> {
        let name = cookie_name(server);
        let lines = headers.get_all(header::COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let found = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        Some(Self(found.value().to_owned()))
    }

    pub fn read_or_generate(server: &Server, headers: &HeaderMap) -> Self {
        Self::read(server, headers).unwrap_or_else(Self::generate)
    }

    /// The key of the browser that sent one of our forms.
    pub fn of_form(server: &Server, headers: &HeaderMap, form: &Params) -> Result<Self, PageError> {
        check_origin(server, headers)?;
        let key = Self::read(server, headers).ok_or(PageError::Forged)?;
        key.check_form(server, headers, form).map(|()| key)
    }

    pub fn hash(&self) -> String {
        secret::hash(&self.0)
    }

    pub fn set_cookie(&self, server: &Server) -> [(HeaderName, String); 1] {
        let cookie = Cookie::build((cookie_name(server), self.0.as_str()))
            .path("/")
            .http_only(true)
            .secure(server.issuer.is_https())
            // Strict would hide the session from a link that an agent or a message opens.
            .same_site(SameSite::Lax)
            // It outlasts the session, to show at the next login that this browser is known.
            .max_age(known_browsers::LIFETIME.try_into().unwrap_or_default());
        [(header::SET_COOKIE, cookie.to_string())]
    }

    pub fn csrf_token(&self) -> String {
        secret::hash_parts(["csrf", &self.0])
    }

    /// Refuses a form that did not come from one of our pages in this browser.
    pub fn check_form(
        &self,
        server: &Server,
        headers: &HeaderMap,
        form: &Params,
    ) -> Result<(), PageError> {
        check_origin(server, headers)?;
        let has_token = form.get("csrf").is_some_and(|it| secret::equal(it, &self.csrf_token()));
        if has_token { Ok(()) } else { Err(PageError::Forged) }
    }
}

fn check_origin(server: &Server, headers: &HeaderMap) -> Result<(), PageError> {
    let is_ours = headers.get(header::ORIGIN).is_none_or(|it| *it == server.issuer.origin());
    if is_ours { Ok(()) } else { Err(PageError::OtherOrigin) }
}

/// Cookies ignore ports and are sent to every path, so each issuer has a name of its own.
fn cookie_name(server: &Server) -> String {
    let prefix = if server.issuer.is_https() { "__Host-" } else { "" };
    format!("{prefix}sayso-{:.8}", secret::hash(server.issuer.canonical()))
}
