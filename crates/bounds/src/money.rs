//! Exact amounts. Money and counts alike are held in whole millionths.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;
use serde::Deserialize;

use crate::{InvalidValue, MAX_AMOUNT, MAX_DECIMAL_PLACES};

/// One, in millionths.
pub(crate) const ONE: i64 = 10_i64.pow(MAX_DECIMAL_PLACES);

pub(crate) const TOO_LARGE: InvalidValue = InvalidValue("must be at most 1,000,000,000,000");

/// An exact amount of one currency, from 0 to 10¹², with up to six decimal places.
///
/// It is read from text such as `200 USD` or `0.10 EUR`, and prints as `1,000.00 USD` or
/// `1,000 JPY`, with the decimal places of ISO 4217.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Money {
    millionths: i64,
    currency: String,
}

impl Money {
    /// Refuses, and never rounds, a value that is negative, too large or too precise.
    pub fn new(value: Decimal, currency: &str) -> Result<Self, InvalidValue> {
        Ok(Self { millionths: millionths(value)?, currency: currency_code(currency)? })
    }

    /// `count` of the currency's minor unit, such as cents. `places` overrules ISO 4217, for an API
    /// that counts a currency otherwise.
    pub fn from_minor(
        count: u64,
        currency: &str,
        places: Option<u32>,
    ) -> Result<Self, InvalidValue> {
        let unknown = InvalidValue("must be in a currency that has a minor unit in ISO 4217");
        let places = places.or_else(|| iso_places(currency)).ok_or(unknown)?;
        let value =
            Decimal::try_from_i128_with_scale(count.into(), places).map_err(|_| TOO_LARGE)?;
        Self::new(value, currency)
    }

    /// The reverse of [`Money::millionths`].
    pub fn from_millionths(millionths: i64, currency: &str) -> Result<Self, InvalidValue> {
        Self::new(decimal(millionths), currency)
    }

    /// Whether ISO 4217 has this code.
    pub fn is_known_currency(code: &str) -> bool {
        iso_currency::Currency::from_code(code).is_some()
    }

    /// The amount without its currency.
    pub fn value(&self) -> Decimal {
        decimal(self.millionths)
    }

    /// Three capital letters.
    pub fn currency(&self) -> &str {
        &self.currency
    }

    /// The amount in the unit of a [`Charge`](crate::Charge).
    pub fn millionths(&self) -> i64 {
        self.millionths
    }

    /// The sum, unless the currencies differ or it is too large.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        let sum = self.millionths.checked_add(other.millionths)?;
        Self::new(decimal(sum), &self.currency).ok().filter(|_| self.currency == other.currency)
    }

    /// The price of `quantity` items, unless that is zero items or too large an amount.
    pub fn checked_mul(&self, quantity: u64) -> Option<Self> {
        let quantity = i64::try_from(quantity).ok().filter(|quantity| *quantity > 0)?;
        Self::new(decimal(self.millionths.checked_mul(quantity)?), &self.currency).ok()
    }

    /// Whether this is above `threshold`. Any amount of another currency is.
    pub fn exceeds(&self, threshold: &Self) -> bool {
        self.currency != threshold.currency || self.millionths > threshold.millionths
    }
}

impl FromStr for Money {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = InvalidValue("must be an amount and a currency, such as `19.99 USD`");
        let (digits, currency) = text.split_once(' ').ok_or(malformed)?;
        // `Decimal` also takes signs and underscores, which the API may read differently.
        if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            return Err(malformed);
        }
        Self::new(Decimal::from_str_exact(digits).map_err(|_| malformed)?, currency)
    }
}

impl TryFrom<String> for Money {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", grouped(self.millionths, places(&self.currency)), self.currency)
    }
}

fn iso_places(currency: &str) -> Option<u32> {
    iso_currency::Currency::from_code(currency)?.exponent().map(u32::from)
}

/// How many decimal places an amount is always shown with.
pub(crate) fn places(currency: &str) -> usize {
    iso_places(currency).map_or(2, |it| it as usize)
}

pub(crate) fn millionths(value: Decimal) -> Result<i64, InvalidValue> {
    let value = value.normalize();
    if value < Decimal::ZERO {
        return Err(InvalidValue("must not be negative"));
    }
    if value > Decimal::from(MAX_AMOUNT) {
        return Err(TOO_LARGE);
    }
    let spare_places = MAX_DECIMAL_PLACES
        .checked_sub(value.scale())
        .ok_or(InvalidValue("must have at most 6 decimal places"))?;
    i64::try_from(value.mantissa() * 10_i128.pow(spare_places)).map_err(|_| TOO_LARGE)
}

pub(crate) fn decimal(millionths: i64) -> Decimal {
    Decimal::new(millionths, MAX_DECIMAL_PLACES).normalize()
}

pub(crate) fn currency_code(code: &str) -> Result<String, InvalidValue> {
    if code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase()) {
        Ok(code.to_owned())
    } else {
        Err(InvalidValue("must name its currency in three capital letters, such as `USD`"))
    }
}

/// With commas between thousands, and every decimal place that is not zero.
pub(crate) fn grouped(millionths: i64, least_places: usize) -> String {
    let digits = decimal(millionths).abs().to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let mut text = String::from(if millionths < 0 { "-" } else { "" });
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    format!("{text}.{fraction:0<least_places$}").trim_end_matches('.').to_owned()
}
