//! Connecting a person to the agent.

use sayso_protocol::{Identifier, MINIMAL_SCOPE};

use crate::code_flow::CodeFlow;
use crate::tokens::{Renewal, Tokens};
use crate::{Agent, Error};

/// A login that waits for the person's browser to come back, from [`Agent::login`].
#[derive(Debug)]
#[must_use]
pub struct Login(CodeFlow);

impl Login {
    pub(crate) async fn begin(
        agent: Agent,
        resource: Identifier,
        redirect_uri: &str,
    ) -> Result<Self, Error> {
        CodeFlow::begin(agent, resource, redirect_uri, &[("scope", MINIMAL_SCOPE)]).await.map(Self)
    }

    /// Where to send the person's browser.
    pub fn url(&self) -> &str {
        self.0.url.as_str()
    }

    /// Takes the whole URL at which the browser came back. The agent then acts for that person.
    pub async fn finish(self, callback_url: impl AsRef<str>) -> Result<(), Error> {
        let response = self.0.redeem(callback_url.as_ref()).await?;
        let CodeFlow { agent, resource, .. } = self.0;
        let mut tokens = Tokens::new(Renewal::Person(None));
        tokens.store(&agent, &resource, &response)?;
        agent.0.sessions.connect(resource, tokens);
        Ok(())
    }
}
