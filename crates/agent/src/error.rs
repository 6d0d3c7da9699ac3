//! How a request can end without a response from the API.

use std::time::Duration;

use sayso_protocol::ErrorCode;

use crate::{Denial, EndReason};

/// Why a request was not carried out, or has no response. An API's own 4xx or 5xx is a response, not an error.
///
/// The text says what to do next, so it can go straight to a model. It never holds a token, a
/// request code or a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The person, or a policy, said no.
    #[error("the request was denied and not carried out; do not repeat it unless the person asks")]
    Denied,

    /// Nobody decided in time.
    #[error(
        "nobody approved the request in time, so it was not carried out; \
         check with the person before sending it again"
    )]
    Expired,

    /// The work is over, for good.
    #[error(
        "the work has ended ({reason}), so nothing was carried out; \
         stop, and start another only if the person asks"
    )]
    #[non_exhaustive]
    Ended {
        /// How it ended.
        reason: EndReason,
    },

    /// The request is outside the approved bounds. One that fits may still succeed.
    #[error("{0}")]
    OutOfBounds(Box<Denial>),

    /// The agent acts for a person, and has no live tokens of theirs for this resource.
    #[error("the person must log in and connect this agent to {resource}")]
    #[non_exhaustive]
    LoginRequired {
        /// What to pass to [`Agent::login`](crate::Agent::login).
        resource: String,
    },

    /// The authorization server answered with an OAuth error.
    #[error("the authorization server refused with {code}: {description}")]
    #[non_exhaustive]
    Refused {
        /// The OAuth `error`.
        code: ErrorCode,
        /// The OAuth `error_description`, as one line of plain text.
        description: String,
    },

    /// The authorization server is limiting this client, or is out of order.
    #[error(
        "the authorization server cannot take the request now; try again in {} seconds or later",
        retry_after.as_secs().max(1)
    )]
    #[non_exhaustive]
    Unavailable {
        /// How long to leave it alone.
        retry_after: Duration,
    },

    /// The API asked for a third approval of one request.
    #[error(
        "the API still asks for approval after two were given, so the request was not carried out; \
         its terms, such as a price, may keep changing"
    )]
    ChallengedAgain,

    /// Each approved token went missing on its way here.
    #[error(
        "the approval was lost in delivery, so the request was not carried out; \
         try again later"
    )]
    TokenLost,

    /// The request needs a second attempt, and its body was a stream.
    #[error(
        "the request was not carried out: it must be sent again, but its body is a stream that \
         cannot be repeated; give the body as bytes"
    )]
    BodyNotRepeatable,

    /// A server, URL or message failed a check of where it comes from or leads to.
    #[error("not trusted: {0}")]
    Untrusted(String),

    /// The network or TLS failed. The source holds no URL.
    #[error(
        "the connection failed ({}); if the request changes something, \
         check whether it took effect before repeating it",
        root_cause(.0)
    )]
    Transport(#[source] reqwest::Error),

    /// A server broke the protocol.
    #[error("a server broke the protocol, which its operator must fix: {0}")]
    Protocol(String),

    /// A setting or argument cannot be used.
    #[error("invalid input: {0}")]
    InvalidInput(String),
}

impl Error {
    /// Not a `From`, so that no `?` can let a URL through: those of push channels hold secrets.
    pub(crate) fn transport(error: reqwest::Error) -> Self {
        Self::Transport(error.without_url())
    }
}

pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}
