//! The behaviour that a request on a bounded route amounts to.

use sayso_bounds::{Behaviour, Fact, FactKind, Money};

use super::sources::{Line, Missing, Sources};
use crate::route::{Amount, Bounds};

pub fn build(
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

fn cost(amount: &Amount, sources: &Sources<'_>, line: Line) -> Result<Money, Missing> {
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
