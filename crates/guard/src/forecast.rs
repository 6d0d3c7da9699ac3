//! What a rule would lead to, for `sayso explain`. Nothing is stored, sent or charged.

use bytes::Bytes;
use http::Request;
use jiff::Timestamp;
use sayso_bounds::Instance;
use sayso_protocol::challenge::Challenge;
use sayso_protocol::detail::Detail;

use crate::bounded::over_budget;
use crate::ledger::Shortfall;
use crate::rule::Need;
use crate::{Bounded, Caller, GuardBuilder, Refusal, Rule, Step};

pub struct Supposing<'a> {
    /// Has only the minimal scope.
    pub caller: &'a Caller,
    /// Has spent nothing. Without it, the caller's work is one that covers the request.
    pub work: Option<&'a Instance>,
    pub is_held: bool,
    pub now: Timestamp,
}

pub enum Forecast {
    Passes,
    Asks(Box<Challenge>, Detail),
}

impl GuardBuilder {
    #[doc(hidden)]
    pub fn forecast(
        &self,
        request: &Request<Bytes>,
        rule: &Rule,
        supposing: &Supposing<'_>,
    ) -> Result<Forecast, Refusal> {
        let step = match &rule.0 {
            Need::Nothing => None,
            Need::Approval(step) => Some(step),
            Need::Threshold(..) => None,
            Need::Bounds(bounded) => self.step_within(bounded, supposing)?,
        };
        let Some(step) = step else { return Ok(Forecast::Passes) };
        let Supposing { caller, now, .. } = supposing;
        let (challenge, _) = step.challenge(&self.settings, &self.issuer, caller, request, *now)?;
        Ok(Forecast::Asks(Box::new(challenge), step.shown().1))
    }

    fn step_within<'a>(
        &self,
        bounded: &'a Bounded,
        &Supposing { work, is_held, now, .. }: &Supposing<'_>,
    ) -> Result<Option<&'a Step>, Refusal> {
        let settings = &self.settings;
        let profile = settings.profile(&bounded.profile)?;
        let behaviour = bounded.behaviour.clone().location(settings.resource.clone());
        settings.own_limits(&behaviour, now)?;
        let covered = work.map_or(Ok(()), |work| {
            let charges = work.evaluate(&behaviour, now).map_err(Refusal::out_of_bounds)?;
            profile.check(work).map_err(Refusal::out_of_bounds)?;
            let short = charges.into_iter().find(|charge| charge.amount > charge.limit);
            short.map_or(Ok(()), |charge| {
                Err(over_budget(&Shortfall { left: charge.limit, charge }))
            })
        });
        let can_ask = || is_held && settings.covering(&behaviour, profile, now).is_some();
        match (covered, &bounded.beyond) {
            (Ok(()), _) => Ok(bounded.step.as_ref()),
            (Err(_), Some(beyond)) if can_ask() => Ok(Some(beyond)),
            (Err(denial), _) => Err(denial),
        }
    }
}
