//! An HTTP request on a route that asks or is bounded, from its rule to its answer.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::Request;
use sayso_guard::internal::{ChargeId, Parts, Terms, is_charged, settle_unknown};
use sayso_guard::{Guard, Outcome, Refusal, Rule};
use sayso_net::Turn;

use crate::agent::Agent;
use crate::facts;
use crate::idempotency::{Earlier, Keyed, Permitted};
use crate::proxy::{self, Link};
use crate::request::Inspected;
use crate::route::Inspection;
use crate::serve::{Gateway, with_turn};

pub struct Judged<'a> {
    pub gateway: &'a Gateway,
    pub guard: &'a Guard,
    pub link: Link,
    pub inspection: Arc<Inspection>,
    pub request: Request<Bytes>,
    pub inspected: Inspected,
}

/// All that forwarding needs. It goes on if the agent hangs up, and so must its turn.
struct Attempt {
    link: Link,
    inspection: Arc<Inspection>,
    turn: Turn<Agent>,
    key: Option<Claim>,
}

struct Claim {
    keyed: Keyed,
    terms: Option<Terms>,
    /// Keeps a repeat at this node from being judged before the key is taken.
    first: Option<Turn<String>>,
}

/// On a response that the API gave.
#[derive(Clone)]
struct Forwarded;

impl Judged<'_> {
    pub async fn answer(self, turn: Turn<Agent>) -> Result<Response, Refusal> {
        let Gateway { parts, keys, .. } = self.gateway;
        let (link, inspection) = (self.link.clone(), Arc::clone(&self.inspection));
        let mut attempt = Attempt { link, inspection, turn, key: None };
        let Some(keyed) = Keyed::of(parts, &self.link, &self.request, &self.inspected)? else {
            return self.enforce(attempt).await;
        };
        let first = keys.wait(keyed.hash.clone()).await.ok();
        let permitted = match keyed.earlier().await? {
            Earlier::Answered(response) => return Ok(response),
            Earlier::Unknown(permitted) => permitted,
            Earlier::Nothing => None,
        };
        let terms = self.terms().await?;
        let is_covered = match permitted.as_ref().zip(terms.as_ref()) {
            Some((permitted, terms)) => self.still_covers(permitted, terms).await?,
            None => false,
        };
        attempt.key = Some(Claim { keyed: keyed.clone(), terms, first });
        let response = match permitted.filter(|_| is_covered) {
            Some(Permitted { charge, .. }) => attempt.repeat(parts, self.request, charge).await,
            None => self.enforce(attempt).await,
        };
        if response.as_ref().is_ok_and(|it| it.extensions().get::<Forwarded>().is_some()) {
            return response;
        }
        // A repeat may have taken the approval, the rest of the budget or the key.
        match keyed.earlier().await? {
            Earlier::Answered(response) => Ok(response),
            Earlier::Nothing | Earlier::Unknown(_) => response,
        }
    }

    async fn rule(&self) -> Result<Rule, Refusal> {
        Ok(facts::verdict(&self.inspection, &self.inspected, &self.link).await?.rule)
    }

    async fn enforce(&self, attempt: Attempt) -> Result<Response, Refusal> {
        let forward = async move |request: Request<Bytes>| {
            let charge = request.extensions().get::<ChargeId>().map(|id| id.0.clone());
            let (outcome, response) = attempt.forward(request, charge).await;
            (Extension(outcome), response).into_response()
        };
        let (guard, caller, request) = (self.guard, self.link.caller.clone(), self.request.clone());
        Ok(match self.link.api.hold(request.headers()) {
            Some(patience) => guard
                .hold(caller, request, patience, || self.rule(), |_| (), forward)
                .await
                .into_response(),
            None => guard.enforce(caller, request, self.rule().await?, forward).await,
        })
    }

    /// Only an idempotent API can be sent a request again on its first permit.
    async fn terms(&self) -> Result<Option<Terms>, Refusal> {
        if !self.link.api.is_idempotent {
            return Ok(None);
        }
        self.guard.terms(&self.link.caller, &self.request, &self.rule().await?).await.map(Some)
    }

    async fn still_covers(&self, permitted: &Permitted, present: &Terms) -> Result<bool, Refusal> {
        let is_paid = match &permitted.charge {
            Some(id) => {
                is_charged(&self.gateway.parts.db, id).await.map_err(Refusal::unavailable)?
            }
            None => true,
        };
        Ok(is_paid
            && permitted.terms.hold_under(present)
            && self.guard.is_live(&self.link.caller).await)
    }
}

impl Attempt {
    async fn forward(self, request: Request<Bytes>, charge: Option<String>) -> (Outcome, Response) {
        let Self { link, inspection, turn, key } = self;
        let mut headers = proxy::only_judged(request.headers(), &inspection.headers);
        let mut claimed = None;
        if let Some(Claim { keyed, terms, first }) = key {
            if let Err(refusal) =
                keyed.claim(terms.map(|terms| Permitted { charge, terms }), &mut headers).await
            {
                return (Outcome::Refused, refusal.into_response());
            }
            drop(first);

            claimed = Some(keyed);
        }
        let (outcome, mut response) =
            link.forward(request.map(Body::from), headers, &inspection.released_on).await;
        if let Some(keyed) = claimed {
            response = keyed.finish(outcome, response).await;
            response.extensions_mut().insert(Forwarded);
        }
        (outcome, with_turn(response, turn))
    }

    /// The earlier attempt may have acted, so a refusal of this one releases nothing.
    async fn repeat(
        self,
        parts: &Parts,
        request: Request<Bytes>,
        charge: Option<String>,
    ) -> Result<Response, Refusal> {
        let db = parts.db.clone();
        let detached = parts.shutdown.duties.spawn(async move {
            let (outcome, response) = self.forward(request, charge.clone()).await;
            if let Some(id) = charge.filter(|_| outcome == Outcome::Done)
                && let Err(error) = settle_unknown(&db, &id, outcome).await
            {
                tracing::error!(charge = id, %error, "a charge could not be settled");
            }
            response
        });
        detached.await.map_err(Refusal::unavailable)
    }
}
