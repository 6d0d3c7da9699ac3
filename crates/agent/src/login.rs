//! Connecting a person: the authorization code flow, with PKCE.

use std::fmt;

use sayso_protocol::{ErrorCode, ErrorResponse, Identifier, MINIMAL_SCOPE, secret};
use url::Url;

use crate::server::Secrets;
use crate::session::Tokens;
use crate::{Agent, Error};

/// A login that waits for the person's browser to come back, from [`Agent::login`].
#[must_use]
pub struct Login {
    agent: Agent,
    resource: Identifier,
    redirect_uri: String,
    state: String,
    verifier: String,
    url: Url,
}

impl Login {
    pub(crate) async fn begin(
        agent: Agent,
        resource: Identifier,
        redirect_uri: &str,
    ) -> Result<Self, Error> {
        let server = &agent.0.server;
        let endpoint = server.metadata().await?.authorization_endpoint.as_deref();
        let mut url = server.transport.endpoint("authorization_endpoint", endpoint)?;
        let (state, verifier) = (secret::generate(), secret::generate());
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &server.client_id),
            ("redirect_uri", redirect_uri),
            ("scope", MINIMAL_SCOPE),
            ("resource", resource.as_str()),
            ("state", &state),
            ("code_challenge", &secret::hash(&verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(Self { agent, resource, redirect_uri: redirect_uri.to_owned(), state, verifier, url })
    }

    /// Where to send the person's browser.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Takes the whole URL at which the browser came back. The agent then acts for that person.
    pub async fn finish(self, callback_url: impl AsRef<str>) -> Result<(), Error> {
        let code = self.code_in(callback_url.as_ref())?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect_uri),
            ("resource", self.resource.as_str()),
        ];
        let response = self.agent.0.server.token(&grant).await?;
        let mut tokens = Tokens::of_person(None);
        tokens.store(&self.agent, &self.resource, &response)?;
        self.agent.0.sessions.connect(self.resource, tokens);
        Ok(())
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

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Login")
            .field("resource", &self.resource.as_str())
            .finish_non_exhaustive()
    }
}
