//! A route's `ask` table, and checking it.

use std::collections::BTreeMap;

use sayso_bounds::Money;
use serde::Deserialize;
use toml::Spanned;

use super::bounded::BoundedConfig;
use super::route::RouteConfig;
use super::vocabulary::Vocabulary;
use super::{ConfigError, at, money};
use crate::Api;
use crate::facts::{AMOUNT, Selector, Template};
use crate::route::Ask;

const DEFAULT_TIMES_A_DAY: u64 = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskConfig {
    scope: Spanned<String>,
    reason: Spanned<Template>,
    #[serde(default)]
    localizations: BTreeMap<String, Spanned<Template>>,
    above: Option<Spanned<String>>,
    above_per_day: Option<Spanned<String>>,
    #[serde(default)]
    beyond_budget: bool,
    #[serde(default)]
    allow_reuse: bool,
}

impl AskConfig {
    pub fn has_threshold(&self) -> bool {
        self.above.is_some()
    }

    pub fn compile<Match>(
        &self,
        route: &RouteConfig<Match>,
        words: &Vocabulary,
        api: &Api,
    ) -> Result<Ask, ConfigError> {
        let scope = self.scope.get_ref().clone();
        if !api.scopes.contains_key(&scope) {
            let fix = format!("add [api.scope.\"{scope}\"] with a `title` and a `description`");
            return Err(at(
                &self.scope,
                format!("nobody can approve a scope that is not described; {fix}"),
            ));
        }
        let has_amount =
            route.amount.is_some() || route.bounded.as_ref().is_some_and(BoundedConfig::has_amount);
        if let Some(above) = self.above.as_ref().filter(|_| !has_amount) {
            return Err(at(above, "`above` needs an `amount`"));
        }
        if self.beyond_budget && (route.bounded.is_none() || api.hold.is_none()) {
            return Err(at(
                &self.scope,
                "`beyond_budget` needs a bounded route, on an API with `hold`",
            ));
        }
        if self.allow_reuse && route.bounded.is_some() {
            return Err(at(
                &self.scope,
                "a step inside a work is approved once; remove `allow_reuse`",
            ));
        }
        let reason = |written: &Spanned<Template>| {
            let is_hidden = |it: &&Selector| {
                route.hide.iter().any(|hidden| hidden.get_ref().written == it.written)
            };
            if let Some(hidden) = written.get_ref().selectors().find(is_hidden) {
                return Err(at(
                    written,
                    format!("`{}` is hidden; take it out of the reason", hidden.written),
                ));
            }
            words.template(written, has_amount.then_some(AMOUNT))
        };
        let translation = |(language, it): (&String, _)| Ok((language.clone(), reason(it)?));
        let above = self.above.as_ref().map(parse_money).transpose()?;
        Ok(Ask {
            scope,
            reason: reason(&self.reason)?,
            translations: self.localizations.iter().map(translation).collect::<Result<_, _>>()?,
            per_day: self.per_day(above.as_ref().filter(|_| route.bounded.is_none()))?,
            above,
            beyond_budget: self.beyond_budget,
            allow_reuse: self.allow_reuse,
        })
    }

    fn per_day(&self, above: Option<&Money>) -> Result<Option<Money>, ConfigError> {
        let Some(written) = &self.above_per_day else {
            return Ok(
                above.map(|it| it.checked_mul(DEFAULT_TIMES_A_DAY).unwrap_or_else(|| it.clone()))
            );
        };
        let problem = "`above_per_day` needs `above`, on a rule that is not bounded; a work has its own total";
        let (above, per_day) = (above.ok_or_else(|| at(written, problem))?, parse_money(written)?);
        if above.exceeds(&per_day) {
            return Err(at(written, format!("give {above} or more, in the currency of `above`")));
        }
        Ok(Some(per_day))
    }
}

fn parse_money(written: &Spanned<String>) -> Result<Money, ConfigError> {
    money::parse(written.get_ref()).map_err(|why| at(written, why))
}
