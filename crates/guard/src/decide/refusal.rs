//! Why an operation is denied, with what the agent can do about it (RFC 6750, section 3).

use std::fmt::{self, Display};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::StatusCode;
use sayso_protocol::dpop::DPOP;
use sayso_protocol::ending::EndReason;
use sayso_protocol::jose::ALGORITHMS;
use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::{ErrorCode, ErrorResponse, Identifier};
use serde::Serialize;
use serde_json::{Map, Value, json};

pub(crate) const BUDGET_URI: &str = "sayso_budget_uri";
pub(crate) const INTERACTION_URI: &str = "interaction_uri";
const MAX_REMEDIATION_BYTES: usize = 3 * 1024;

/// Why a request was not let through. Send it as the response.
#[derive(Debug)]
pub struct Refusal(pub(crate) Box<Content>);

#[derive(Debug, Serialize)]
pub(crate) struct Content {
    #[serde(skip)]
    pub status: StatusCode,
    /// The scheme and the parameters of `WWW-Authenticate`, if it is sent.
    #[serde(skip)]
    pub scheme: &'static str,
    #[serde(skip)]
    pub bearer: Vec<(&'static str, String)>,
    #[serde(skip)]
    suggestion: Option<Value>,
    #[serde(flatten)]
    pub error: ErrorResponse,
    #[serde(flatten)]
    members: Map<String, Value>,
}

impl Refusal {
    /// A refusal of your own, such as 400 for a body that you cannot describe to a person.
    ///
    /// ```
    /// use axum::{http::StatusCode, response::IntoResponse};
    ///
    /// let refusal = sayso_guard::Refusal::new(StatusCode::FORBIDDEN, "agents cannot do this");
    /// assert_eq!(refusal.to_string(), "access_denied: agents cannot do this");
    /// assert_eq!(refusal.into_response().status(), 403);
    /// ```
    pub fn new(status: StatusCode, description: impl Display) -> Self {
        let code = match status {
            StatusCode::FORBIDDEN => ErrorCode::AccessDenied,
            StatusCode::SERVICE_UNAVAILABLE => ErrorCode::TemporarilyUnavailable,
            _ if status.is_server_error() => ErrorCode::ServerError,
            _ => ErrorCode::InvalidRequest,
        };
        Self::with_code(status, code, description)
    }

    /// For a request that no instance can be said to cover, such as one with a negative quantity.
    pub fn out_of_bounds(description: impl Display) -> Self {
        Self::bearer(StatusCode::FORBIDDEN, ErrorCode::InsufficientAuthorization, description)
    }

    /// The status that the agent gets.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The `authorization_details` that would clear a denial.
    pub fn suggestion(&self) -> Option<&Value> {
        self.0.suggestion.as_ref()
    }

    /// The `error_description` that the agent gets.
    pub fn description(&self) -> &str {
        &self.0.error.error_description
    }

    pub(crate) fn budget_uri(&self) -> Option<&str> {
        self.0.members.get(BUDGET_URI)?.as_str()
    }

    pub(crate) fn interaction_uri(&self) -> Option<&str> {
        self.0.members.get(INTERACTION_URI)?.as_str()
    }

    pub(crate) fn suggest(mut self, instance: Option<Value>) -> Self {
        let Some(instance) = instance else { return self };
        // There is no `authorization_reference`, because these details are meant for one use.
        let remediation = json!({"authorization_details": [instance]}).to_string();
        self.0.suggestion = Some(json!([instance]));
        if remediation.len() > MAX_REMEDIATION_BYTES {
            return self;
        }
        self.param("authorization_remediation", URL_SAFE_NO_PAD.encode(remediation))
    }

    fn with_code(status: StatusCode, code: ErrorCode, description: impl Display) -> Self {
        let error = ErrorResponse::new(code, &description.to_string());
        Self(Box::new(Content {
            status,
            scheme: "Bearer",
            bearer: Vec::new(),
            suggestion: None,
            error,
            members: Map::new(),
        }))
    }

    fn bearer(status: StatusCode, code: ErrorCode, description: impl Display) -> Self {
        let refusal = Self::with_code(status, code, description);
        let description = refusal.0.error.error_description.clone();
        refusal.param("error", code).param("error_description", description)
    }

    /// The header names no error when no token was sent (RFC 6750, section 3.1).
    pub(crate) fn no_token() -> Self {
        let description = "send an access token in `Authorization`";
        Self::with_code(StatusCode::UNAUTHORIZED, ErrorCode::InvalidToken, description)
    }

    pub(crate) fn invalid_token(problem: impl Display) -> Self {
        Self::bearer(
            StatusCode::UNAUTHORIZED,
            ErrorCode::InvalidToken,
            format!("the token {problem}"),
        )
    }

    pub(crate) fn bad_proof(problem: impl Display) -> Self {
        let description = format!("the DPoP proof {problem}");
        Self::bearer(StatusCode::UNAUTHORIZED, ErrorCode::InvalidDpopProof, description)
    }

    /// A 403 stays under `Bearer`, where the drafts put it.
    pub(crate) fn for_dpop(mut self) -> Self {
        if self.0.status != StatusCode::UNAUTHORIZED {
            return self;
        }
        self.0.scheme = DPOP;
        self.param("algs", ALGORITHMS.join(" "))
    }

    pub(crate) fn insufficient_scope(scope: impl Display, description: impl Display) -> Self {
        Self::bearer(StatusCode::FORBIDDEN, ErrorCode::InsufficientScope, description)
            .param("scope", scope)
    }

    pub(crate) fn ended(reason: EndReason) -> Self {
        if reason == EndReason::Revoked {
            return Self::invalid_token("has been revoked");
        }
        Self::out_of_bounds(format!("the work has ended ({reason}); do not retry"))
            .member("sayso_ended", reason.to_string().into())
    }

    /// Nothing could be checked, so nothing passes. The cause goes to the log only.
    pub fn unavailable(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request could not be checked");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the request cannot be checked right now")
    }

    /// `value` must hold no quote or backslash.
    pub(crate) fn param(mut self, name: &'static str, value: impl Display) -> Self {
        self.0.bearer.push((name, value.to_string()));
        self
    }

    pub(crate) fn member(mut self, name: &str, value: Value) -> Self {
        self.0.members.insert(name.to_owned(), value);
        self
    }

    /// Tells an agent that needs another token where to learn how.
    pub(crate) fn by(self, resource: &Identifier) -> Self {
        if self.0.status == StatusCode::UNAUTHORIZED || !self.0.bearer.is_empty() {
            return self.param("resource_metadata", ResourceMetadata::url(resource));
        }
        self
    }

    /// It has no `sayso_ended`, which would tell the agent that its token is finished.
    pub(crate) fn budget_ended(reason: EndReason) -> Self {
        Self::out_of_bounds(match reason {
            EndReason::Withdrawn => {
                "the person withdrew your budget; do not retry, and do not ask for another unless \
                 they bring it up"
            }
            EndReason::Terminated => "your budget was terminated, by an operator or a new limit",
            EndReason::Expired => "your budget has expired",
            _ => "your budget has ended",
        })
    }
}

/// For what only the person can mend, at `url`. It names no scheme, so no client drops its login.
pub fn needs_person(description: impl Display, url: &str) -> Refusal {
    let refusal =
        Refusal::with_code(StatusCode::FORBIDDEN, ErrorCode::InteractionRequired, description);
    refusal.member(INTERACTION_URI, url.into())
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.error.fmt(formatter)
    }
}

impl std::error::Error for Refusal {}
