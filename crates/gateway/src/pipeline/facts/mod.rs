//! From the values in a request, and those looked up for it, to a rule for the guard.

pub mod fields;
pub mod lookup;
pub mod reason;
pub mod sources;
pub mod unlisted;

use lookup::LookupSource;
use sayso_bounds::{Behaviour, Fact, FactKind, Money};
use sayso_guard::internal::Threshold;
use sayso_guard::{Bounded, Refusal, Rule};
use sources::{LineIndex, Missing, Sources};
use unlisted::Unlisted;

use super::Call;
use crate::rules::headers::bad_request;
use crate::rules::route::{Amount, Ask, Bounds, Need};

/// Makes the lookups. Further input to a call is safe if its rule lists all of it, and was paid for
/// when the call began.
pub async fn gather(call: &Call, link: &impl LookupSource) -> Result<Rule, Refusal> {
    let (route, request) = (&*call.inspection, &call.values);
    let caller = link.caller();
    // The draft gives 403 to a behaviour that cannot be mapped to an instance.
    let refuse = |Missing(problem)| match route.need {
        Need::Approval(_) => bad_request(problem),
        Need::Bounds(..) => Refusal::out_of_bounds(format!(
            "{problem}; correct the request, as no budget can cover it"
        )),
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
        return Ok(Rule::safe());
    }
    let wanted = lookup::targets(route, &sources).map_err(refuse)?;
    lookup::fetch(wanted, link, &mut sources, refuse).await?;

    let has_unlisted = !in_input.is_empty() || !in_request.is_empty();
    let mut uncounted = in_request.places;
    if route.is_counted() {
        uncounted.add(in_input.places);
    }
    let step = |ask, amount: Option<&Money>| {
        reason::step(ask, &sources, amount, &uncounted, caller).map_err(refuse)
    };
    let is_due = |ask: &Ask, amount: Option<&Money>| match ask.above.as_ref().zip(amount) {
        _ if has_unlisted => true,
        Some((above, amount)) => amount.exceeds(above),
        None => !ask.beyond_budget,
    };
    let rule = match &route.need {
        Need::Approval(ask) => {
            let amount = route.amount.as_ref().map(|it| total(it, &sources));
            let amount = amount.transpose().map_err(refuse)?;
            let (step, is_due) = (step(ask, amount.as_ref())?, is_due(ask, amount.as_ref()));
            match amount.zip(ask.per_day.as_ref()).filter(|_| !is_due) {
                Some((amount, per_day)) => {
                    let (rule, per_day) = (route.shape.clone(), per_day.clone());
                    Rule::below(Threshold { rule, amount, per_day }, step)
                }
                None => Rule::ask(step),
            }
        }
        Need::Bounds(bounds, ask) => {
            let (behaviour, amount) = behaviour(bounds, &sources).map_err(refuse)?;
            let mut bounded = Bounded::new(&bounds.profile_name, behaviour);
            let is_due = |ask| is_due(ask, amount.as_ref());
            if let Some(ask) = ask.as_ref().filter(|ask| ask.beyond_budget || is_due(ask)) {
                let facts = bounds.facts.iter().map(|(_, _, template)| template);
                let step = reason::depending_on(step(ask, amount.as_ref())?, facts, &sources);
                if ask.beyond_budget {
                    bounded = bounded.or_ask(step.clone());
                }
                if is_due(ask) {
                    bounded = bounded.and_ask(step);
                }
            }
            Rule::bounded(bounded)
        }
    };
    Ok(if request.input.is_some() { rule.already_paid() } else { rule })
}

pub fn behaviour(
    bounds: &Bounds,
    sources: &Sources<'_>,
) -> Result<(Behaviour, Option<Money>), Missing> {
    let mut behaviour = bounds.fixed.clone();
    for (name, kind, template) in &bounds.facts {
        let fact = match sources.values(template) {
            Ok(values) => {
                kind.parse(&values).map_err(|why| Missing(format!("the fact `{name}`: {why}")))?
            }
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

pub fn total(amount: &Amount, sources: &Sources<'_>) -> Result<Money, Missing> {
    let mut total: Option<Money> = None;
    for line in sources.all_lines() {
        let cost = cost(amount, sources, line)?;
        let sum = total.map_or(Some(cost.clone()), |so_far| so_far.checked_add(&cost));
        total = Some(sum.ok_or_else(|| {
            Missing("the lines mix currencies, or add up to too much".to_owned())
        })?);
    }
    total.ok_or_else(|| Missing("there is nothing to add up".to_owned()))
}

fn cost(amount: &Amount, sources: &Sources<'_>, line: LineIndex) -> Result<Money, Missing> {
    let written = format!(
        "{} {}",
        sources.render(&amount.price, line)?,
        sources.render(&amount.currency, line)?
    );
    let price: Money =
        written.parse().map_err(|why| Missing(format!("the price is not usable: {why}")))?;
    let Some(quantity) = &amount.quantity else { return Ok(price) };
    let written = sources.render(quantity, line)?;
    // Only plain digits: `010` is eight to some parsers, and `1e3` is one to others.
    let quantity =
        written.parse::<u64>().ok().filter(|number| *number > 0 && number.to_string() == written);
    let quantity = quantity
        .ok_or_else(|| Missing("the quantity must be a positive whole number".to_owned()))?;
    price.checked_mul(quantity).ok_or_else(|| Missing("the quantity is too large".to_owned()))
}
