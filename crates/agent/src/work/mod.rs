//! Bounded work: a job that a person approves once, and all that is done inside it.

mod request;

use std::fmt;
use std::sync::Arc;

use reqwest::{RequestBuilder, Response};
use sayso_protocol::Identifier;
use sayso_protocol::grant::{ACCESS_TOKEN_URN, TOKEN_EXCHANGE};
use sayso_protocol::token::TokenResponse;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::request::Subject;
pub use self::request::{WorkLogin, WorkRequest};
use crate::server::Parameters;
use crate::session::Session;
use crate::tokens::{Renewal, Tokens};
use crate::{Agent, EndReason, Error, discovery, send};

/// An approved work, or a task of one, with its tokens. Clones are cheap, and share them.
///
/// Dropping it ends nothing: call [`Work::complete`].
#[derive(Clone)]
pub struct Work {
    agent: Agent,
    id: String,
    bounds: Arc<Value>,
    locations: Arc<[Identifier]>,
    /// At its first location.
    pub(crate) session: Session,
    /// For whom a further work could be asked without a browser.
    subject: Option<Subject>,
}

impl Work {
    /// From a token that was issued for `resource`, or else for its instance's first location.
    fn granted(
        agent: &Agent,
        response: &TokenResponse,
        resource: Option<Identifier>,
        subject: Option<Subject>,
    ) -> Result<Self, Error> {
        let lacks = |what| Error::Protocol(format!("the token response does not hold {what}"));
        let [bounds] = response.authorization_details.as_slice() else {
            return Err(lacks("exactly one instance"));
        };
        let id = bounds.get("work_id").and_then(Value::as_str).ok_or_else(|| lacks("a work_id"))?;
        let locations = locations_of(bounds).ok_or_else(|| lacks("locations"))?;
        let resource = resource.or_else(|| locations.first().cloned());
        let resource = resource.ok_or_else(|| lacks("a location"))?;
        let mut tokens = Tokens::new(Renewal::Work(None));
        tokens.store(agent, &resource, response)?;
        Ok(Self {
            agent: agent.clone(),
            id: id.to_owned(),
            bounds: bounds.clone().into(),
            locations: locations.into(),
            session: Session::new(resource, tokens),
            subject,
        })
    }

    pub(crate) async fn accept(agent: &Agent, token: &str) -> Result<Self, Error> {
        Self::granted(agent, &exchange(agent, token, &[]).await?, None, None)
    }

    /// The `work_id` that the server assigned.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The instance as it was approved, with whatever the server filled in.
    pub fn bounds(&self) -> &Value {
        &self.bounds
    }

    /// As [`Agent::send`], inside this work. The URL must be at one of its `locations`.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let request = send::build(request)?;
        let Some(resource) = discovery::innermost(self.locations.iter(), request.url()) else {
            let origin = request.url().origin().ascii_serialization();
            let problem = format!("this URL on {origin} is at none of the work's locations");
            return Err(Error::InvalidInput(problem));
        };
        send::inside(&self.agent, request, self.session.at(resource), self.subject.clone()).await
    }

    /// Derives a narrower task, which shares this work's budget and ends with it. Nobody is asked.
    ///
    /// `narrower` is an instance that holds only what differs: the rest is this work's.
    pub async fn task(&self, narrower: Value) -> Result<Self, Error> {
        let bounds = self.completing(narrower)?;
        let resource = locations_of(&bounds).and_then(|all| all.into_iter().next());
        let resource = resource.unwrap_or_else(|| self.session.resource.clone());
        let details = json!([bounds]).to_string();
        let asked = [("authorization_details", details.as_str()), ("resource", resource.as_str())];
        let parent = self.session.access(&self.agent).await?;
        let response = exchange(&self.agent, &parent.token, &asked).await?;
        Self::granted(&self.agent, &response, Some(resource), self.subject.clone())
    }

    /// A fresh access token for a helper agent to [`accept`](Agent::accept) before it expires.
    ///
    /// It is a secret, and carries all of these bounds: hand over a [`task`](Work::task).
    pub async fn hand_over(&self) -> Result<String, Error> {
        let session = self.session.at(self.locations.first().unwrap_or(&self.session.resource));
        session.tokens.lock().await.make_due(&session.resource);
        Ok(session.access(&self.agent).await?.token)
    }

    /// Reports the job as done, which ends this and every task below it. Safe to repeat.
    pub async fn complete(&self) -> Result<(), Error> {
        let server = &self.agent.0.server;
        let endpoint = server.metadata().await?.completion_endpoint.as_deref();
        let endpoint = server.transport.endpoint("sayso_completion_endpoint", endpoint)?;
        let mut tokens = self.session.tokens.lock().await;
        let Some(token) = tokens.naming_the_work() else { return Ok(()) };
        let _: Value = server.call("the completion", endpoint, &[("token", token)]).await?;
        *tokens = Tokens::new(Renewal::Ended(EndReason::Completed));
        Ok(())
    }

    /// The server fills in a task's common fields, but wants its type and whole boundary stated.
    fn completing(&self, mut narrower: Value) -> Result<Value, Error> {
        let invalid = || Error::InvalidInput("a task and its boundary must be JSON objects".into());
        let members = narrower.as_object_mut().ok_or_else(invalid)?;
        members.entry("type").or_insert(json!(self.bounds.get("type")));
        if let Some(Value::Object(outer)) = self.bounds.get("boundary") {
            let boundary = members.entry("boundary").or_insert(json!({}));
            let boundary = boundary.as_object_mut().ok_or_else(invalid)?;
            for (field, limit) in outer {
                boundary.entry(field).or_insert_with(|| limit.clone());
            }
        }
        Ok(narrower)
    }
}

fn locations_of(bounds: &Value) -> Option<Vec<Identifier>> {
    Vec::deserialize(bounds.get("locations")?).ok()
}

/// RFC 8693.
async fn exchange(
    agent: &Agent,
    token: &str,
    asked: &Parameters<'_>,
) -> Result<TokenResponse, Error> {
    let grant = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token", token),
        ("subject_token_type", ACCESS_TOKEN_URN),
    ];
    agent.0.server.token(&[&grant, asked].concat()).await
}

/// Leaves out the bounds, which are the person's business.
impl fmt::Debug for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Work").field("id", &self.id).finish_non_exhaustive()
    }
}
