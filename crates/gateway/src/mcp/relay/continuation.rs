//! A call for which the server needs more input. It is permitted and charged when it begins.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::response::IntoResponse;
use sayso_guard::Outcome;
use sayso_guard::internal::{is_charged, settle_unknown};
use sayso_protocol::secret;

use super::outcome::outcome;
use super::{Relay, input};
use crate::mcp::handles::Continuation;
use crate::mcp::reply::Outgoing;
use crate::mcp::wire::{Answer, Fault};
use crate::mcp::{MAX_CALL, Rule, lock};
use crate::members::{members, set, take, text};
use crate::route::Inspection;

pub const STATE: &str = "requestState";

impl Relay {
    fn digest(&self) -> String {
        let (target, arguments) = self.identity();
        secret::hash_parts([target.as_str(), arguments])
    }

    fn state(&self) -> &str {
        text(&self.message.params, STATE).unwrap_or_default()
    }

    /// If the server needs more input, gives the client a state that continues only this call.
    /// `ends_at` is that of an earlier round.
    pub async fn suspend(
        &self,
        mut answer: Answer,
        charge: Option<String>,
        ends_at: Option<i64>,
    ) -> Result<Answer, Fault> {
        let mut result = answer.event.get("result");
        if text(&result, "resultType") == Some("input_required") {
            let ends_at =
                ends_at.unwrap_or((self.endpoint.db.clock().now() + MAX_CALL).as_second());
            let (state, terms) = (take(&mut result, STATE), lock(&self.terms).clone());
            let continuation = Continuation { state, charge, terms, ends_at };
            let handles = self.endpoint.handles(&self.peer.owner);
            set(&mut result, STATE, handles.suspend(&self.digest(), &continuation).await?);
            answer.event.set("result", &result);
        }
        Ok(answer)
    }

    /// Input that the rule does not list goes on only once a person has seen it.
    pub async fn resume_judged(
        self: &Arc<Self>,
        rule: &Rule,
        inspection: &Inspection,
        hold: Option<Duration>,
    ) -> Result<Outgoing, Fault> {
        let (kind, error_is_refusal) = (rule.kind, rule.error_is_refusal);
        let input = input::given(members(&self.message.params, "inputResponses"));
        let (first, further) = (self.inspect(kind, None)?, self.inspect(kind, input)?);
        // `None` if there is nothing to ask about. The terms are those of the call as it began.
        let judge = || async {
            self.verdict(inspection, &first).await?;
            self.input_rule(inspection, &further.1).await
        };
        match judge().await {
            Err(refusal) => return self.stopped(kind, &refusal.into()).map(Outgoing::Last),
            Ok(Some(_)) => {}
            Ok(None) => {
                return match self.endpoint.guard.allow_safe(&self.caller) {
                    Ok(()) => self.resume(false, error_is_refusal).await.map(Outgoing::Last),
                    Err(refusal) => Ok(Outgoing::Refusal(refusal.into_response())),
                };
            }
        }
        let handles = self.endpoint.handles(&self.peer.owner);
        self.check(handles.peek(&self.digest(), self.state()).await?).await?;
        let own = Arc::clone(self);
        let forward = move |_| async move {
            let answer = own.resume(false, error_is_refusal).await;
            (Extension(answer.unwrap_or_else(Answer::from)), ()).into_response()
        };
        let verdict = || async { judge().await?.ok_or_else(input::no_rule) };
        self.guarded(kind, hold, further.0.clone(), verdict, forward).await
    }

    pub async fn resume(
        self: &Arc<Self>,
        is_safe: bool,
        error_is_refusal: bool,
    ) -> Result<Answer, Fault> {
        let handles = self.endpoint.handles(&self.peer.owner);
        let found = handles.resume(&self.digest(), self.state()).await?;
        let Continuation { state, charge, ends_at, .. } = self.check(found).await?;
        let mut message = self.message.clone();
        take(&mut message.params, STATE);
        if let Some(state) = state {
            set(&mut message.params, STATE, state);
        }
        let own = Arc::clone(self);
        let to_its_end = async move {
            // An earlier round may have acted, so only the tool's own word releases the charge.
            let answer = own.send(&message, is_safe).await?;
            let outcome = outcome(&answer.event, error_is_refusal && answer.event.has("result"));
            if let Some(id) = charge.as_ref().filter(|_| outcome != Outcome::Unknown)
                && let Err(error) = settle_unknown(&own.endpoint.db, id, outcome).await
            {
                tracing::error!(charge = id, %error, "a charge could not be settled");
            }
            own.suspend(answer, charge, Some(ends_at)).await
        };
        let answer = self.endpoint.shutdown.duties.spawn(to_its_end).await;
        answer.unwrap_or_else(|_| Err(Fault::unanswered("the request was cut off")))
    }

    /// The client chooses when to go on, so what permitted the call must still be so.
    async fn check(&self, found: Option<Continuation>) -> Result<Continuation, Fault> {
        let db = &self.endpoint.db;
        let found =
            found.filter(|it| db.clock().now().as_second() < it.ends_at).ok_or_else(|| {
                Fault::params("this `requestState` is not for this call, was used, or has expired")
            })?;
        let is_paid = match &found.charge {
            Some(id) => is_charged(db, id).await?,
            None => true,
        };
        if !is_paid || !found.terms.hold_under(&lock(&self.terms)) {
            return Err(Fault::params(
                "this call cannot be continued: a price, a budget or something else that it was \
                 permitted on has changed",
            ));
        }
        Ok(found)
    }
}
