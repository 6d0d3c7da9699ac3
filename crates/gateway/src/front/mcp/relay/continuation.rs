//! A call for which the server needs more input. It is permitted and charged when it begins.

use std::sync::Arc;
use std::time::Duration;

use axum::response::IntoResponse;
use sayso_guard::internal::{Receipt, Terms};
use sayso_guard::{Outcome, Refusal};
use sayso_protocol::secret;

use super::{Outgoing, Relay, call, input};
use crate::front::mcp::handles::{AGAIN, Continuation};
use crate::members::{members, set, take, text};
use crate::pipeline::Call;
use crate::rules::named::{MAX_CALL, NamedRule};
use crate::rules::route::Inspection;
use crate::upstream::wire::event::{Answer, Fault};

pub const STATE: &str = "requestState";

impl Relay {
    fn digest(&self) -> String {
        let (target, arguments) = call::identity(&self.message);
        secret::hash_parts([target.as_str(), arguments])
    }

    fn state(&self) -> &str {
        text(&self.message.params, STATE).filter(|it| *it != AGAIN).unwrap_or_default()
    }

    /// If the server needs more input, gives the client a state that continues only this call.
    /// `ends_at` is that of an earlier round.
    pub async fn suspend(
        &self,
        mut answer: Answer,
        receipt: Receipt,
        ends_at: Option<i64>,
    ) -> Result<Answer, Fault> {
        if answer.event.needs_input() {
            let mut result = answer.event.get("result");
            let ends_at = self.last_moment(ends_at);
            let continuation = Continuation { state: take(&mut result, STATE), receipt, ends_at };
            let handles = self.endpoint.handles(&self.peer.owner);
            set(&mut result, STATE, handles.suspend(&self.digest(), &continuation).await?);
            answer.event.set("result", &result);
        }
        Ok(answer)
    }

    fn last_moment(&self, earlier: Option<i64>) -> i64 {
        earlier.unwrap_or_else(|| (self.endpoint.db.clock().now() + MAX_CALL).as_second())
    }

    /// The server has sent the person to a URL first. The charge stays, and pays for the repeat.
    pub async fn allow_again(&self, receipt: Receipt, ends_at: Option<i64>) -> Result<(), Fault> {
        let continuation =
            Continuation { state: None, receipt, ends_at: self.last_moment(ends_at) };
        Ok(self
            .endpoint
            .handles(&self.peer.owner)
            .allow_again(&self.digest(), &continuation)
            .await?)
    }

    /// `None` unless this is such a repeat, and what permitted the call is still so.
    pub async fn again(
        self: &Arc<Self>,
        call: &Call,
        inspection: &Arc<Inspection>,
    ) -> Result<Option<Answer>, Fault> {
        let (handles, digest) = (self.endpoint.handles(&self.peer.owner), self.digest());
        let Some(found) = handles.peek(&digest, AGAIN).await? else { return Ok(None) };
        let is_usable = self.endpoint.db.clock().now().as_second() < found.ends_at
            && self.endpoint.enforcer.permit_safe(&self.caller).is_ok()
            && self.pipeline(call).is_covered_by(&found.receipt).await.unwrap_or(false);
        let taken = if is_usable { handles.resume(&digest, AGAIN).await? } else { None };
        let Some(Continuation { receipt, ends_at, .. }) = taken else { return Ok(None) };
        let (own, inspection, charge) =
            (Arc::clone(self), Arc::clone(inspection), receipt.charge.clone());
        let forward = async move { own.forward(&inspection, receipt, Some(ends_at)).await };
        let answer = self.pipeline(call).repeat(charge, forward).await;
        answer.map(Some).map_err(|_| Fault::unanswered("the request was cut off"))
    }

    /// Input that the rule does not list goes on only once a person has seen it.
    pub async fn resume(
        self: &Arc<Self>,
        rule: &NamedRule,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        let (own, own_rule) = (Arc::clone(self), rule.clone());
        let input = input::given(members(&self.message.params, "inputResponses"));
        let (Some(inspection), Some(_)) = (rule.inspection(), &input) else {
            return match self.endpoint.enforcer.permit_safe(&self.caller) {
                Ok(()) => self.next_round(rule).await.map(Outgoing::Last),
                Err(refusal) => Ok(Outgoing::Refusal(refusal.into_response())),
            };
        };
        // Nobody is asked about a call that could not go on.
        if let Err(refusal) = self.check(rule).await? {
            return self.stopped(rule.kind, &refusal.into()).map(Outgoing::Last);
        }
        let forward = move |_| async move {
            (Outcome::Done, own.next_round(&own_rule).await.unwrap_or_else(Answer::from))
        };
        self.judge(rule.kind, &self.read(inspection, input)?, hold, forward).await
    }

    async fn next_round(self: &Arc<Self>, rule: &NamedRule) -> Result<Answer, Fault> {
        if let Err(refusal) = self.check(rule).await? {
            return self.stopped(rule.kind, &refusal.into());
        }
        let handles = self.endpoint.handles(&self.peer.owner);
        let found = handles.resume(&self.digest(), self.state()).await?;
        let Continuation { state, receipt, ends_at } = found.ok_or_else(unusable)?;
        let mut message = self.message.clone();
        take(&mut message.params, STATE);
        if let Some(state) = state {
            set(&mut message.params, STATE, state);
        }
        if rule.is_safe() {
            message = message.with_own_meta().into_owned();
        }
        let (own, charge) = (Arc::clone(self), receipt.charge.clone());
        let (is_safe, error_is_refusal) =
            (rule.is_safe(), rule.inspection().is_some_and(|it| it.error_is_refusal));
        let round = async move {
            let answer = match own.send(&message, is_safe).await {
                Ok(answer) => answer,
                Err(fault) => return (Outcome::Unknown, Err(fault)),
            };
            // An earlier round may have acted, so only the tool's own word releases the charge.
            let outcome =
                call::outcome(&answer.event, error_is_refusal && answer.event.has("result"));
            (outcome, own.suspend(answer, receipt, Some(ends_at)).await)
        };
        let answer = match rule.inspection() {
            Some(it) => Box::pin(self.pipeline(&self.read(it, None)?).resume(charge, round)).await,
            None => self.endpoint.enforcer.run_detached(round).await.map(|(_, answer)| answer),
        };
        answer.unwrap_or_else(|_| Err(Fault::unanswered("the request was cut off")))
    }

    /// The client chooses when to go on, so what permitted the call must still be so.
    async fn check(&self, rule: &NamedRule) -> Result<Result<(), Refusal>, Fault> {
        let (handles, now) =
            (self.endpoint.handles(&self.peer.owner), self.endpoint.db.clock().now());
        let found = handles.peek(&self.digest(), self.state()).await?;
        let receipt = found.filter(|it| now.as_second() < it.ends_at).ok_or_else(unusable)?.receipt;
        let is_covered = match rule.inspection() {
            Some(it) => self.pipeline(&self.read(it, None)?).is_covered_by(&receipt).await,
            None => self.endpoint.enforcer.still_holds(&receipt, &Terms::default()).await,
        };
        let changed = "this call cannot be continued: a price, a budget or something else that it \
                       was permitted on has changed";
        if matches!(is_covered, Ok(false)) {
            Err(Fault::params(changed))
        } else {
            Ok(is_covered.map(drop))
        }
    }
}

fn unusable() -> Fault {
    Fault::params("this `requestState` is not for this call, was used, or has expired")
}
