//! Calling a tool, getting a prompt or reading a resource, as its rule says.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Request, StatusCode};
use sayso_guard::internal::{ChargeId, Pending};
use sayso_guard::{Outcome, Refusal};

use super::Relay;
use super::continuation::STATE;
use super::outcome::{never_ran, of_fault, outcome};
use crate::mcp::reply::Outgoing;
use crate::mcp::wire::{Answer, Fault, code};
use crate::mcp::{Kind, Rule, rules};
use crate::members::text;
use crate::route::Inspection;

const CANCELLED: &str = "the request was cancelled";

impl Relay {
    pub async fn call(
        self: &Arc<Self>,
        kind: Kind,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        let rule = self.rule(kind).await?;
        let params = &self.message.params;
        let is_continued = params.get(STATE).or(params.get("inputResponses")).is_some();
        match rule.inspection() {
            Some(inspection) if is_continued => self.resume_judged(&rule, inspection, hold).await,
            Some(inspection) => self.judge(&rule, inspection, hold).await,
            None => {
                if let Err(refusal) = self.endpoint.guard.allow_safe(&self.caller) {
                    return Ok(Outgoing::Refusal(refusal.into_response()));
                }
                if is_continued {
                    return self.resume(true, false).await.map(Outgoing::Last);
                }
                let answer = self.send(&self.message, true).await?;
                self.suspend(answer, None, None).await.map(Outgoing::Last)
            }
        }
    }

    async fn rule(&self, kind: Kind) -> Result<Cow<'_, Rule>, Fault> {
        let (rules, name) = (self.endpoint.rules(), self.message.name().unwrap_or_default());
        let rule = rules.find(kind, name);
        let mut exists = rules.shows(kind, name);
        // Nobody is asked about a tool that is not there, and no other spelling gets round a rule.
        if exists && kind != Kind::Resource && rule.is_none_or(|rule| rule.pattern.is_prefix) {
            let listed = self.peer.list(kind).await?;
            exists = listed.iter().any(|item| text(item, "name") == Some(name));
        }
        if !exists {
            return Err(rules::unknown(kind, name, self.peer.is_stateless()));
        }
        Ok(rule.map_or_else(|| Cow::Owned(Rule::unruled(kind, name)), Cow::Borrowed))
    }

    async fn judge(
        self: &Arc<Self>,
        rule: &Rule,
        inspection: &Arc<Inspection>,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        let call = self.inspect(rule.kind, None)?;
        let (own, own_rule, own_inspection) =
            (Arc::clone(self), rule.clone(), Arc::clone(inspection));
        let forward = move |request: Request<Bytes>| async move {
            let charge = request.extensions().get::<ChargeId>().map(|id| id.0.clone());
            own.forward(&own_rule, &own_inspection, charge).await
        };
        self.guarded(rule.kind, hold, call.0.clone(), || self.verdict(inspection, &call), forward)
            .await
    }

    /// `forward` puts its [`Answer`] in the extensions of its response.
    pub async fn guarded<Ruled, Forwarded>(
        &self,
        kind: Kind,
        hold: Option<Duration>,
        request: Request<Bytes>,
        verdict: impl Fn() -> Ruled,
        forward: impl FnOnce(Request<Bytes>) -> Forwarded + Send + 'static,
    ) -> Result<Outgoing, Fault>
    where
        Ruled: Future<Output = Result<sayso_guard::Rule, Refusal>>,
        Forwarded: Future<Output = Response> + Send,
    {
        let (guard, caller) = (&self.endpoint.guard, self.caller.clone());
        let mut response = match hold {
            None => match verdict().await {
                Ok(verdict) => guard.enforce(caller, request, verdict, forward).await,
                Err(refusal) => refusal.into_response(),
            },
            Some(patience) => {
                let on_wait = |pending: &Pending| self.report_waiting(waiting(pending));
                let cancelled = Fault::new(StatusCode::OK, code::INTERNAL, CANCELLED);
                let held = tokio::select! {
                    held = guard.hold(caller, request, patience, verdict, on_wait, forward) => held,
                    // An approval that comes now is kept for the retry.
                    () = self.abandoned() => return Err(cancelled),
                };
                match held {
                    Ok(response) => response,
                    Err(stop) => return self.stopped(kind, &stop).map(Outgoing::Last),
                }
            }
        };
        // The answer waits in there until the guard has settled the charge.
        Ok(match response.extensions_mut().remove() {
            Some(answer) => Outgoing::Last(answer),
            None => Outgoing::Refusal(response),
        })
    }

    async fn forward(
        self: &Arc<Self>,
        rule: &Rule,
        inspection: &Inspection,
        charge: Option<String>,
    ) -> Response {
        let (outcome, answer) = match self.send_judged(rule.kind, inspection).await {
            Ok(answer) if never_ran(&answer.event, self.peer.is_stateless()) => {
                (Outcome::Refused, Ok(answer))
            }
            Ok(answer) => (
                outcome(&answer.event, rule.error_is_refusal),
                self.suspend(answer, charge, None).await,
            ),
            Err(fault) => (of_fault(&fault, &inspection.released_on), Err(fault)),
        };
        (Extension(outcome), Extension(answer.unwrap_or_else(Answer::from)), ()).into_response()
    }
}

pub fn waiting(pending: &Pending) -> String {
    let place = pending.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
    format!("Waiting for a person to approve this{place}")
}
