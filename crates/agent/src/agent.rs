//! The client that callers hold.

use std::fmt;
use std::sync::Arc;

use reqwest::{Client, RequestBuilder, Response};
use sayso_protocol::Identifier;
use sayso_protocol::plan::PLAN_TYPE;
use serde_json::{Value, json};

use crate::remedy::Remedies;
use crate::server::Server;
use crate::session::Sessions;
use crate::tokens::{Renewal, Tokens};
use crate::{
    AgentBuilder, Credential, Error, GuardrailProposal, Login, Work, WorkRequest, approval, send,
};

pub(crate) type RefreshHook = Box<dyn Fn(&str, &str) + Send + Sync>;

/// An HTTP client that gets its own tokens and waits for approvals.
///
/// One agent acts for one subject: itself, or one person. Build another for each further person.
/// Clones are cheap, and share tokens and connections.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) server: Server,
    pub(crate) sessions: Sessions,
    pub(crate) approval: approval::Settings,
    pub(crate) remedies: Remedies,
    pub(crate) on_refresh: RefreshHook,
}

impl Agent {
    /// Starts on an agent that trusts the authorization server `issuer`, and no other.
    pub fn builder(
        issuer: &str,
        client_id: impl Into<String>,
        credential: Credential,
    ) -> AgentBuilder {
        AgentBuilder::new(issuer.to_owned(), client_id.into(), credential)
    }

    /// The client with which to build requests for [`Agent::send`]. On its own it adds no token.
    pub fn http(&self) -> &Client {
        &self.0.server.transport.http
    }

    /// Sends a request with the right token, waiting for approval if the API asks for it.
    ///
    /// The request is repeated only after the API has refused it with 401 or 403. Redirects are
    /// returned, not followed. An `Authorization` header on the request is dropped.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        send::send(self, send::build(request)?).await
    }

    /// Prepares to ask for a work. `bounds` is one instance of `authorization_details`, with its
    /// `locations`.
    pub fn work(&self, bounds: Value) -> WorkRequest {
        WorkRequest::new(self.clone(), bounds)
    }

    /// Prepares to ask for a plan at `resource`: an object with `calls`, and `minutes` if not 60.
    ///
    /// Once it is approved, the calls that it covers need no prompt, whether they are sent through
    /// the [`Work`] or through this agent.
    pub fn plan(&self, resource: &str, plan: Value) -> WorkRequest {
        self.work(json!({"type": PLAN_TYPE, "locations": [resource], "boundary": plan}))
    }

    /// Takes on what another agent gave with [`Work::hand_over`], as a work of this agent's own.
    ///
    /// The operator must have listed this agent as a delegate of that one.
    pub async fn accept(&self, token: &str) -> Result<Work, Error> {
        Work::accept(self, token).await
    }

    /// Prepares to propose a guardrail: a JSON object with `type` and `boundary`.
    pub fn guardrail(&self, guardrail: Value) -> GuardrailProposal {
        GuardrailProposal::new(self.clone(), guardrail)
    }

    /// Begins connecting a person to this agent at `resource`, by the authorization code flow.
    pub async fn login(&self, resource: &str, redirect_uri: &str) -> Result<Login, Error> {
        Login::begin(self.clone(), self.resource(resource)?, redirect_uri).await
    }

    /// Acts for a person at `resource` from a refresh token that [`AgentBuilder::on_refresh`] gave.
    ///
    /// The token is first used by the next request there.
    pub fn restore_login(
        &self,
        resource: &str,
        refresh_token: impl Into<String>,
    ) -> Result<(), Error> {
        let tokens = Tokens::new(Renewal::Person(Some(refresh_token.into())));
        self.0.sessions.connect(self.resource(resource)?, tokens);
        Ok(())
    }

    fn resource(&self, written: &str) -> Result<Identifier, Error> {
        let resource = Identifier::try_from(written.to_owned())
            .map_err(|error| Error::InvalidInput(format!("the resource {error}")))?;
        self.0.server.transport.require_secure(resource.url())?;
        Ok(resource)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Agent")
            .field("issuer", &self.0.server.issuer.as_str())
            .field("client_id", &self.0.server.client_id)
            .finish_non_exhaustive()
    }
}
