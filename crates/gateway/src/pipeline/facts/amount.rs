//! What a request costs.

use sayso_bounds::{Decimal, Money};

use super::sources::{LineIndex, Missing, Sources};
use crate::rules::money::{Amount, MinorUnits};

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
    let (digits, currency) =
        (sources.render(&amount.price, line)?, sources.render(&amount.currency, line)?);
    let is_apis_own = sources.is_looked_up(amount.price.selectors());
    money((&digits, &currency), amount.minor_units.as_deref(), is_apis_own).map_err(|why| {
        let is_currency = money(("1", &currency), amount.minor_units.as_deref(), false).is_err();
        let part = if is_currency { &amount.currency } else { &amount.price };
        sources.missing(part.selectors(), format!("the price is not usable: {why}"))
    })
}

/// A number that the API itself gives may be a float. One in a request must be read alike by all.
pub fn money(
    (digits, currency): (&str, &str),
    minor_units: Option<&MinorUnits>,
    is_apis_own: bool,
) -> Result<Money, String> {
    let exact = rounded_up(digits).filter(|_| is_apis_own).map(|it| it.to_string());
    let (digits, currency) = (exact.as_deref().unwrap_or(digits), currency.to_ascii_uppercase());
    let money = match minor_units {
        None => format!("{digits} {currency}").parse(),
        Some(own) => {
            let count = digits.parse::<u64>().ok().filter(|it| it.to_string() == digits);
            let count = count.ok_or("must be a whole number of the minor unit, such as 1999")?;
            Money::from_minor(count, &currency, own.get(&currency).copied())
        }
    };
    money.map_err(|why| why.to_string())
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
