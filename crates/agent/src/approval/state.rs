//! What a status code or a pushed message says about a request for approval.

use std::time::Duration;

use reqwest::StatusCode;
use sayso_protocol::grant::{ERROR_EVENT, TOKEN_EVENT};
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorCode, ErrorResponse};

use crate::Error;
use crate::reply::{Reply, Secrets};
use crate::transport::parse_json;

/// Servers send something every 30 seconds, so a push channel that misses two is dead.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(75);

pub(super) enum Delivery {
    Token(Box<TokenResponse>),
    /// The server delivered the token, and it never arrived.
    Lost,
    /// With the person's note.
    Denied(Option<String>),
}

/// How one connection to a push channel ended.
pub(super) enum Push {
    Final(Result<Delivery, Error>),
    /// It closed with nothing final.
    Dropped,
    /// 429 or 5xx, with any `Retry-After`.
    Busy(Option<Duration>),
    /// It does not work from here.
    Unusable,
}

impl Push {
    /// For a response that opened no stream.
    pub(super) async fn unopened(reply: Reply) -> Self {
        match reply.response.status().as_u16() {
            400 | 401 | 403 | 410 => Self::Final(final_status(reply).await),
            _ if reply.is_retryable() => Self::Busy(reply.retry_after()),
            _ => Self::Unusable,
        }
    }
}

pub(super) async fn final_status(mut reply: Reply) -> Result<Delivery, Error> {
    if reply.response.status() == StatusCode::FORBIDDEN {
        return Ok(Delivery::Denied(reply.failure().await.ok().and_then(|it| it.error.note)));
    }
    match (reply.response.status(), reply.into_error().await) {
        (StatusCode::GONE, Error::Refused { code: ErrorCode::InvalidGrant, .. }) => {
            Ok(Delivery::Lost)
        }
        (StatusCode::GONE, _) => Err(Error::Expired),
        (_, error) => Err(error),
    }
}

/// `None` for a message that is pending or unknown.
pub(super) fn final_message(kind: &str, json: &str, secrets: &Secrets) -> Option<Push> {
    let outcome = |error: ErrorResponse| match error.error {
        ErrorCode::AccessDenied => Ok(Delivery::Denied(error.note)),
        ErrorCode::ExpiredToken => Err(Error::Expired),
        ErrorCode::InvalidGrant => Ok(Delivery::Lost),
        _ => Err(secrets.refusal(error)),
    };
    Some(Push::Final(match kind {
        TOKEN_EVENT => parse_json("the pushed token", json.as_bytes()).map(Delivery::Token),
        ERROR_EVENT => parse_json("the pushed error", json.as_bytes()).and_then(outcome),
        _ => return None,
    }))
}
