//! The three ways to ask for a work.

use std::fmt;

use sayso_protocol::grant::JWT_BEARER;
use sayso_protocol::{Identifier, MINIMAL_SCOPE};
use serde_json::{Value, json};

use super::{Work, locations_of};
use crate::approval::Approvals;
use crate::code_flow::CodeFlow;
use crate::{Agent, Error};

/// Whom a work is for, when it is asked for without a browser.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Client,
    Person(String),
}

/// A work that has not been asked for yet, from [`Agent::work`].
#[must_use]
pub struct WorkRequest {
    agent: Agent,
    bounds: Value,
    scope: String,
}

/// A request for a work that waits for the person's browser to come back.
#[derive(Debug)]
#[must_use]
pub struct WorkLogin(CodeFlow);

impl WorkRequest {
    pub(crate) fn new(agent: Agent, bounds: Value) -> Self {
        Self { agent, bounds, scope: MINIMAL_SCOPE.to_owned() }
    }

    /// Also asks for this scope, beside `ai-agent-minimal`.
    pub fn scope(mut self, scope: &str) -> Self {
        if self.scope.split(' ').all(|asked| asked != scope) {
            self.scope = format!("{} {scope}", self.scope);
        }
        self
    }

    /// Asks as the agent itself, by client credentials, and waits for its owner to approve.
    pub async fn start(self) -> Result<Work, Error> {
        if self.agent.0.sessions.person().is_some() {
            let problem = "this agent acts for a person; ask with `start_for` or `login`";
            return Err(Error::InvalidInput(problem.into()));
        }
        self.start_as(Subject::Client).await
    }

    /// Asks for the connected person with this `sub`, by the JWT bearer grant, and waits for them
    /// to approve. The agent needs [`Credential::private_key`](crate::Credential::private_key).
    pub async fn start_for(self, sub: impl Into<String>) -> Result<Work, Error> {
        self.start_as(Subject::Person(sub.into())).await
    }

    /// Asks whoever logs in, by the authorization code flow. The bounds are pushed to the server
    /// (RFC 9126) if it offers that, and so stay out of the URL.
    pub async fn login(self, redirect_uri: &str) -> Result<WorkLogin, Error> {
        let (resource, details) = (self.resource()?, self.details());
        let asked = [("scope", self.scope.as_str()), ("authorization_details", &details)];
        let flow = CodeFlow::begin(self.agent, resource, redirect_uri, &asked).await?;
        flow.pushed().await.map(WorkLogin)
    }

    pub(crate) async fn start_as(self, subject: Subject) -> Result<Work, Error> {
        let (resource, details) = (self.resource()?, self.details());
        let shared = &self.agent.0;
        let assertion = match &subject {
            Subject::Client => None,
            Subject::Person(sub) => Some(shared.server.assertion_about(sub)?),
        };
        let mut grant = match &assertion {
            None => vec![("grant_type", "client_credentials")],
            Some(assertion) => vec![("grant_type", JWT_BEARER), ("assertion", assertion)],
        };
        grant.extend([
            ("authorization_details", details.as_str()),
            ("resource", resource.as_str()),
            ("scope", &self.scope),
        ]);
        let endpoint = shared.server.token_endpoint().await?;
        let reason = format!("Start a work at {resource}");
        let approvals = Approvals::new(&shared.server, &shared.approval);
        let response = approvals.interact(endpoint, &grant, &reason).await?;
        Work::granted(&self.agent, &response, Some(resource), Some(subject))
    }

    fn resource(&self) -> Result<Identifier, Error> {
        let first = locations_of(&self.bounds).and_then(|all| all.into_iter().next());
        let problem = "a work must be one JSON object whose `locations` list its resources' URLs";
        first.ok_or_else(|| Error::InvalidInput(problem.into()))
    }

    fn details(&self) -> String {
        json!([self.bounds]).to_string()
    }
}

impl WorkLogin {
    /// Where to send the person's browser.
    pub fn url(&self) -> &str {
        self.0.url.as_str()
    }

    /// Takes the whole URL at which the browser came back.
    pub async fn finish(self, callback_url: impl AsRef<str>) -> Result<Work, Error> {
        let response = self.0.redeem(callback_url.as_ref()).await?;
        Work::granted(&self.0.agent, &response, Some(self.0.resource), None)
    }
}

impl fmt::Debug for WorkRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WorkRequest").field("scope", &self.scope).finish_non_exhaustive()
    }
}
