//! A rule's `amount`, `billed`, `reference`, `refund` and `reconcile`, and checking them.

use std::collections::BTreeMap;
use std::sync::Arc;

use sayso_bounds::Money;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use crate::rules::api::Api;
use crate::rules::config::route::Dialect;
use crate::rules::config::selectors::{self, Vocabulary};
use crate::rules::config::{self, ConfigError, at};
use crate::rules::money::{Amount, MinorUnits, Reconciling, Refunding, Settlement};
use crate::rules::template::{RESPONSE, Selector, Template};

const MAX_PLACES: u32 = 6;
const DEFAULT_AFTER_SECONDS: u64 = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmountConfig {
    price: Option<Spanned<Template>>,
    minor: Option<Spanned<Template>>,
    quantity: Option<Spanned<Template>>,
    pub currency: Spanned<Template>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RefundConfig {
    of: Spanned<Template>,
    price: Option<Spanned<Template>>,
    minor: Option<Spanned<Template>>,
    currency: Option<Spanned<Template>>,
    id: Option<Spanned<Template>>,
    #[serde(default)]
    confirmation: BTreeMap<Spanned<String>, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReconcileConfig {
    lookup: Spanned<Value>,
    select: Option<Spanned<Selector>>,
    after: Option<Spanned<u64>>,
}

/// The keys of one rule that concern its answer.
pub struct SettlementConfig<'a> {
    pub billed: Option<&'a AmountConfig>,
    pub reference: Option<&'a Spanned<Template>>,
    pub refund: Option<&'a RefundConfig>,
    pub reconcile: Option<&'a ReconcileConfig>,
}

pub fn minor_units(
    written: &BTreeMap<String, Spanned<u32>>,
) -> Result<Arc<MinorUnits>, ConfigError> {
    let entry = |(code, places): (&String, &Spanned<u32>)| {
        Money::from_minor(1, code, Some(*places.get_ref()))
            .map(|_| (code.clone(), *places.get_ref()))
            .map_err(|_| {
                at(
                    places,
                    format!(
                        "give a code in capitals and 0 to {MAX_PLACES} decimal places, like ISK = 2"
                    ),
                )
            })
    };
    written.iter().map(entry).collect::<Result<_, _>>().map(Arc::new)
}

impl AmountConfig {
    /// `also` is a further source that it may read.
    pub fn compile(
        &self,
        words: &Vocabulary,
        api: &Api,
        also: Option<&str>,
    ) -> Result<Amount, ConfigError> {
        let (Some(price), None) = (
            self.price.as_ref().or(self.minor.as_ref()),
            self.price.as_ref().and(self.minor.as_ref()),
        ) else {
            return Err(at(
                &self.currency,
                "give either `price`, like 19.99, or `minor`, like 1999",
            ));
        };
        let digits = price.get_ref().constant().unwrap_or("1");
        let currency = self.currency.get_ref().constant().unwrap_or("USD");
        config::parse_money(&format!("{digits} {currency}")).map_err(|why| at(price, why))?;
        if self.minor.is_some() {
            let count = digits.parse().map_err(|_| at(price, "`minor` is a whole number"))?;
            Money::from_minor(count, currency, api.minor_units.get(currency).copied())
                .map_err(|why| at(&self.currency, format!("it {why}, or else in `minor_units`")))?;
        }
        Ok(Amount {
            price: words.template(price, also)?,
            minor_units: self.minor.is_some().then(|| Arc::clone(&api.minor_units)),
            quantity: self.quantity.as_ref().map(|it| words.template(it, also)).transpose()?,
            currency: words.template(&self.currency, also)?,
        })
    }
}

impl SettlementConfig<'_> {
    pub fn compile(
        &self,
        words: &Vocabulary,
        api: &Api,
        dialect: Dialect,
    ) -> Result<Settlement, ConfigError> {
        // An answer is about the whole request.
        let words = &Vocabulary { has_lines: false, ..words.clone() };
        let billed = |it: &AmountConfig| match &it.quantity {
            Some(quantity) => Err(at(quantity, "`billed` is the whole amount; remove `quantity`")),
            None => it.compile(words, api, Some(RESPONSE)),
        };
        Ok(Settlement {
            billed: self.billed.map(billed).transpose()?,
            reference: self.reference.map(|it| words.template(it, Some(RESPONSE))).transpose()?,
            refund: self.refund.map(|it| it.compile(words, api)).transpose()?,
            reconcile: self.reconcile.map(|it| it.compile(words, dialect)).transpose()?,
        })
    }
}

impl RefundConfig {
    fn compile(&self, words: &Vocabulary, api: &Api) -> Result<Refunding, ConfigError> {
        let (price, minor) = (self.price.clone(), self.minor.clone());
        let amount = match self.currency.clone() {
            Some(currency) => {
                Some(AmountConfig { price, minor, quantity: None, currency }.compile(
                    words,
                    api,
                    Some(RESPONSE),
                )?)
            }
            None if price.or(minor).is_some() => {
                return Err(at(&self.of, "add the refund's `currency`"));
            }
            None => None,
        };
        let id = match &self.id {
            Some(written) => words.template(written, Some(RESPONSE))?,
            None => format!("{{{RESPONSE}.id}}").try_into().map_err(|why| at(&self.of, why))?,
        };
        let test = |(key, value): (&Spanned<String>, &Value)| {
            let selector = Selector::try_from(key.get_ref().clone()).map_err(|why| at(key, why))?;
            words
                .check(key, [&selector].into_iter(), &[RESPONSE])
                .map(|()| (selector, value.clone()))
        };
        let confirmation = self.confirmation.iter().map(test).collect::<Result<_, _>>()?;
        Ok(Refunding { of: words.template(&self.of, Some(RESPONSE))?, amount, id, confirmation })
    }
}

impl ReconcileConfig {
    fn compile(&self, words: &Vocabulary, dialect: Dialect) -> Result<Reconciling, ConfigError> {
        let lookup = selectors::lookup("reconcile", &self.lookup, words, dialect)?;
        if lookup.selectors().is_empty() {
            return Err(at(
                &self.lookup,
                "this must name the purchase by a value of the request, like {body.order_id}",
            ));
        }
        if let Some(select) = &self.select {
            words.check(select, [select.get_ref()].into_iter(), &[RESPONSE])?;
        }
        let after = config::seconds(self.after.as_ref(), 0..=7 * 86_400, DEFAULT_AFTER_SECONDS)?;
        Ok(Reconciling {
            lookup,
            select: self.select.as_ref().map(|it| it.get_ref().clone()),
            after,
        })
    }
}
