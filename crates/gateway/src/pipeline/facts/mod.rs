//! From the values in a request, and those looked up for it, to a rule for the guard.

pub mod amount;
pub mod call;
pub mod choice;
pub mod fields;
pub mod lookup;
pub mod purchase;
pub mod reason;
pub mod sources;
pub mod unlisted;
pub mod views;

use amount::total;
use http::StatusCode;
use lookup::{Answers, LookupSource};
use sayso_bounds::{Behaviour, Fact, FactKind, Money};
use sayso_guard::Step;
use sayso_guard::internal::{Threshold, with_call};
use sayso_guard::{Bounded, Refusal, Rule};
use sources::{Inspected, Missing, Sources};
use unlisted::Unlisted;

use super::Call;
use crate::pipeline::reader::Reader;
use crate::rules::headers::bad_request;
use crate::rules::route::{Ask, Bounds, Branch, Inspection, Need};
use crate::upstream::identity::Identity;

/// Chooses the rule for each part of the call, and makes its lookups. With `must_ask`, a bounded
/// rule has a step whatever its amount.
pub async fn gather(
    call: &Call,
    link: &impl LookupSource,
    must_ask: bool,
) -> Result<(Rule, Reader), Refusal> {
    let (mut rules, mut answers, mut reader) = (Vec::new(), Answers::new(), Reader::default());
    for (inspection, request) in &call.parts {
        let branch = choice::choose(inspection, request, link, &mut answers).await?;
        let own;
        // Only GraphQL has several parts, and its answers are not read.
        (own, reader) = rule((inspection, branch), request, link, &mut answers, must_ask).await?;
        rules.push(own);
    }
    Ok((Rule::all(rules), reader))
}

/// Further input to a call is safe if its rule lists all of it, and was paid for when the call began.
async fn rule(
    (inspection, route): (&Inspection, &Branch),
    request: &Inspected,
    link: &impl LookupSource,
    answers: &mut Answers,
    must_ask: bool,
) -> Result<(Rule, Reader), Refusal> {
    let (caller, safe) = (link.caller(), || (Rule::safe(), Reader::default()));
    if let Need::Nothing = route.need {
        return Unlisted::in_input(route, request).refuse().map(|()| safe());
    }
    let refuse = |missing| match (missing, &route.need) {
        (Missing::InAnswer(problem), _) => {
            tracing::warn!(api = link.api().name, problem, "a lookup's answer cannot be used");
            let words =
                format!("the API's own data cannot be read, so nothing was done: {problem}");
            Refusal::new(StatusCode::BAD_GATEWAY, words)
        }
        // The draft gives 403 to a behaviour that cannot be mapped to an instance.
        (Missing::InRequest(problem), Need::Bounds(..)) => Refusal::out_of_bounds(format!(
            "{problem}; correct the request, as no budget can cover it"
        )),
        (Missing::InRequest(problem), _) => bad_request(problem),
    };
    unlisted::refuse_beyond_only(route, request)?;
    let mut sources = Sources::new(route, request, caller).map_err(refuse)?;
    let (in_request, in_input) =
        (Unlisted::in_request(&sources), Unlisted::in_input(route, request));
    let is_too_many = route.is_counted() && (in_request.is_too_many() || in_input.is_too_many());
    if is_too_many || matches!(route.need, Need::Bounds(_, None)) {
        in_request.refuse().and(in_input.refuse())?;
    }
    if request.input.is_some() && in_input.is_empty() {
        return Ok(safe());
    }
    lookup::fetch(|it| !route.compares_with(it), link, &mut sources, answers)
        .await?
        .map_err(refuse)?;
    for name in Vec::from_iter(route.lookups.keys().filter(|it| route.compares_with(it))) {
        // A new file has no old text.
        let _ = lookup::fetch(|it| it == name, link, &mut sources, answers).await?;
    }

    let has_unlisted = !in_input.is_empty() || !in_request.is_empty();
    let mut uncounted = in_request.places;
    if route.is_counted() {
        uncounted.add(in_input.places);
    }
    let step = |ask: &Ask, amount: Option<&Money>| {
        let step = reason::step(ask, &sources, amount, &uncounted, link).map_err(refuse)?;
        // No plan lists what a client adds to a call that has begun.
        let planned =
            request.input.is_none().then(|| call::of(link.api(), inspection, ask, &sources));
        let step = planned.into_iter().fold(step, with_call);
        // The page names the account, so an approval holds for no other.
        let account = link.identity().and_then(Identity::account_id);
        Ok::<_, Refusal>(account.into_iter().fold(step, Step::depends_on))
    };
    let is_due = |ask: &Ask, amount: Option<&Money>| match ask.above.as_ref().zip(amount) {
        _ if has_unlisted || must_ask => true,
        Some((above, amount)) => amount.exceeds(above),
        None => !ask.beyond_budget,
    };
    let (rule, amount) = match &route.need {
        Need::Nothing => (Rule::safe(), None),
        Need::Approval(ask) => {
            let amount = route.amount.as_ref().map(|it| total(it, &sources));
            let amount = amount.transpose().map_err(refuse)?;
            let (step, is_due) = (step(ask, amount.as_ref())?, is_due(ask, amount.as_ref()));
            let rule = match amount.clone().zip(ask.per_day.as_ref()).filter(|_| !is_due) {
                Some((amount, per_day)) => {
                    let (rule, per_day) = (route.shape.clone(), per_day.clone());
                    Rule::below(Threshold { rule, amount, per_day }, step)
                }
                None => Rule::ask(step),
            };
            (rule, amount)
        }
        Need::Bounds(bounds, ask) => {
            let (behaviour, amount) = behaviour(bounds, &sources).map_err(refuse)?;
            let mut bounded = Bounded::new(&bounds.profile_name, behaviour);
            let is_due = |ask: &Ask| is_due(ask, amount.as_ref());
            let plain = (must_ask && amount.is_some()).then(Ask::to_spend);
            if let Some(ask) =
                ask.as_ref().or(plain.as_ref()).filter(|ask| ask.beyond_budget || is_due(ask))
            {
                let facts = bounds.facts.iter().map(|(_, _, template)| template);
                let step = reason::depending_on(step(ask, amount.as_ref())?, facts, &sources);
                if ask.beyond_budget {
                    bounded = bounded.or_ask(step.clone());
                }
                if is_due(ask) {
                    bounded = bounded.and_ask(step);
                }
            }
            (Rule::bounded(bounded), amount)
        }
    };
    let (rule, reader) = purchase::complete(rule, amount, &sources, link);
    Ok(if request.input.is_some() {
        (rule.already_paid(), Reader::default())
    } else {
        (rule, reader)
    })
}

pub fn behaviour(
    bounds: &Bounds,
    sources: &Sources<'_>,
) -> Result<(Behaviour, Option<Money>), Missing> {
    let mut behaviour = bounds.fixed.clone();
    for (name, kind, template) in &bounds.facts {
        let fact = match sources.values(template) {
            Ok(values) => kind.parse(&values).map_err(|why| {
                sources.missing(template.selectors(), format!("the fact `{name}`: {why}"))
            })?,
            // A fact that is missing on any line has no value, and any bound on it then denies.
            Err(_) => Fact::Text(Vec::new()),
        };
        behaviour = behaviour.fact(name, fact);
    }
    let amount = bounds.amount.as_ref().map(|amount| total(amount, sources)).transpose()?;
    for (name, kind) in bounds.schema_type.facts() {
        if let (FactKind::Money, Some(amount)) = (kind, &amount) {
            behaviour = behaviour.fact(name, Fact::Money(amount.clone()));
        }
    }
    Ok((behaviour, amount))
}
