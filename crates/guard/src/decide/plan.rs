//! Whether a plan, or an approval that can be reused, stands in for a step's prompt.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sayso_bounds::{Behaviour, Fact, Instance, Misfit, Types};
use sayso_protocol::descriptions::Risk;
use sayso_protocol::plan::{CallValues, Cover, More, Outside, Placing};
use serde_json::Value;

use super::bill::{Bill, Charges, Shortfall};
use super::step::Step;
use super::{Ask, Case};

/// A challenge travels in a header.
const MAX_OFFER_BYTES: usize = 1500;
const MAX_NAMED_PLANS: usize = 10;

/// The call of an API that a step is about.
#[derive(Clone)]
pub struct Call {
    pub values: sayso_bounds::Call,
    /// The `match` of its rule.
    pub rule: String,
    /// Its rule forbids plans.
    pub is_every_time: bool,
    pub more: Option<More>,
    /// In a group of MCP servers, the one that gets it.
    pub server: Option<String>,
}

/// The server's [`Cover`], with its plans read.
#[derive(Default)]
pub struct Covers {
    pub plans: Vec<Plan>,
    pub told: Cover,
}

pub struct Plan {
    id: String,
    /// The work first, each with its reference.
    pub links: Vec<(String, Instance)>,
    expires_at: Timestamp,
    is_given: bool,
}

/// What stands in for a prompt.
pub enum StandIn {
    Plan(Charges),
    /// With the id of the approval.
    Reuse(String),
}

impl Covers {
    /// A plan that cannot be read covers nothing.
    pub fn new(mut told: Cover, types: &Types) -> Self {
        let plans = told.plans.drain(..).filter_map(|it| {
            let links = it
                .instances
                .into_iter()
                .map(|(name, json)| Some((name, types.instance(&json).ok()?)));
            let links = links.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
            Some(Plan { id: it.id, links, expires_at: it.expires_at, is_given: it.is_given })
        });
        Self { plans: plans.collect(), told }
    }

    /// The error is how the step stands to the plans.
    pub fn stand_in(&self, case: &Case<'_>, ask: &Ask<'_>) -> Result<StandIn, Box<Placing>> {
        let Ask { step, challenge, .. } = ask;
        let may_seek = self.told.scopes.as_ref().is_none_or(|it| it.covers(&challenge.scope));
        // A call that has an approval of its own is decided by that.
        let is_asked =
            !self.told.asked.is_empty() && self.told.asked.contains(&step.digest(case.operation));
        let obstacle = obstacle(case, ask).or((!may_seek).then_some("This agent may not do this."));
        let mut misfits = Vec::new();
        for plan in
            self.plans.iter().filter(|it| case.now < it.expires_at && !step.calls.is_empty())
        {
            match (plan.charges(case, step), obstacle) {
                (Ok(_), None) if is_asked => return Err(Box::default()),
                (Ok(charges), None) => return Ok(StandIn::Plan(charges)),
                (Ok(_), Some(words)) => {
                    misfits.push((plan, Misfit { is_listed: true, words: words.to_owned() }))
                }
                // What the person added says nothing of other kinds of call.
                (Err(misfit), _) if plan.is_given && !misfit.is_listed => {}
                (Err(misfit), _) => misfits.push((plan, misfit)),
            }
        }
        let mut reusable = self.told.reusable.iter().filter(|it| case.now < it.until);
        if let Some(earlier) = reusable.find(|it| it.scope.covers(&challenge.scope))
            && step.may_reuse()
            && !is_asked
        {
            return Ok(StandIn::Reuse(earlier.approval.clone()));
        }
        let nearest =
            misfits.iter().max_by_key(|(_, it)| it.is_listed).map(|(_, it)| it.words.clone());
        let plans =
            misfits.iter().rev().take(MAX_NAMED_PLANS).map(|(it, _)| it.id.clone()).collect();
        let more = offer(case, step).filter(|_| obstacle.is_none());
        Err(Box::new(Placing {
            is_within: false,
            outside: nearest.map(|words| Outside { plans, words }),
            more,
            server: None,
        }))
    }
}

