//! One request, from its first attempt to the API's answer.
//!
//! An attempt is repeated only when the API refused it and said what it wants, so nothing is
//! carried out twice. Each kind of remedy has its own small allowance, so the loop ends.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, Response};
use sayso_protocol::metadata::ResourceMetadata;
use url::Url;

use crate::approval::Approvals;
use crate::bearer::Demand;
use crate::session::Session;
use crate::{Agent, Error, discovery};

struct Exchange<'a> {
    agent: &'a Agent,
    url: Url,
    /// `None` until the URL's resource is known.
    session: Option<Session>,
    discovered: bool,
    renewed: bool,
    approvals: Approvals<'a>,
}

pub(crate) async fn send(agent: &Agent, mut request: Request) -> Result<Response, Error> {
    agent.0.server.transport.require_secure(request.url())?;
    request.headers_mut().remove(AUTHORIZATION);
    let mut exchange = Exchange {
        agent,
        url: request.url().clone(),
        session: agent.0.sessions.covering(request.url()),
        discovered: false,
        renewed: false,
        approvals: Approvals::new(&agent.0.server, &agent.0.approval),
    };
    // An approved token lives here alone, for one attempt.
    let mut approved = None;
    loop {
        let spare = request.try_clone().ok_or(Error::BodyNotRepeatable);
        let token = match (approved.take(), &exchange.session) {
            (Some(token), _) => Some(token),
            (None, Some(session)) => Some(session.authorization(agent).await?),
            (None, None) => None,
        };
        request.headers_mut().extend(token.clone().map(|token| (AUTHORIZATION, token)));
        let response = agent.http().execute(request).await.map_err(Error::transport)?;

        match (Demand::of(&response), &exchange.session) {
            (Some(Demand::Token { resource_metadata, rejected }), _) => {
                let retry = exchange.discover(resource_metadata).await?
                    || exchange.renew(token.filter(|_| rejected)).await;
                if !retry {
                    return Ok(response);
                }
                request = spare?;
            }
            (Some(Demand::Approval(challenge)), Some(session)) => {
                // First, so that nobody is asked about a request that cannot be repeated.
                request = spare?;
                drop(response);
                approved = exchange.approvals.obtain(&session.resource, &challenge).await?;
            }
            _ => return Ok(response),
        }
    }
}

impl Exchange<'_> {
    /// Whether the 401 led to a resource other than the one tried, which may lie inside that one.
    async fn discover(&mut self, resource_metadata: Option<String>) -> Result<bool, Error> {
        let tried = self.session.as_ref().map(|session| &session.resource);
        let is_news =
            |location: &String| tried.map(ResourceMetadata::url).as_ref() != Some(location);
        let Some(location) = resource_metadata.filter(is_news).filter(|_| !self.discovered) else {
            return Ok(false);
        };
        self.discovered = true;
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
