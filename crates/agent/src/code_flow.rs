//! The authorization code flow, with PKCE.

use std::fmt;

use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorCode, ErrorResponse, Identifier, secret};
use serde::Deserialize;
use url::Url;

use crate::reply::Secrets;
use crate::server::Parameters;
use crate::{Agent, Error};

pub(crate) struct CodeFlow {
    pub(crate) agent: Agent,
    pub(crate) resource: Identifier,
    pub(crate) url: Url,
    redirect_uri: String,
    state: String,
    verifier: String,
}

#[derive(Deserialize)]
struct Pushed {
    request_uri: String,
}

impl CodeFlow {
    pub(crate) async fn begin(
        agent: Agent,
        resource: Identifier,
        redirect_uri: &str,
        asked: &Parameters<'_>,
    ) -> Result<Self, Error> {
        let server = &agent.0.server;
        let mut url = server.authorization_endpoint().await?;
        let (state, verifier) = (secret::generate(), secret::generate());
        url.query_pairs_mut().extend_pairs(asked).extend_pairs([
            ("response_type", "code"),
            ("client_id", &server.client_id),
            ("redirect_uri", redirect_uri),
            ("resource", resource.as_str()),
            ("state", &state),
            ("code_challenge", &secret::hash(&verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(Self { agent, resource, redirect_uri: redirect_uri.to_owned(), state, verifier, url })
    }

    /// Moves the request out of the URL and to the server (RFC 9126), if the server offers that.
    pub(crate) async fn pushed(self) -> Result<Self, Error> {
        let server = &self.agent.0.server;
        let Some(endpoint) = &server.metadata().await?.pushed_authorization_request_endpoint else {
            return Ok(self);
        };
        let endpoint =
            server.transport.endpoint("pushed_authorization_request_endpoint", Some(endpoint))?;
        let query: Vec<_> = self.url.query_pairs().collect();
        let form: Vec<_> = query.iter().map(|(name, value)| (&**name, &**value)).collect();
        let Pushed { request_uri } = server.call("the pushed request", endpoint, &form).await?;
        let mut url = server.authorization_endpoint().await?;
        url.query_pairs_mut()
            .extend_pairs([("client_id", &server.client_id), ("request_uri", &request_uri)]);
        Ok(Self { url, ..self })
    }

    pub(crate) async fn redeem(&self, callback_url: &str) -> Result<TokenResponse, Error> {
        let code = self.code_in(callback_url)?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect_uri),
            ("resource", self.resource.as_str()),
        ];
        self.agent.0.server.token(&grant).await
    }

    fn code_in(&self, callback_url: &str) -> Result<String, Error> {
        let callback = Url::parse(callback_url)
            .map_err(|_| Error::InvalidInput("the callback is not an absolute URL".into()))?;
        // A repeated parameter counts as absent.
        let parameter = |wanted: &str| {
            let mut found = callback.query_pairs().filter(|(name, _)| name == wanted);
            found.next().filter(|_| found.next().is_none()).map(|(_, value)| value.into_owned())
        };
        if !parameter("state").is_some_and(|state| secret::equal(&state, &self.state)) {
            return Err(Error::Untrusted("the callback's state is not this login's".into()));
        }
        let issuer = &self.agent.0.server.issuer;
        if !parameter("iss").is_some_and(|iss| issuer.is(&iss)) {
            return Err(Error::Untrusted(format!("the callback's iss is not {issuer}")));
        }
        if let Some(error) = parameter("error") {
            let description = parameter("error_description").unwrap_or_default();
            return Err(match serde_json::from_value(error.into()).unwrap_or(ErrorCode::Unknown) {
                ErrorCode::AccessDenied => Error::Denied,
                code => Secrets::none().refusal(ErrorResponse::new(code, &description)),
            });
        }
        parameter("code").ok_or_else(|| Error::Protocol("the callback has no code".into()))
    }
}

impl fmt::Debug for CodeFlow {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("CodeFlow")
            .field("resource", &self.resource.as_str())
            .finish_non_exhaustive()
    }
}