/// Why no plan can cover this step, whatever it lists.
fn obstacle(case: &Case<'_>, Ask { step, challenge, .. }: &Ask<'_>) -> Option<&'static str> {
    let is_high =
        |name| case.settings.scopes.get(name).is_some_and(|it| it.risk == Some(Risk::High));
    if challenge.one_use.is_some() {
        Some("A plan does not pay for a call. This one is beyond the budget.")
    } else if step.is_uncounted() {
        Some("No plan covers a call whose cost cannot be counted.")
    } else if challenge.scope.iter().any(is_high) || step.calls.iter().any(|it| it.is_every_time) {
        Some("No plan covers this kind of call.")
    } else {
        None
    }
}

fn offer(case: &Case<'_>, step: &Step) -> Option<More> {
    // A task is to do no more than it says.
    let has_task = case.caller.claims().lineages.iter().any(|it| it.refs.len() > 1);
    let [Call { more: Some(more), .. }] = step.calls.as_slice() else { return None };
    let mut more = more.clone();
    if let Some((line, cost)) = more.line.as_object_mut().zip(case.rule.1.amount.as_ref()) {
        line.insert("cost".to_owned(), format!("{} {}", cost.value(), cost.currency()).into());
        more.also.clear();
    }
    let size = more.line.to_string().len() + more.also.concat().len();
    (!has_task && size <= MAX_OFFER_BYTES).then_some(more)
}

impl Plan {
    /// Every call of the step must fit, in the plan and in each above it.
    fn charges(&self, case: &Case<'_>, step: &Step) -> Result<Charges, Misfit> {
        let work = self.links.first().map(|(reference, _)| reference.clone());
        if case.shortfalls.iter().any(|it| matches!(it, Shortfall::Paused { work: paused, .. } if Some(paused) == work.as_ref())) {
            let words = "The plan is paused, because a call was billed more than was allowed.".to_owned();
            return Err(Misfit { is_listed: true, words });
        }
        let none = || Charges {
            payer: usize::MAX,
            lines: Vec::new(),
            ends_at: Some(self.expires_at),
            work: work.clone(),
        };
        let mut sum = none();
        for call in &step.calls {
            let behaviour =
                Behaviour::from(call.values.clone()).location(case.settings.resource.clone());
            let behaviour = case
                .rule
                .1
                .amount
                .iter()
                .fold(behaviour, |it, cost| it.fact("amount", Fact::Money(cost.clone())));
            let mut charges = none();
            for (reference, instance) in &self.links {
                let used_up = case.shortfalls.iter().filter_map(|it| match it {
                    Shortfall::Line { reference: own, index } if own == reference => Some(*index),
                    _ => None,
                });
                charges.add(
                    reference,
                    instance.fit(&behaviour, &Vec::from_iter(used_up))?,
                    case.now,
                );
            }
            sum.absorb(charges);
        }
        Ok(sum)
    }
}

impl StandIn {
    /// What the step costs in all. A work that pays for it stays the one that it is listed under.
    pub fn with(self, bill: Bill) -> Bill {
        match (self, bill) {
            (Self::Plan(plan), Bill::Work(mut work)) => {
                work.ends_at = work.ends_at.zip(plan.ends_at).map(|(own, other)| own.max(other));
                work.absorb(plan);
                Bill::Work(work)
            }
            (Self::Plan(plan), _) => Bill::Work(plan),
            (Self::Reuse(_), bill) => bill,
        }
    }
}

/// The step's calls as policy reads them.
pub fn values(case: &Case<'_>, step: &Step) -> Vec<CallValues> {
    let mut facts = BTreeMap::<String, Vec<String>>::new();
    for (name, fact) in case.rule.behaviours().into_iter().flat_map(Behaviour::facts) {
        facts.entry(name.to_owned()).or_default().extend(fact.values());
    }
    if !case.rule.1.categories.is_empty() {
        facts.insert("category".to_owned(), case.rule.1.categories.clone());
    }
    let values = |Call { values, rule, .. }: &Call| CallValues {
        name: values.name.clone(),
        rule: rule.clone(),
        facts: facts.clone(),
        arguments: Value::clone(&values.arguments),
    };
    step.calls.iter().map(values).collect()
}
