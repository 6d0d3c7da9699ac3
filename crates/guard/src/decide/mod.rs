//! The decision: an operation, its rule and the caller's instances give allow, ask or deny.
//!
//! Nothing here does I/O. What only the ledger knows comes back in as a [`Shortfall`].

pub mod bill;
pub mod bounded;
pub mod caller;
pub mod more;
pub mod plan;
pub mod purchase;
pub mod refusal;
pub mod remaining;
pub mod rule;
pub mod settings;
pub mod step;

use bill::{Bill, Shortfall};
use caller::{Caller, Lineage};
use http::StatusCode;
use jiff::Timestamp;
use refusal::Refusal;
use rule::{Need, Rule};
use sayso_protocol::challenge::Challenge;
use sayso_protocol::detail::MAX_DETAIL_BYTES;
use sayso_protocol::ending::EndReason;
use sayso_protocol::{MINIMAL_SCOPE, Scope, secret};
use settings::Settings;
use step::{Operation, Step};

/// All that a decision depends on.
pub struct Case<'a> {
    pub settings: &'a Settings,
    pub operation: &'a Operation,
    pub rule: &'a Rule,
    pub caller: &'a Caller,
    /// The instances that the caller holds.
    pub lineages: &'a [Lineage],
    pub default_work: DefaultWork,
    /// The bills that the ledger could not pay.
    pub shortfalls: Vec<Shortfall>,
    pub now: Timestamp,
}

/// Whether the caller's connection can have a default work.
#[derive(Clone, Copy, PartialEq)]
pub enum DefaultWork {
    NotOffered,
    Offered,
    Ended(EndReason),
}

pub enum Decision<'a> {
    Allow(Bill),
    /// If the bill could be paid. Nobody is asked about a step that would then be refused.
    Ask(Box<Ask<'a>>, Bill),
    Deny(Refusal),
}

pub struct Ask<'a> {
    pub step: &'a Step,
    /// Not yet signed.
    pub challenge: Challenge,
    /// The document whose hash is in the challenge.
    pub detail: Option<String>,
    /// The second one, for policy.
    pub calls: Option<String>,
}

pub fn decide<'a>(case: &Case<'a>) -> Decision<'a> {
    if case.rule.1.is_mixed {
        return Decision::Deny(Refusal::out_of_bounds(
            "its parts mix currencies, or add up to too much; send each alone",
        ));
    }
    if let Some(refusal) = case.shortfalls.iter().find_map(Shortfall::of_allowance) {
        return Decision::Deny(refusal);
    }
    let decision = match &case.rule.0 {
        Need::Nothing => require_minimal(case.caller).map(|()| Decision::Allow(Bill::Free)),
        Need::Bounds(bounded) => bounded::decide(case, bounded),
        Need::Approval(step) | Need::Threshold(step, _)
            if step.is_allowed(case.caller, case.operation) =>
        {
            Ok(Decision::Allow(Bill::Free))
        }
        Need::Threshold(_, threshold)
            if case.shortfalls.is_empty() && require_minimal(case.caller).is_ok() =>
        {
            Ok(Decision::Allow(Bill::Threshold(threshold.clone())))
        }
        Need::Approval(step) | Need::Threshold(step, _) => {
            case.ask(step).map(|ask| Decision::Ask(ask, Bill::Free))
        }
    };
    decision.unwrap_or_else(Decision::Deny)
}

impl<'a> Case<'a> {
    /// For a caller with no instances.
    pub fn new(
        settings: &'a Settings,
        operation: &'a Operation,
        rule: &'a Rule,
        caller: &'a Caller,
        now: Timestamp,
    ) -> Self {
        let (default_work, shortfalls) = (DefaultWork::NotOffered, Vec::new());
        Self { settings, operation, rule, caller, lineages: &[], default_work, shortfalls, now }
    }

    fn ask(&self, step: &'a Step) -> Result<Box<Ask<'a>>, Refusal> {
        let Self { settings: Settings { resource, issuer, scopes, .. }, caller, .. } = self;
        let is_described = step.scope.split(' ').all(|name| {
            scopes.contains_key(name) || (name == MINIMAL_SCOPE && step.is_uncounted())
        });
        let scope = step.scope.parse::<Scope>().ok().filter(|_| is_described);
        let undescribed = || format!("the scope `{}` has no description", step.scope);
        let scope = scope.ok_or_else(|| Refusal::unavailable(undescribed()))?;
        let (reason, detail) = step.shown();
        let detail = (!detail.fields.is_empty()).then(|| serde_json::to_string(&detail));
        let detail = detail.transpose().map_err(Refusal::unavailable)?;
        if detail.as_ref().is_some_and(|it| it.len() > MAX_DETAIL_BYTES) {
            let problem = format!("the request's fields come to over {MAX_DETAIL_BYTES} bytes");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
        }
        let client_id = caller.client_id();
        let mut challenge = Challenge::new(resource, issuer, client_id, scope, reason, self.now);
        challenge.sub = caller.person().map(str::to_owned);
        challenge.amount =
            self.rule.1.amount.as_ref().map(|it| format!("{} {}", it.value(), it.currency()));
        challenge.delegators = caller.agents();
        challenge.delegators.retain(|it| it != client_id);
        challenge.is_uncounted = step.is_uncounted();
        let is_bound = step.is_held || !step.may_reuse();
        challenge.digest = is_bound.then(|| step.digest(self.operation));
        challenge.is_reusable = is_bound && step.may_reuse();
        challenge.detail = detail.as_ref().map(secret::hash);
        Ok(Box::new(Ask { step, challenge, detail, calls: None }))
    }
}

pub(crate) fn other_request() -> Refusal {
    Refusal::insufficient_scope(MINIMAL_SCOPE, "this token was approved for another request")
}

pub fn require_minimal(caller: &Caller) -> Result<(), Refusal> {
    if caller.one_use_id().is_some() {
        Err(other_request())
    } else if caller.claims().scope.contains(MINIMAL_SCOPE) {
        Ok(())
    } else {
        Err(Refusal::insufficient_scope(MINIMAL_SCOPE, "the token lacks the minimal scope"))
    }
}
