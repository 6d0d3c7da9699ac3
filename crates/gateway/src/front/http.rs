//! An HTTP request, from its token to its answer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, stream};
use http::{StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use sayso_guard::internal::{
    Enforcer, Receipt, Stop, TOKEN_CHECK_INTERVAL, enforcer, forget_check,
};
use sayso_guard::{Caller, Outcome, Refusal};
use sayso_net::Slot;

use super::Served;
use super::idempotency::{Earlier, Keyed};
use super::reading::{self, Reading};
use super::{Gateway, graphql};
use crate::front::answers::make_readable;
use crate::pipeline::Pipeline;
use crate::rules::headers;
use crate::rules::route::BodyFormat;
use crate::upstream::Agent;
use crate::upstream::http::Link;
use crate::upstream::identity::Identity;

pub async fn answer(
    gateway: &Arc<Gateway>,
    Served { api, guard, accounts, .. }: &Served,
    request: Request,
    name: &mut Option<Arc<str>>,
) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    let caller = guard.authenticate(&head).await?;
    tracing::Span::current().record("client_id", caller.client_id());
    let (route, path_values) = reading::route(api, &head)?;
    *name = Some(Arc::clone(&route.name));
    let (slot, lane) = (gateway.admit(&caller).await?, gateway.lanes.for_body(&body, &caller));
    reading::refuse_overrides(api, &head, &body)?;
    let identity = Identity::of(api, enforcer(guard), &caller).await?;
    let identity = identity.with_account(accounts.as_ref(), &caller).await?;
    let link =
        Link { api: Arc::clone(api), outbound: gateway.parts.outbound.clone(), caller, identity };
    if route.treatment.is_safe() {
        enforcer(guard).permit_safe(&link.caller)?;
        let (method, headers) = (head.method.clone(), headers::all_but_trusted(&head.headers));
        let api = Arc::clone(api);
        let checked =
            async move { (reading::safe_body(&api, &method, &headers, body).await, headers) };
        let body;
        (body, head.headers) = lane.run(checked).await;
        let (_, response) = link.forward(Request::from_parts(head, body?), None).await;
        return Ok(while_permitted(with_slot(response, slot), enforcer(guard), &link.caller));
    }
    let (gateway, enforcer) = (Arc::clone(gateway), Arc::clone(enforcer(guard)));
    let (inspection, hold) = (route.treatment.inspection().cloned(), api.hold(&head.headers));
    let judged = async move {
        let is_large =
            body.size_hint().upper().is_none_or(|it| it > reading::MAX_INSPECTED_BYTES as u64);
        let is_upload = inspection
            .as_ref()
            .is_some_and(|it| matches!(it.body, BodyFormat::Multipart | BodyFormat::Opaque));
        let mut _upload = None;
        if is_upload && is_large {
            let slot = gateway.uploads.wait(Agent::of(&link.caller)).await;
            _upload =
                Some(slot.map_err(|busy| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, busy))?);
        }
        let Reading { call, mut request, released_on } = match &inspection {
            Some(inspection) => {
                reading::call(&link.api, inspection, path_values, head, body).await?
            }
            None => Box::pin(graphql::read(&link.api, head, body)).await?,
        };
        // An upload can take any time, and under a safe rule nothing else would look at the token again.
        if is_upload {
            enforcer.require_still_live(&link.caller).await?;
        }
        if inspection.as_ref().is_some_and(|it| it.reads_answer()) {
            make_readable(request.headers_mut());
        }
        let keyed = Keyed::of(&gateway.parts, &link, request.headers(), &call)?;
        let is_graphql = inspection.is_none() && !call.parts.is_empty();
        let attempt =
            Attempt { link: link.clone(), request, released_on, is_graphql, hold, slot, key: None };
        let pipeline =
            Pipeline { enforcer: &enforcer, caller: &link.caller, source: &link, call: &call };
        let response = match keyed {
            Some(keyed) => Box::pin(once_for_key(&gateway, &pipeline, attempt, keyed)).await?,
            None => attempt.run(&pipeline).await.into_response(),
        };
        Ok(while_permitted(response, &enforcer, &link.caller))
    };
    // Boxed, so that a safe route's requests do not pay for room that they never use.
    lane.run(Box::pin(judged)).await
}

