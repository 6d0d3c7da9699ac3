//! The way of every call that asks or is bounded, whether it came by HTTP, GraphQL or MCP, or to `explain`.
//!
//! A front has authenticated the caller and matched a rule. From there: gather facts, decide, hold,
//! reserve, forward, settle.

pub mod facts;
pub mod reader;
pub mod reconcile;

use std::sync::Arc;
use std::time::Duration;

use facts::lookup::LookupSource;
use facts::sources::Inspected;
use futures_util::FutureExt;
use jiff::Timestamp;
use sayso_bounds::Instance;
use sayso_guard::Billing;
use sayso_guard::internal::Permit;
use sayso_guard::internal::{
    Bill, Case, Decision, Enforcer, Lineage, Operation, Pending, Receipt, Settings, Stop, Terms,
    decide,
};
use sayso_guard::{Caller, Outcome, Refusal, Rule};
use sayso_protocol::challenge::Challenge;
use sayso_protocol::detail::Detail;
use serde_json::Value;
use tokio::time::Instant;

use self::reader::{Content, Reader};
use crate::rules::route::Inspection;

/// An operation as a front has read it.
pub struct Call {
    /// What an approval is bound to.
    pub operation: Operation,
    /// The rules of each thing that it does, and what their selectors can name. Only a GraphQL
    /// request has other than one.
    pub parts: Vec<(Arc<Inspection>, Inspected)>,
}

/// What forwarding gives, in the form of its front.
pub trait Answered: Send + Sized + 'static {
    /// Leaves the answer as it is.
    fn content(self, patience: Duration) -> impl Future<Output = (Self, Content)> + Send;

    /// Tells the agent what is left.
    fn tell(&mut self, remaining: &Value);
}

impl<T: Answered, E: Send + 'static> Answered for Result<T, E> {
    async fn content(self, patience: Duration) -> (Self, Content) {
        match self {
            Ok(answer) => answer.content(patience).map(|(it, content)| (Ok(it), content)).await,
            failed => (failed, Content::default()),
        }
    }

    fn tell(&mut self, remaining: &Value) {
        self.iter_mut().for_each(|it| it.tell(remaining));
    }
}

pub struct Pipeline<'a, S> {
    pub enforcer: &'a Arc<Enforcer>,
    pub caller: &'a Caller,
    pub source: &'a S,
    pub call: &'a Call,
}

