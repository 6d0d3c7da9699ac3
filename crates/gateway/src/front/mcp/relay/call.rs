//! Calling a tool, getting a prompt or reading a resource, as its rule says.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::response::IntoResponse;
use bytes::Bytes;
use http::{Method, StatusCode};
use percent_encoding::utf8_percent_encode;
use sayso_guard::internal::{Operation, Receipt, Stop};
use sayso_guard::{Caller, Outcome, Refusal};
use sayso_net::FetchError;
use serde_json::{Value, json};

use super::continuation::STATE;
use super::{Outgoing, Relay};
use crate::front::mcp::visible;
use crate::members::set;
use crate::pipeline::facts::lookup::LookupSource;
use crate::pipeline::facts::sources::Inspected;
use crate::pipeline::{Call, Pipeline};
use crate::rules::api::Api;
use crate::rules::mask::RESERVED;
use crate::rules::named::{Kind, NamedRule};
use crate::rules::plans;
use crate::rules::route::Inspection;
use crate::upstream::NotFound;
use crate::upstream::identity::Identity;
use crate::upstream::wire::event::{Answer, Event, Fault, code};
use crate::upstream::wire::message::Message;
use crate::upstream::wire::meta;

const CANCELLED: &str = "the request was cancelled";

impl Relay {
    pub async fn call(
        self: &Arc<Self>,
        kind: Kind,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        if kind == Kind::Tool
            && self.message.name().is_some_and(|it| self.peer.server.api.has_own_tool(it))
        {
            return Box::pin(self.plan(hold)).await.map(Outgoing::Last);
        }
        let rule = self.rule(kind).await?;
        let params = &self.message.params;
        let is_continued = params.get(STATE).or(params.get("inputResponses")).is_some();
        if let (Some(inspection), false) = (rule.inspection(), is_continued) {
            // Boxed, so that a safe call does not pay for room that it never uses.
            return Box::pin(self.call_judged(kind, inspection, hold)).await;
        }
        if is_continued {
            return Box::pin(self.resume(&rule, hold)).await;
        }
        if let Err(refusal) = self.endpoint.enforcer.permit_safe(&self.caller) {
            return Ok(Outgoing::Refusal(refusal.into_response()));
        }
        let answer = self.send(&self.message.with_own_meta(), true).await?;
        self.suspend(answer, Receipt::default(), None).await.map(Outgoing::Last)
    }

    async fn call_judged(
        self: &Arc<Self>,
        kind: Kind,
        inspection: &Arc<Inspection>,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        let (own, call, inspection) =
            (Arc::clone(self), self.read(inspection, None)?, Arc::clone(inspection));
        if let Some(answer) = self.again(&call, &inspection).await? {
            return Ok(Outgoing::Last(answer));
        }
        let forward = move |receipt| async move { own.forward(&inspection, receipt, None).await };
        self.judge(kind, &call, hold, forward).await
    }

    async fn rule(&self, kind: Kind) -> Result<Cow<'_, NamedRule>, Fault> {
        if let Some(rule) = &self.given.rule {
            return Ok(Cow::Borrowed(rule));
        }
        let (rules, name) = (self.endpoint.rules(), self.message.name().unwrap_or_default());
        let rule = rules.find(kind, name);
        let mut exists = rules.shows(kind, name);
        // Nobody is asked about a tool that is not there, and no other spelling gets round a rule.
        if exists && kind != Kind::Resource && rule.is_none_or(|rule| rule.pattern.is_prefix) {
            exists = self.peer.has(kind, name, self.endpoint.db.clock().now()).await?;
        }
        if !exists {
            return Err(visible::unknown(kind, name, self.peer.is_stateless()));
        }
        Ok(rule.map_or_else(|| Cow::Owned(NamedRule::unruled(kind, name)), Cow::Borrowed))
    }

    pub fn read(&self, inspection: &Arc<Inspection>, input: Option<Value>) -> Result<Call, Fault> {
        read(&self.message, inspection, input).map_err(|it| Fault::params(it.description()))
    }

    pub fn pipeline<'a>(&'a self, call: &'a Call) -> Pipeline<'a, Self> {
        Pipeline { enforcer: &self.endpoint.enforcer, caller: &self.caller, source: self, call }
    }

    /// Runs the pipeline, and puts a stop in the form that the client expects.
    pub async fn judge<Forwarded: Future<Output = (Outcome, Answer)> + Send>(
        &self,
        kind: Kind,
        call: &Call,
        hold: Option<Duration>,
        forward: impl FnOnce(Receipt) -> Forwarded + Send + 'static,
    ) -> Result<Outgoing, Fault> {
        let pipeline = self.pipeline(call);
        let answer = tokio::select! {
            answer = pipeline.run(hold, |it| self.report_waiting(it), forward) => answer,
            // An approval that comes now is kept for the retry.
            () = self.abandoned(), if hold.is_some() => {
                return Err(Fault::new(StatusCode::OK, code::INTERNAL, CANCELLED));
            }
        };
        match answer {
            Ok(answer) => Ok(Outgoing::Last(answer)),
            Err(stop) if hold.is_some() => self.stopped(kind, &stop).map(Outgoing::Last),
            Err(stop) => Ok(Outgoing::Refusal(stop.into_response())),
        }
    }

    /// `ends_at` is that of an earlier try on the same permit.
    pub async fn forward(
        self: &Arc<Self>,
        inspection: &Arc<Inspection>,
        receipt: Receipt,
        ends_at: Option<i64>,
    ) -> (Outcome, Answer) {
        let (outcome, answer) = match self.send_judged(inspection).await {
            Ok(answer) if never_ran(&answer.event, self.peer.is_stateless()) => {
                (Outcome::Refused, Ok(answer))
            }
            Ok(answer) if answer.event.error_code() == Some(code::NEEDS_URL) => {
                (Outcome::Unknown, self.allow_again(receipt, ends_at).await.map(|()| answer))
            }
            Ok(answer) => (
                outcome(&answer.event, inspection.error_is_refusal),
                self.suspend(answer, receipt, ends_at).await,
            ),
            Err(fault) => (of_fault(&fault, &inspection.released_on), Err(fault)),
        };
        (outcome, answer.unwrap_or_else(Answer::from))
    }

    /// Only a tool has a result that can say so. Clients take 401 and 403 for a lost login.
    pub fn stopped(&self, kind: Kind, stop: &Stop) -> Result<Answer, Fault> {
        let mut details = json!({});
        if let Some(denial) = denial(stop) {
            set(&mut details, meta::AUTHORIZATION, denial);
        }
        if let Stop::Pending(pending) = stop {
            set(&mut details, "sayso/pending", json!({"url": pending.url}));
        }
        if kind != Kind::Tool {
            return Err(Fault::new(StatusCode::OK, code::NOT_PERMITTED, stop).data(details));
        }
        let content = json!([{"type": "text", "text": stop.to_string()}]);
        Ok(self.own_result(json!({"content": content, "isError": true, "_meta": details})))
    }
}

