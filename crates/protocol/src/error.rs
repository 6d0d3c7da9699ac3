//! OAuth error codes and the body that carries them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `error` member of an error response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the code of that name in OAuth or one of the drafts")]
pub enum ErrorCode {
    AccessDenied,
    ExpiredToken,
    InsufficientAuthorization,
    InsufficientScope,
    InteractionPending,
    InteractionRequired,
    InvalidClient,
    InvalidClientMetadata,
    InvalidDpopProof,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidScope,
    InvalidScopeChallenge,
    InvalidTarget,
    InvalidToken,
    ServerError,
    SlowDown,
    TemporarilyUnavailable,
    UnauthorizedClient,
    UnsupportedGrantType,
    UnsupportedResponseType,
    /// A code from some other extension.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// An error response (RFC 6749, section 5.2).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorResponse {
    pub error: ErrorCode,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error_description: String,
    /// What whoever denied the request wrote for the agent.
    #[serde(default, rename = "sayso_note", skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl ErrorResponse {
    const MAX_DESCRIPTION_CHARS: usize = 500;

    /// Keeps the description to the characters that RFC 6749 allows, so that it is also safe inside
    /// a quoted header parameter.
    pub fn new(error: ErrorCode, description: &str) -> Self {
        let allowed = |character| match character {
            '"' | '“' | '”' => '\'',
            '\\' => '/',
            ' '..='~' => character,
            _ => '?',
        };
        let error_description =
            description.chars().take(Self::MAX_DESCRIPTION_CHARS).map(allowed).collect();
        Self { error, error_description, note: None }
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.error, self.error_description)
    }
}
