//! The way of every call that asks or is bounded, whether it came by HTTP, GraphQL or MCP, or to `explain`.
//!
//! A front has authenticated the caller and matched a rule. From there: gather facts, decide, hold,
//! reserve, forward, settle.

pub mod facts;

use std::sync::Arc;
use std::time::Duration;

use facts::lookup::LookupSource;
use facts::sources::Inspected;
use futures_util::FutureExt;
use jiff::Timestamp;
use sayso_bounds::Instance;
use sayso_guard::internal::{
    Bill, Case, Decision, Enforcer, Lineage, Operation, Pending, Receipt, Settings, Stop, Terms,
    decide,
};
use sayso_guard::{Caller, Outcome, Refusal, Rule};
use sayso_protocol::challenge::Challenge;
use sayso_protocol::detail::Detail;
use tokio::time::Instant;

use crate::rules::route::Inspection;

/// An operation as a front has read it.
pub struct Call {
    /// What an approval is bound to.
    pub operation: Operation,
    /// The rules of each thing that it does, and what their selectors can name. Only a GraphQL
    /// request has other than one.
    pub parts: Vec<(Arc<Inspection>, Inspected)>,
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
    pub async fn run<T: Send + 'static, Forwarded: Future<Output = (Outcome, T)> + Send>(
        &self,
        hold: Option<Duration>,
        mut on_wait: impl FnMut(&Pending),
        mut forward: impl FnOnce(Receipt) -> Forwarded + Send + 'static,
    ) -> Result<T, Stop> {
        let (patience, mut joined) = (hold.unwrap_or_default(), None);
        let (api, deadline) = (self.source.api(), Instant::now() + patience);
        loop {
            // Anew after a wait, since a price may have changed meanwhile.
            let rule = facts::gather(self.call, self.source).await?;
            let (enforcer, caller) = (Arc::clone(self.enforcer), self.caller.clone());
            let (operation, has_waited) = (self.call.operation.clone(), joined.is_some());
            let terms = match api.is_mcp() || api.is_idempotent {
                true => enforcer.terms(&caller, &operation, &rule).await?,
                false => Terms::default(),
            };
            let attempt = async move {
                let permit = match hold {
                    Some(_) => enforcer.permit_held(&caller, &operation, rule, joined).await,
                    None => enforcer.permit(&caller, &operation, &rule).await,
                };
                let permit = match permit {
                    Ok(permit) => permit,
                    Err(stop) => return Err((stop, forward)),
                };
                let charge = permit.charge().map(str::to_owned);
                let (outcome, answer) = forward(Receipt { charge, terms }).await;
                enforcer.finish(permit, outcome).await;
                Ok(answer)
            };
            let pending;
            (pending, forward) = match self.enforcer.run_detached(attempt).await? {
                Ok(answer) => return Ok(answer),
                Err((Stop::Pending(pending), unused)) if !has_waited => (pending, unused),
                Err((stop, _)) => return Err(stop),
            };
            if !self.enforcer.is_decided(&pending, deadline, &mut on_wait).await {
                let expires_in = pending.expires_in.saturating_sub(patience.as_secs());
                return Err(Stop::Pending(Pending { expires_in, ..pending }));
            }
            joined = Some(pending.id);
        }
    }

    /// Whether the call can go on, or be sent again, on the permit that gave `receipt`.
    pub async fn is_covered_by(&self, receipt: &Receipt) -> Result<bool, Refusal> {
        let Self { enforcer, caller, source, call } = *self;
        let rule = facts::gather(call, source).await?;
        let terms = enforcer.terms(caller, &call.operation, &rule).await?;
        Ok(enforcer.still_holds(receipt, &terms).await? && enforcer.is_live(caller).await)
    }
}

/// Forwards on an earlier permit, and settles its charge once the outcome is known.
pub async fn resume<T: Send + 'static>(
    enforcer: &Arc<Enforcer>,
    charge: Option<String>,
    forward: impl Future<Output = (Outcome, T)> + Send + 'static,
) -> Result<T, Refusal> {
    let own = Arc::clone(enforcer);
    let attempt = async move {
        let (outcome, answer) = forward.await;
        if let Some(charge) = charge.filter(|_| outcome != Outcome::Unknown) {
            own.settle(&charge, outcome).await;
        }
        answer
    };
    enforcer.run_detached(attempt).await
}

/// As [`resume`], for a call that is sent again whole. The first try may have acted, so a refusal
/// of this one releases nothing.
pub fn repeat<T: Send + 'static>(
    enforcer: &Arc<Enforcer>,
    charge: Option<String>,
    forward: impl Future<Output = (Outcome, T)> + Send + 'static,
) -> impl Future<Output = Result<T, Refusal>> {
    // Boxed, since each future around it would hold a copy, and together they can fill the stack.
    let unreleased = Box::pin(forward).map(|(outcome, answer)| {
        (if outcome == Outcome::Done { outcome } else { Outcome::Unknown }, answer)
    });
    resume(enforcer, charge, unreleased)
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
