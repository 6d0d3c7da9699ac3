//! Deciding a bounded operation: is it within every bound of an instance that the caller holds?

use jiff::Timestamp;
use sayso_bounds::{Behaviour, Charge, Profile};
use sayso_protocol::ending::EndReason;
use sayso_protocol::held::budget_page;
use serde_json::{Value, json};

use super::bill::Shortfall;
use super::bill::{Bill, Charges};
use super::caller::Lineage;
use super::refusal::{BUDGET_URI, Refusal};
use super::rule::Bounded;
use super::{Case, Decision, DefaultWork};

/// One thing that an operation does, with the API's own limits on it.
struct Act<'a> {
    profile: &'a Profile,
    behaviour: Behaviour,
    own_limits: Vec<Charge>,
}

/// The first instance that covers the operation, and is not known to be short, pays for it.
pub fn decide<'a>(case: &Case<'a>, bounded: &'a Bounded) -> Result<Decision<'a>, Refusal> {
    let &Case { settings, caller, operation, now, .. } = case;
    let has_step = caller.claims().step.is_some();
    let beyond = bounded.beyond.as_ref().filter(|_| bounded.is_held);
    let step = bounded.step.as_ref().or(beyond.filter(|_| has_step));
    let mut acts = Vec::new();
    for (name, behaviour) in &bounded.acts {
        let behaviour = behaviour.clone().location(settings.resource.clone());
        let (profile, own_limits) =
            (settings.profile(name)?, settings.own_limits(&behaviour, now)?);
        acts.push(Act { profile, behaviour, own_limits });
    }
    let (first, (profile_name, _)) =
        acts.first().zip(bounded.acts.first()).ok_or_else(|| Refusal::unavailable("no act"))?;
    let Act { profile, behaviour, .. } = first;
    if acts.iter().any(|it| it.behaviour.type_id() != behaviour.type_id()) {
        return Err(Refusal::out_of_bounds(
            "no one work can cover all of this; send each part alone",
        ));
    }
    let require_context = |is_approved| {
        bounded.acts.iter().try_for_each(|(name, _)| require_context(case, name, is_approved))
    };
    if step.is_none() && has_step {
        return Err(super::other_request());
    }
    let unapproved = step.filter(|step| !step.is_allowed(caller, operation));
    let is_approved = caller.one_use_id().is_some() && unapproved.is_none();

    let (mut denial, mut is_paused) = (None, false);
    for (payer, lineage) in case.lineages.iter().enumerate() {
        if !lineage.is_of(behaviour.type_id()) {
            continue;
        }
        if let Some(refusal) = case.shortfalls.iter().find_map(|it| it.refusal_for(payer)) {
            is_paused |= case
                .shortfalls
                .iter()
                .any(|it| matches!(it, Shortfall::Paused { payer: own, .. } if *own == payer));
            denial = Some(refusal);
            continue;
        }
        let work = lineage.links.iter().flatten().next().map(|(reference, _)| reference.clone());
        let none = Charges { payer, lines: Vec::new(), ends_at: lineage.work_ends_at, work };
        let sum = acts.iter().try_fold(none, |mut sum, act| {
            sum.absorb(charges(lineage, act, now)?);
            Ok(sum)
        });
        let bill = match sum {
            Ok(_) if bounded.is_paid => Bill::Free,
            Ok(charges) => Bill::Work(charges),
            Err(refusal) => {
                denial.get_or_insert(refusal);
                continue;
            }
        };
        require_context(is_approved)?;
        let Some(step) = unapproved else { return Ok(Decision::Allow(bill)) };
        let mut ask = case.ask(step)?;
        ask.challenge.instance = lineage.reference().map(str::to_owned);
        return Ok(Decision::Ask(ask, bill));
    }

    // Only the person gets it going again, and not by approving more.
    if let Some(denial) = denial.take_if(|_| is_paused) {
        return Err(denial);
    }
    let covering = settings.covering(behaviour, profile, now).filter(|_| acts.len() == 1);
    if let (Some(step), Some(_), false) = (beyond, &covering, is_approved) {
        require_context(false)?;
        let mut ask = case.ask(step)?;
        ask.challenge.one_use = covering;
        return Ok(Decision::Ask(ask, Bill::Free));
    }
    let mut denial = denial.unwrap_or_else(|| match case.default_work {
        DefaultWork::Ended(reason) => Refusal::budget_ended(reason),
        _ => Refusal::out_of_bounds(format!(
            "this needs an approved work of the type `{}`",
            behaviour.type_id()
        )),
    });
    match case.default_work {
        // Any guidance invites the agent to ask for what the person has just taken away.
        DefaultWork::Ended(EndReason::Withdrawn) => return Err(denial),
        DefaultWork::NotOffered => {}
        DefaultWork::Offered | DefaultWork::Ended(_) => {
            let page = budget_page(caller.client_id(), &settings.resource);
            denial = denial.member(BUDGET_URI, settings.issuer.join(&page).into());
        }
    }
    Err(settings.guided(denial, profile_name).suggest(covering))
}

/// Checks the instance and every ancestor, and says what each would be charged.
fn charges(
    lineage: &Lineage,
    Act { profile, behaviour, own_limits }: &Act<'_>,
    now: Timestamp,
) -> Result<Charges, Refusal> {
    let links = lineage.links.as_ref().map_err(|why| {
        Refusal::out_of_bounds(format!("the token's instance cannot be read: {why}"))
    })?;
    let mut charges = Charges { payer: 0, lines: Vec::new(), ends_at: None, work: None };
    for (reference, instance) in links {
        charges.add(
            reference,
            instance.evaluate(behaviour, now).map_err(Refusal::out_of_bounds)?,
            now,
        );
    }
    if let (Some((work, _)), Some((_, own))) = (links.first(), links.last()) {
        profile.check(own).map_err(Refusal::out_of_bounds)?;
        charges.add(work, own_limits.to_vec(), now);
    }
    if profile.confirmation_required && !lineage.is_confirmed {
        return Err(Refusal::out_of_bounds("this needs a work that a person has approved"));
    }
    Ok(charges)
}

/// The scopes and claims that a profile requires.
fn require_context(case: &Case<'_>, name: &str, is_approved: bool) -> Result<(), Refusal> {
    let (claims, profile) = (case.caller.claims(), case.settings.profile(name)?);
    // An approved token has only its step's scope. This check passed when it was asked for.
    if !is_approved && !profile.required_scope.iter().all(|it| claims.scope.contains(it)) {
        let scope = profile.required_scope.join(" ");
        return Err(Refusal::insufficient_scope(scope, "the token lacks a scope that this needs"));
    }
    let is_missing = |name: &&String| json!(claims).get(name).is_none_or(Value::is_null);
    let Some(claim) = profile.required_claims.iter().find(is_missing) else { return Ok(()) };
    let denial = Refusal::out_of_bounds(format!("the token lacks the claim `{claim}`"));
    Err(case.settings.guided(denial, name))
}