/// What makes two calls the same: not the id, the session, the revision or the spelling.
pub fn identity(message: &Message) -> (String, &str) {
    let name = utf8_percent_encode(message.name().unwrap_or_default(), RESERVED);
    (format!("/{}/{name}", message.method), message.arguments.as_ref().map_or("{}", |it| it.get()))
}

/// The call in a message, with any `input` that the client gave for it later.
pub fn read(
    message: &Message,
    inspection: &Arc<Inspection>,
    input: Option<Value>,
) -> Result<Call, Refusal> {
    let arguments = match message.method.as_str() {
        "resources/read" => json!({"uri": message.name()}),
        _ => message.params.get("arguments").cloned().unwrap_or_else(|| json!({})),
    };
    let ((target, body), values) = (identity(message), Inspected::arguments(arguments, input)?);
    let kind = Kind::of_method(&message.method).unwrap_or(Kind::Tool);
    let values = Inspected {
        name: Some(plans::call_name(kind, message.name().unwrap_or_default())),
        ..values
    };
    let body = Bytes::from(body.to_owned());
    let operation = Operation { method: Method::POST, target, content_type: Vec::new(), body };
    Ok(Call { operation, parts: vec![(Arc::clone(inspection), values)] })
}

/// In the form of MCP's experimental actionable denials.
fn denial(stop: &Stop) -> Option<Value> {
    let (is_remediable, suggestion) = match stop {
        Stop::Pending(_) | Stop::Used => (true, None),
        Stop::Denied(_) => (false, None),
        Stop::Challenged { .. } => (false, None),
        Stop::Refused(refusal) if refusal.status() == StatusCode::FORBIDDEN => {
            (refusal.suggestion().is_some(), refusal.suggestion())
        }
        Stop::Refused(_) => return None,
    };
    let remediation = if is_remediable { "available" } else { "unavailable" };
    let mut denial = json!({"reason": "insufficient_authorization", "remediation": remediation});
    if let Some(details) = suggestion {
        let hint = json!({"type": "authorization_remediation", "authorization_details": details});
        set(&mut denial, "remediationHints", json!([hint]));
    }
    Some(denial)
}

pub fn outcome(event: &Event, error_is_refusal: bool) -> Outcome {
    let result = event.get("result");
    let is_complete =
        result.is_object() && result.get("resultType").is_none_or(|it| it == "complete");
    let is_error = result.get("isError").is_some_and(|it| *it == true);
    let is_refusal = is_error || event.error_code() == Some(code::INVALID_PARAMS);
    if is_refusal && error_is_refusal {
        Outcome::Refused
    } else if is_complete && !is_error {
        Outcome::Done
    } else {
        Outcome::Unknown
    }
}

/// A tool can raise any other code after it has acted, and its server picks the HTTP status by the
/// code. In a session, a server may also pass on the code with which the client answered it.
pub fn never_ran(event: &Event, is_stateless: bool) -> bool {
    is_stateless
        && matches!(event.error_code(), Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION))
}

/// For a call that got no JSON-RPC answer.
pub fn of_fault(fault: &Fault, released_on: &[u16]) -> Outcome {
    let is_refused = match fault.answered {
        Some(status) => released_on.contains(&status.as_u16()),
        None => !fault.may_have_acted,
    };
    if is_refused { Outcome::Refused } else { Outcome::Unknown }
}

impl LookupSource for Relay {
    fn api(&self) -> &Api {
        &self.peer.server.api
    }

    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.peer.identity)
    }

    async fn look_up(&self, params: &str) -> Result<Result<Value, NotFound>, FetchError> {
        self.peer.look_up(params, || self.has_lost_session.store(true, Ordering::Relaxed)).await
    }
}
