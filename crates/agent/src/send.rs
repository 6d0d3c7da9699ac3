//! One request, from its first attempt to the API's answer.
//!
//! An attempt is repeated only when the API refused it and said what it wants, so nothing is
//! carried out twice. Each kind of remedy has its own small allowance, so the loop ends.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, RequestBuilder, Response};
use sayso_protocol::held::PREFER_CHALLENGE;
use sayso_protocol::metadata::ResourceMetadata;
use url::Url;

use crate::approval::Approvals;
use crate::bearer::Demand;
use crate::error::root_cause;
use crate::remedy::Recovery;
use crate::session::Session;
use crate::work::Subject;
use crate::{Agent, Denial, Error, discovery, dpop};

struct Exchange<'a> {
    agent: &'a Agent,
    url: Url,
    /// `None` until the URL's resource is known.
    session: Option<Session>,
    may_discover: bool,
    renewed: bool,
    approvals: Approvals<'a>,
    recovery: Recovery<'a>,
}

pub(crate) fn build(request: RequestBuilder) -> Result<Request, Error> {
    request.build().map_err(|error| {
        let cause = root_cause(&error.without_url());
        Error::InvalidInput(format!("the request cannot be built: {cause}"))
    })
}

/// With the agent's ordinary tokens.
pub(crate) async fn send(agent: &Agent, request: Request) -> Result<Response, Error> {
    let sessions = &agent.0.sessions;
    let subject = sessions.person().is_none().then_some(Subject::Client);
    let session = sessions.covering(request.url());
    let exchange = Exchange::new(agent, &request, session, subject);
    Exchange { may_discover: true, ..exchange }.run(request).await
}

/// With the tokens of a work.
pub(crate) async fn inside(
    agent: &Agent,
    request: Request,
    session: Session,
    subject: Option<Subject>,
) -> Result<Response, Error> {
    Exchange::new(agent, &request, Some(session), subject).run(request).await
}

impl<'a> Exchange<'a> {
    fn new(
        agent: &'a Agent,
        request: &Request,
        session: Option<Session>,
        subject: Option<Subject>,
    ) -> Self {
        Self {
            agent,
            url: request.url().clone(),
            session,
            may_discover: false,
            renewed: false,
            approvals: Approvals::new(&agent.0.server, &agent.0.approval),
            recovery: Recovery::new(agent, subject),
        }
    }

    async fn run(mut self, mut request: Request) -> Result<Response, Error> {
        self.agent.0.server.transport.require_secure(&self.url)?;
        request.headers_mut().remove(AUTHORIZATION);
        // A gateway would otherwise hold the call, as it does for agents that know no better.
        request.headers_mut().append("prefer", HeaderValue::from_static(PREFER_CHALLENGE));
        let outcome = self.attempt(request).await;
        self.recovery.finish(matches!(outcome, Err(Error::Ended { .. }))).await;
        outcome
    }

    async fn attempt(&mut self, mut request: Request) -> Result<Response, Error> {
        // An approved token lives here alone, for one attempt.
        let (mut approved, mut has_sent_nonce) = (None, false);
        let prover = self.agent.0.server.prover.as_ref();
        loop {
            let spare = request.try_clone().ok_or(Error::BodyNotRepeatable);
            let token = match (approved.take(), &self.session) {
                (Some(token), _) => Some(token),
                (None, Some(session)) => Some(session.access(self.agent).await?.header),
                (None, None) => None,
            };
            request.headers_mut().extend(token.clone().map(|token| (AUTHORIZATION, token)));
            if let Some(prover) = prover.filter(|_| dpop::bound_token(&request).is_some()) {
                prover.sign(&mut request)?;
            }
            let response = self.agent.http().execute(request).await.map_err(Error::transport)?;
            let has_nonce = prover.is_some_and(|prover| prover.learn(&response));

            match (Demand::of(&response, token.is_some()), &self.session) {
                (Some(Demand::Nonce), _) if has_nonce && !has_sent_nonce => {
                    (request, approved, has_sent_nonce) = (spare?, token, true);
                }
                (Some(Demand::Token { resource_metadata, rejected }), _) => {
                    let retry = self.discover(resource_metadata).await?
                        || self.renew(token.filter(|_| rejected)).await;
                    if !retry {
                        return Ok(response);
                    }
                    request = spare?;
                }
                (Some(Demand::Approval(challenge)), Some(session)) => {
                    // First, so that nobody is asked about a request that cannot be repeated.
                    request = spare?;
                    drop(response);
                    approved = self.approvals.obtain(&session.resource, &challenge).await?;
                }
                (Some(Demand::Bounds(guidance)), Some(session)) => {
                    let denial = Denial::read(response, guidance).await?;
                    if !self.recovery.is_possible() {
                        return Err(denial.stands());
                    }
                    request = spare?;
                    self.session = Some(self.recovery.after(denial, &session.resource).await?);
                    // Discovery would swap the work's tokens for ordinary ones.
                    self.may_discover = false;
                }
                _ => return Ok(response),
            }
        }
    }

    /// Whether the 401 led to a resource other than the one tried, which may lie inside that one.
    async fn discover(&mut self, resource_metadata: Option<String>) -> Result<bool, Error> {
        let tried = self.session.as_ref().map(|session| &session.resource);
        let is_news =
            |location: &String| tried.map(ResourceMetadata::url).as_ref() != Some(location);
        let Some(location) = resource_metadata.filter(is_news).filter(|_| self.may_discover) else {
            return Ok(false);
        };
        self.may_discover = false;
        let resource = discovery::resource_of(&self.agent.0.server, &self.url, &location).await?;
        if tried == Some(&resource) {
            return Ok(false);
        }
        self.session = Some(self.agent.0.sessions.open(resource));
        Ok(true)
    }

    /// Whether the next attempt will have a new token in place of the `rejected` one.
    async fn renew(&mut self, rejected: Option<HeaderValue>) -> bool {
        let (Some(session), Some(rejected), false) = (&self.session, rejected, self.renewed) else {
            return false;
        };
        session.discard(&rejected).await;
        self.renewed = true;
        true
    }
}
