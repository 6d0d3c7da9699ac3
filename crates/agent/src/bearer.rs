//! Bearer tokens in HTTP headers (RFC 6750): presenting one, and reading why it was not enough.

use http_auth::ChallengeParser;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use sayso_protocol::token::TokenResponse;

use crate::Error;

/// What an API wants before it will carry out a request.
pub(crate) enum Demand {
    /// A token, or a better one.
    Token { resource_metadata: Option<String>, rejected: bool },
    /// A person's approval of this scope challenge.
    Approval(String),
}

impl Demand {
    /// `None` for a response that is the API's own business.
    pub(crate) fn of(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE);
        let bearer = headers
            .iter()
            .filter_map(|header| header.to_str().ok())
            .flat_map(|header| ChallengeParser::new(header).map_while(Result::ok))
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("Bearer"))?;
        let parameter = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        match (response.status(), parameter("error").as_deref()) {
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

/// The `Authorization` header that presents this token.
pub(crate) fn authorization(token: &TokenResponse) -> Result<HeaderValue, Error> {
    let header = HeaderValue::try_from(format!("Bearer {}", token.access_token)).ok();
    let mut header = header
        .filter(|_| token.token_type.eq_ignore_ascii_case("Bearer"))
        .ok_or_else(|| Error::Protocol("the token response holds no bearer token".into()))?;
    header.set_sensitive(true);
    Ok(header)
}