impl<S: LookupSource> Pipeline<'_, S> {
    /// Calls `forward` once there is a permit, and settles by the outcome that it gives.
    ///
    /// With `hold`, has the person asked and waits that long. If this is dropped while it waits,
    /// nothing is forwarded and the approval is left for a retry. Once an amount is reserved, the
    /// rest goes on regardless.
    pub async fn run<T: Answered, Forwarded: Future<Output = (Outcome, T)> + Send>(
        &self,
        hold: Option<Duration>,
        mut on_wait: impl FnMut(&Pending),
        mut forward: impl FnOnce(Receipt) -> Forwarded + Send + 'static,
    ) -> Result<T, Stop> {
        let (patience, mut joined) = (hold.unwrap_or_default(), None);
        let (api, deadline) = (self.source.api(), Instant::now() + patience);
        loop {
            // Anew after a wait, since a price may have changed meanwhile.
            let (rule, reader) = self.gather().await?;
            let timeout = api.upstream.timeout;
            let (enforcer, caller) = (Arc::clone(self.enforcer), self.caller.clone());
            let (operation, has_waited) = (self.call.operation.clone(), joined.is_some());
            let terms = match api.is_mcp() || api.is_idempotent {
                true => Box::pin(enforcer.terms(&caller, &operation, &rule)).await?,
                false => Terms::default(),
            };
            let attempt = async move {
                let permit = match hold {
                    Some(_) => {
                        Box::pin(enforcer.permit_held(&caller, &operation, rule, joined)).await
                    }
                    None => enforcer.permit(&caller, &operation, &rule).await,
                };
                let permit = match permit {
                    Ok(permit) => permit,
                    Err(stop) => return Err((stop, forward)),
                };
                let charge = permit.charge().map(str::to_owned);
                let forwarded = forward(Receipt { charge, terms }).await;
                Ok(finish(&enforcer, permit, (&reader, timeout), forwarded).await)
            };
            let pending;
            (pending, forward) = match self.enforcer.run_detached(attempt).await? {
                Ok(answer) => return Ok(answer),
                Err((Stop::Pending(pending), unused)) if !has_waited => (pending, unused),
                Err((stop, _)) => return Err(stop),
            };
            if !Box::pin(self.enforcer.is_decided(&pending, deadline, &mut on_wait)).await {
                let expires_in = pending.expires_in.saturating_sub(patience.as_secs());
                return Err(Stop::Pending(Pending { expires_in, ..pending }));
            }
            joined = Some(pending.id);
        }
    }

    /// Whether the call can go on, or be sent again, on the permit that gave `receipt`.
    pub async fn is_covered_by(&self, receipt: &Receipt) -> Result<bool, Refusal> {
        let Self { enforcer, caller, call, .. } = *self;
        let terms = enforcer.terms(caller, &call.operation, &self.gather().await?.0).await?;
        Ok(enforcer.still_holds(receipt, &terms).await? && enforcer.is_live(caller).await)
    }

    async fn gather(&self) -> Result<(Rule, Reader), Refusal> {
        let (rule, reader) = facts::gather(self.call, self.source, false).await?;
        if rule.behaviours().is_empty()
            || self.enforcer.foreign_currency(self.caller, &rule).await?.is_none()
        {
            return Ok((rule, reader));
        }
        Box::pin(facts::gather(self.call, self.source, true)).await
    }

    /// Forwards on an earlier permit, and settles its charge once the outcome is known.
    pub async fn resume<T: Answered>(
        &self,
        charge: Option<String>,
        forward: impl Future<Output = (Outcome, T)> + Send + 'static,
    ) -> Result<T, Refusal> {
        let is_read = self.call.parts.iter().any(|(it, _)| it.reads_answer());
        let reader = if is_read { Box::pin(self.gather()).await?.1 } else { Reader::default() };
        let (enforcer, caller, timeout) =
            (Arc::clone(self.enforcer), self.caller.clone(), self.source.api().upstream.timeout);
        let attempt = async move {
            let permit = enforcer.reopen(&caller, charge).await?;
            Ok(finish(&enforcer, permit, (&reader, timeout), forward.await).await)
        };
        self.enforcer.run_detached(attempt).await?
    }

    /// As [`resume`](Self::resume), for a call that is sent again whole. The first try may have acted, so a refusal
    /// of this one releases nothing.
    pub fn repeat<T: Answered>(
        &self,
        charge: Option<String>,
        forward: impl Future<Output = (Outcome, T)> + Send + 'static,
    ) -> impl Future<Output = Result<T, Refusal>> {
        // Boxed, since each future around it would hold a copy, and together they can fill the stack.
        let unreleased = Box::pin(forward).map(|(outcome, answer)| {
            (if outcome == Outcome::Done { outcome } else { Outcome::Unknown }, answer)
        });
        self.resume(charge, unreleased)
    }
}

async fn finish<T: Answered>(
    enforcer: &Arc<Enforcer>,
    permit: Permit,
    (reader, patience): (&Reader, Duration),
    (mut outcome, mut answer): (Outcome, T),
) -> T {
    let mut billing = Billing::default();
    if outcome != Outcome::Refused && !reader.is_idle() {
        let content;
        (answer, content) = Box::pin(answer.content(patience)).await;
        (outcome, billing) = reader.read(outcome, &content);
    }
    if let Some(remaining) = Box::pin(enforcer.finish(permit, outcome, billing)).await {
        answer.tell(&remaining);
    }
    answer
}

/// Decides against an empty ledger, and reserves nothing. Gives what the person would be asked.
/// With no `work`, the caller holds one that covers the call.
pub fn dry_run(
    settings: &Settings,
    caller: &Caller,
    (call, rule): (&Call, &Rule),
    work: Option<Instance>,
    now: Timestamp,
) -> Result<Option<(Challenge, Detail)>, Refusal> {
    let lineages = &[Lineage::assumed(work)];
    let mut case = Case { lineages, ..Case::new(settings, &call.operation, rule, caller, now) };
    loop {
        let (asked, bill) = match decide(&case) {
            Decision::Deny(refusal) => return Err(refusal),
            Decision::Allow(bill) => (None, bill),
            Decision::Ask(ask, bill) => (Some((ask.challenge, ask.step.shown().1)), bill),
        };
        let Bill::Work(charges) = bill else { return Ok(asked) };
        let Some(shortfall) = charges.shortfall(std::iter::repeat(0)) else { return Ok(asked) };
        case.shortfalls.push(shortfall);
    }
}
