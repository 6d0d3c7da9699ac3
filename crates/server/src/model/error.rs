//! Why a request failed, and the one mapping of that to the wire.

use std::time::Duration;

use http::StatusCode;
use sayso_bounds::Invalid;
use sayso_net::{BodyError, Busy};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{ErrorCode, ErrorResponse};
use serde::Serialize;

pub const DISCONNECTED: &str = "the agent was disconnected, or its work has ended";
pub const RETRY_WHEN_UNAVAILABLE: Duration = Duration::from_secs(2);

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller must change something.
    #[error("{1}")]
    Refused(ErrorCode, String),
    #[error("the authorization has ended: {1}; a new one needs a new decision")]
    Ended(ErrorCode, EndReason),
    #[error("a person must decide at `interaction_uri`; repeat this request until they have")]
    Waiting(ErrorCode, Waiting),
    #[error("client authentication failed: {0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Denied(&'static str),
    /// A denial, with what the person wrote for the agent.
    #[error("{0}, and wrote: {1:?}")]
    Noted(Box<Error>, String),
    #[error("the request expired before a token was delivered; start again")]
    Expired,
    #[error("the token for this request has already been delivered")]
    Consumed,
    #[error("this page is out of date; reload it and try again")]
    LoggedOut,
    #[error("{0}")]
    SlowDown(&'static str, Duration),
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Busy(#[from] Busy),
    /// Something that the server depends on is failing. The caller may read the text.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Database(#[from] sayso_db::Error),
    #[error("{0}")]
    Internal(String),
}

#[derive(Debug, Serialize)]
pub struct Waiting {
    pub interaction_uri: String,
    pub interval: u64,
    pub expires_in: u64,
}

macro_rules! refusals {
    ($($name:ident => $code:ident,)*) => {$(
        pub fn $name(description: impl Into<String>) -> Error {
            Error::Refused(ErrorCode::$code, description.into())
        }
    )*};
}

refusals! {
    access_denied => AccessDenied,
    invalid_grant => InvalidGrant,
    invalid_request => InvalidRequest,
    invalid_scope => InvalidScope,
    invalid_target => InvalidTarget,
    unauthorized_client => UnauthorizedClient,
    unsupported_grant_type => UnsupportedGrantType,
}

impl Error {
    pub fn noted(self, note: Option<&str>) -> Self {
        note.into_iter().fold(self, |denial, note| Self::Noted(Box::new(denial), note.to_owned()))
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    /// The status and body for the caller. The server's own failures go to the log instead.
    pub fn to_wire(&self) -> (StatusCode, ErrorResponse) {
        let (status, code) = match self {
            Self::Noted(denial, note) => {
                let (status, denial) = denial.to_wire();
                let mut body = ErrorResponse::new(denial.error, &self.to_string());
                body.note = Some(note.clone());
                return (status, body);
            }
            Self::Refused(code, _) | Self::Ended(code, _) | Self::Waiting(code, _) => {
                (StatusCode::BAD_REQUEST, *code)
            }
            Self::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, ErrorCode::InvalidClient),
            Self::Denied(_) | Self::LoggedOut => (StatusCode::FORBIDDEN, ErrorCode::AccessDenied),
            Self::Expired => (StatusCode::GONE, ErrorCode::ExpiredToken),
            Self::Consumed => (StatusCode::GONE, ErrorCode::InvalidGrant),
            Self::SlowDown(..) => (StatusCode::TOO_MANY_REQUESTS, ErrorCode::SlowDown),
            Self::Body(error) => (error.status(), ErrorCode::InvalidRequest),
            Self::Database(sayso_db::Error::Corrupt(_)) | Self::Internal(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::ServerError)
            }
            Self::Busy(_) | Self::Unavailable(_) | Self::Database(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, ErrorCode::TemporarilyUnavailable)
            }
        };
        if status.is_server_error() && !matches!(self, Self::Busy(_)) {
            tracing::error!(error = %self, "a request failed");
        }
        let description = match self {
            Self::Database(_) | Self::Internal(_) => "the server failed; try again".to_owned(),
            _ => self.to_string(),
        };
        (status, ErrorResponse::new(code, &description))
    }
}

/// Why an operator's command failed.
#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Database(#[from] sayso_db::Error),
}

impl From<Error> for AdminError {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(error) => Self::Database(error),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        invalid_request(invalid.to_string())
    }
}