async fn once_for_key(
    gateway: &Gateway,
    pipeline: &Pipeline<'_, Link>,
    mut attempt: Attempt,
    keyed: Keyed,
) -> Result<Response, Refusal> {
    let first = gateway.keys.wait(keyed.hash.clone()).await.ok();
    attempt.key = Some((keyed.clone(), first));
    let answer = match keyed.earlier().await? {
        Earlier::Answered(response) => return Ok(response),
        Earlier::Unknown(Some(receipt))
            if pipeline.source.api.is_idempotent && pipeline.is_covered_by(&receipt).await? =>
        {
            let charge = receipt.charge.clone();
            pipeline.repeat(charge, attempt.forward(receipt)).await?.map_err(Stop::from)
        }
        Earlier::Unknown(_) | Earlier::Nothing => attempt.run(pipeline).await,
    };
    // A repeat may have taken the approval, the rest of the budget or the key.
    if answer.is_err()
        && let Earlier::Answered(response) = keyed.earlier().await?
    {
        return Ok(response);
    }
    Ok(answer.into_response())
}

/// All that forwarding needs. It goes on if the agent hangs up, and so keeps the agent's slot.
struct Attempt {
    link: Link,
    request: Request<Body>,
    released_on: Vec<u16>,
    is_graphql: bool,
    hold: Option<Duration>,
    slot: Slot<Agent>,
    /// With the slot that keeps a repeat at this node waiting until the key is claimed.
    key: Option<(Keyed, Option<Slot<String>>)>,
}

impl Attempt {
    async fn run(self, pipeline: &Pipeline<'_, Link>) -> Result<Response, Stop> {
        Ok(pipeline.run(self.hold, |_| (), |receipt| self.forward(receipt)).await??)
    }

    async fn forward(self, receipt: Receipt) -> (Outcome, Result<Response, Refusal>) {
        let Self { link, mut request, released_on, is_graphql, slot, key, .. } = self;
        if let Some((keyed, _)) = &key {
            let charge = receipt.charge.clone();
            // Only an idempotent API can be sent a request again on its first permit.
            let claimed = match (
                Box::pin(
                    keyed.claim(link.api.is_idempotent.then_some(receipt), request.headers_mut()),
                )
                .await,
                charge,
            ) {
                // A lookup by the agent's key would not find this request.
                (Ok(true), Some(id)) => {
                    Box::pin(forget_check(&keyed.db, &id)).await.map_err(Refusal::unavailable)
                }
                (claimed, _) => claimed.map(drop),
            };
            if let Err(refusal) = claimed {
                return (Outcome::Refused, Err(refusal));
            }
        }
        let keyed = key.map(|(keyed, _)| keyed);
        let (mut outcome, mut response) = link.forward(request, Some(&released_on)).await;
        if is_graphql {
            (outcome, response) =
                Box::pin(graphql::outcome(outcome, response, link.api.upstream.timeout)).await;
        }
        if let Some(keyed) = keyed {
            response = Box::pin(keyed.finish(outcome, response)).await;
        }
        (outcome, Ok(with_slot(response, slot)))
    }
}

/// The slot lasts until the body ends, as does the connection to the API.
pub fn with_slot(response: Response, slot: Slot<Agent>) -> Response {
    response.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &slot;
            error
        }))
    })
}

/// Cuts off a stream once its token is ended, so that a stopped agent cannot go on reading a feed.
fn while_permitted(response: Response, enforcer: &Arc<Enforcer>, caller: &Caller) -> Response {
    if response.headers().contains_key(header::CONTENT_LENGTH)
        || response.size_hint().exact().is_some()
    {
        return response;
    }
    let (enforcer, caller) = (Arc::clone(enforcer), caller.clone());
    let ended = async move {
        // An answer that is nearly whole is not lost.
        tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
        enforcer.until_ended(&caller).await;
    };
    let mut ended = Box::pin(ended.fuse());
    response.map(|mut body| {
        Body::new(StreamBody::new(stream::poll_fn(move |cx| match ended.poll_unpin(cx) {
            // An error, so that the agent does not take a part for the whole.
            Poll::Ready(()) => Poll::Ready(Some(Err(axum::Error::new("its token has been ended")))),
            Poll::Pending => Pin::new(&mut body).poll_frame(cx),
        })))
    })
}
