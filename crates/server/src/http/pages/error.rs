//! The page that says why something cannot be shown.

use askama::Template;
use axum::Extension;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use sayso_protocol::ErrorCode;
use sayso_protocol::Identifier;

use super::{Frame, login};
use crate::http::{pages, retry_after};
use crate::model::error::{Error, RETRY_WHEN_UNAVAILABLE};

#[derive(Clone)]
pub enum PageError {
    NotFound,
    /// Holds the page to return to.
    LoginNeeded(String),
    NotYours(Frame),
    Forged,
    /// A form came from a page at another origin than the issuer's.
    OtherOrigin,
    /// The person may not connect there. Holds the reason, which says whom to ask.
    NotAllowed(String),

    Failed(StatusCode, String),
}

#[derive(Template)]
#[template(path = "message.html")]
struct MessagePage<'a> {
    frame: Frame,
    title: &'a str,
    message: &'a str,
}

impl PageError {
    pub fn into_page(self, issuer: &Identifier, was_form: bool) -> Response {
        let written;
        let (status, title, message) = match &self {
            Self::LoginNeeded(page) => return login::to_login(issuer, page, was_form),
            Self::NotFound => {
                (StatusCode::NOT_FOUND, "Nothing here", "Check the link and try again.")
            }
            Self::NotYours(_) => (
                StatusCode::NOT_FOUND,
                "This is no longer here",
                "It has been changed or removed since that link was made, or it belongs to another account than yours.",
            ),
            Self::Forged => (
                StatusCode::FORBIDDEN,
                "That form is out of date",
                "Nothing was changed. Go back, reload the page and try again. Cookies must be on.",
            ),
            Self::OtherOrigin => {
                written = format!(
                    "That form was sent from a page at another address. Open {} and try again there.",
                    issuer.join("/")
                );
                (StatusCode::FORBIDDEN, "Nothing was changed", written.as_str())
            }
            Self::NotAllowed(why) => {
                written = format!("Nothing was connected, because {}.", why.replace('`', ""));
                (StatusCode::FORBIDDEN, "You do not have access", written.as_str())
            }
            Self::Failed(status, cause) if status.is_server_error() => {
                (*status, "Something went wrong", cause.as_str())
            }
            Self::Failed(status, cause) => (*status, "That did not work", cause.as_str()),
        };
        let frame = match &self {
            Self::NotYours(frame) => frame.clone(),
            _ => Frame::anonymous(issuer),
        };
        let page = pages::render(&MessagePage { frame, title, message }).ok().unwrap_or_default();
        let retry = [(header::RETRY_AFTER, retry_after(RETRY_WHEN_UNAVAILABLE))];
        (status, status.is_server_error().then_some(retry), page).into_response()
    }
}

/// Rendering needs the server's settings, so [`super::finish`] does it.
impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(ErrorCode::AccessDenied, why) => Self::NotAllowed(why),
            Error::LoggedOut => Self::Forged,
            _ => {
                let (status, body) = error.to_wire();
                Self::Failed(status, body.error_description)
            }
        }
    }
}

impl From<sayso_db::Error> for PageError {
    fn from(error: sayso_db::Error) -> Self {
        Error::from(error).into()
    }
}
