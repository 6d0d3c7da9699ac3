//! What a request costs.

use sayso_bounds::{Decimal, Money};

use super::sources::{LineIndex, Missing, Sources};
use crate::rules::route::Amount;

/// A 64-bit float holds this many digits. Any more are noise from the API's own arithmetic.
const FLOAT_DIGITS: u32 = 15;
const MILLION: i64 = 1_000_000;

pub fn total(amount: &Amount, sources: &Sources<'_>) -> Result<Money, Missing> {
    let mut total: Option<Money> = None;
    for line in sources.all_lines() {
        let cost = cost(amount, sources, line)?;
        let sum = total.map_or(Some(cost.clone()), |so_far| so_far.checked_add(&cost));
        total =
            Some(sum.ok_or_else(|| invalid("the lines mix currencies, or add up to too much"))?);
    }
    total.ok_or_else(|| invalid("there is nothing to add up"))
}

fn cost(amount: &Amount, sources: &Sources<'_>, line: LineIndex) -> Result<Money, Missing> {
    let price = price(amount, sources, line)?;
    let Some(quantity) = &amount.quantity else { return Ok(price) };
    let written = sources.render(quantity, line)?;
    // Only plain digits: `010` is eight to some parsers, and `1e3` is one to others.
    let count = written.parse::<u64>().ok().filter(|it| *it > 0 && it.to_string() == written);
    let problem = "the quantity must be a positive whole number";
    let count = count.ok_or_else(|| sources.missing(quantity.selectors(), problem.to_owned()))?;
    price.checked_mul(count).ok_or_else(|| invalid("the quantity is too large"))
}

fn price(amount: &Amount, sources: &Sources<'_>, line: LineIndex) -> Result<Money, Missing> {
    let mut digits = sources.render(&amount.price, line)?;
    let currency = sources.render(&amount.currency, line)?.to_ascii_uppercase();
    if sources.is_looked_up(amount.price.selectors()) {
        digits = rounded_up(&digits).map_or(digits, |it| it.to_string());
    }
    format!("{digits} {currency}").parse().map_err(|why| {
        let is_currency = Money::new(Decimal::ONE, &currency).is_err();
        let part = if is_currency { &amount.currency } else { &amount.price };
        sources.missing(part.selectors(), format!("the price is not usable: {why}"))
    })
}

/// To millionths, so that the charge is never less than the API means.
fn rounded_up(digits: &str) -> Option<Decimal> {
    let exact =
        Decimal::from_str_exact(digits).or_else(|_| Decimal::from_scientific(digits)).ok()?;
    if digits.contains('_') || exact.is_sign_negative() {
        return None;
    }
    let meant = if exact.normalize().scale() > MILLION.ilog10() {
        exact.round_sf(FLOAT_DIGITS)?
    } else {
        exact
    };
    Some((meant.checked_mul(MILLION.into())?.ceil() / Decimal::from(MILLION)).normalize())
}

fn invalid(problem: &str) -> Missing {
    Missing::InRequest(problem.to_owned())
}
