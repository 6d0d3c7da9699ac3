//! Tokens in HTTP headers (RFC 6750 and RFC 9449): presenting one, and reading why it was not enough.

use http_auth::ChallengeParser;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use sayso_protocol::dpop::DPOP;
use sayso_protocol::token::TokenResponse;

use crate::Error;

const REMEDIATION: &str = "authorization_remediation";

/// What an API wants before it will carry out a request.
pub(crate) enum Demand {
    /// A token, or a better one.
    Token { resource_metadata: Option<String>, rejected: bool },
    /// A proof with the nonce that it has sent.
    Nonce,
    /// A person's approval of this scope challenge.
    Approval(String),
    /// Bounds other than the token's.
    Bounds(Guidance),
}

/// The parameters that come with `insufficient_authorization`.
pub(crate) struct Guidance {
    pub(crate) description: Option<String>,
    pub(crate) profile_uri: Option<String>,
    pub(crate) remediation: Option<String>,
}

impl Demand {
    /// `None` for a response that is the API's own business.
    pub(crate) fn of(response: &Response, had_token: bool) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE);
        let headers: Vec<_> =
            headers.iter().filter_map(|header| header.to_str().ok()).map(unpadded).collect();
        let challenges: Vec<_> = headers
            .iter()
            .flat_map(|header| ChallengeParser::new(header).map_while(Result::ok))
            .filter(|challenge| scheme(challenge.scheme).is_some())
            .collect();
        challenges.first()?;
        // An API that takes both schemes puts the error under the one that was used.
        let parameter = |wanted: &str| {
            let mut all = challenges.iter().flat_map(|challenge| &challenge.params);
            let found = all.find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        match (response.status(), parameter("error").as_deref()) {
            // The drafts differ on the status.
            (
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN,
                Some("insufficient_authorization"),
            ) if had_token => Some(Self::Bounds(Guidance {
                description: parameter("error_description"),
                profile_uri: parameter("schema_profile_uri"),
                remediation: parameter(REMEDIATION),
            })),
            (StatusCode::UNAUTHORIZED, Some("use_dpop_nonce")) => Some(Self::Nonce),
            (StatusCode::UNAUTHORIZED, error) => Some(Self::Token {
                resource_metadata: parameter("resource_metadata"),
                rejected: error == Some("invalid_token"),
            }),
            (StatusCode::FORBIDDEN, Some("insufficient_scope")) => {
                parameter("scope_challenge").map(Self::Approval)
            }
            _ => None,
        }
    }
}

/// Padding on an unquoted remediation is against HTTP's grammar, and would spoil the whole header.
fn unpadded(header: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let divides = |next: char| {
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = is_quoted && next == '\\' && !is_escaped;
        next == ',' && !is_quoted
    };
    let parts =
        header.split(divides).map(|part| match part.to_ascii_lowercase().contains(REMEDIATION) {
            true => part.trim_end().trim_end_matches('='),
            false => part,
        });
    parts.collect::<Vec<_>>().join(",")
}

/// The `Authorization` header that presents this token.
pub(crate) fn authorization(token: &TokenResponse) -> Result<HeaderValue, Error> {
    let mut header = scheme(&token.token_type)
        .and_then(|scheme| HeaderValue::try_from(format!("{scheme} {}", token.access_token)).ok())
        .ok_or_else(|| {
            Error::Protocol("the token response holds no bearer or DPoP token".into())
        })?;
    header.set_sensitive(true);
    Ok(header)
}

fn scheme(name: &str) -> Option<&'static str> {
    ["Bearer", DPOP].into_iter().find(|known| known.eq_ignore_ascii_case(name))
}
