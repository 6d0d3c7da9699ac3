//! Deciding a bounded operation: is it within every bound of an instance that the caller holds?

use jiff::Timestamp;
use sayso_bounds::{Behaviour, Charge, Profile};
use sayso_protocol::ending::EndReason;
use sayso_protocol::held::budget_page;
use serde_json::{Value, json};

use super::bill::{Bill, Charges};
use super::caller::Lineage;
use super::refusal::{BUDGET_URI, Refusal};
use super::rule::Bounded;
use super::{Case, Decision, DefaultWork};

/// The first instance that covers the operation, and is not known to be short, pays for it.
pub fn decide<'a>(case: &Case<'a>, bounded: &'a Bounded) -> Result<Decision<'a>, Refusal> {
    let &Case { settings, caller, operation, now, .. } = case;
    let has_step = caller.claims().step.is_some();
    let beyond = bounded.beyond.as_ref().filter(|_| bounded.is_held);
    let step = bounded.step.as_ref().or(beyond.filter(|_| has_step));
    let profile = settings.profile(&bounded.profile)?;
    let behaviour = bounded.behaviour.clone().location(settings.resource.clone());
    let own_limits = settings.own_limits(&behaviour, now)?;
    if step.is_none() && has_step {
        return Err(super::other_request());
    }
    let unapproved = step.filter(|step| !step.is_allowed(caller, operation));
    let is_approved = caller.one_use_id().is_some() && unapproved.is_none();

    let mut denial = None;
    for (payer, lineage) in case.lineages.iter().enumerate() {
        if !lineage.is_of(behaviour.type_id()) {
            continue;
        }
        if let Some(refusal) = case.shortfalls.iter().find_map(|it| it.refusal_for(payer)) {
            denial = Some(refusal);
            continue;
        }
        let bill = match charges(lineage, &behaviour, profile, &own_limits, now) {
            Ok(_) if bounded.is_paid => Bill::Free,
            Ok(charges) => Bill::Work(Charges { payer, ..charges }),
            Err(refusal) => {
                denial.get_or_insert(refusal);
                continue;
            }
        };
        require_context(case, &bounded.profile, is_approved)?;
        let Some(step) = unapproved else { return Ok(Decision::Allow(bill)) };
        let mut ask = case.ask(step)?;
        ask.challenge.instance = lineage.reference().map(str::to_owned);
        return Ok(Decision::Ask(ask, bill));
    }

    let covering = settings.covering(&behaviour, profile, now);
    if let (Some(step), Some(_), false) = (beyond, &covering, is_approved) {
        require_context(case, &bounded.profile, false)?;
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
    Err(settings.guided(denial, &bounded.profile).suggest(covering))
}

/// Checks the instance and every ancestor, and says what each would be charged.
fn charges(
    lineage: &Lineage,
    behaviour: &Behaviour,
    profile: &Profile,
    own_limits: &[Charge],
    now: Timestamp,
) -> Result<Charges, Refusal> {
    let links = lineage.links.as_ref().map_err(|why| {
        Refusal::out_of_bounds(format!("the token's instance cannot be read: {why}"))
    })?;
    let mut charges = Charges { payer: 0, lines: Vec::new(), ends_at: lineage.work_ends_at };
    for (reference, instance) in links {
        charges.add(reference, instance.evaluate(behaviour, now).map_err(Refusal::out_of_bounds)?);
    }
    if let (Some((work, _)), Some((_, own))) = (links.first(), links.last()) {
        profile.check(own).map_err(Refusal::out_of_bounds)?;
        charges.add(work, own_limits.to_vec());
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
