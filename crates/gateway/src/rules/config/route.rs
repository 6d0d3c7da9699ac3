//! An `[[api.route]]` table or a rule of an MCP server, and checking it.

use std::collections::BTreeMap;

use http::HeaderName;
use sayso_bounds::Money;
use sayso_guard::internal::Telling;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::bounded::BoundedConfig;
use super::selectors::Vocabulary;
use super::{ConfigError, at, selectors, when};
use crate::rules::api::Api;
use crate::rules::config;
use crate::rules::config::money::{AmountConfig, ReconcileConfig, RefundConfig, SettlementConfig};
use crate::rules::config::show;
use crate::rules::plans;
use crate::rules::route::{Ask, BodyFormat, Branch, Need};
use crate::rules::template::{AMOUNT, ARGS, HTTP_SOURCES, Selector, Template};

const DEFAULT_TIMES_A_DAY: u64 = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteConfig<Match> {
    #[serde(rename = "match")]
    pub pattern: Match,
    #[serde(default)]
    pub safe: bool,
    #[serde(default)]
    pub hidden: bool,
    #[serde(default)]
    pub when: BTreeMap<Spanned<String>, Value>,
    ask: Option<AskConfig>,
    pub bounded: Option<BoundedConfig>,
    pub amount: Option<AmountConfig>,
    billed: Option<AmountConfig>,
    reference: Option<Spanned<Template>>,
    refund: Option<RefundConfig>,
    reconcile: Option<ReconcileConfig>,
    description: Option<Spanned<Template>>,
    category: Option<Spanned<Template>>,
    #[serde(default)]
    show: BTreeMap<Spanned<String>, Value>,
    #[serde(default)]
    pub error_is_refusal: bool,
    #[serde(default)]
    lookup: BTreeMap<String, Spanned<Value>>,
    lines: Option<Spanned<Selector>>,
    pub body: Option<BodyFormat>,
    #[serde(default)]
    pub headers: Vec<Spanned<String>>,
    #[serde(default)]
    pub hide: Vec<Spanned<Selector>>,
    only: Option<Vec<Spanned<Selector>>>,
    #[serde(default)]
    allow_unlisted_fields: bool,
    pub released_on: Option<Vec<Spanned<u16>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Http,
    Mcp,
    GraphQl,
}

impl<Match> RouteConfig<Match> {
    /// `shape` is that of its `match`, `path` has the named segments, and `headers` the known ones.
    pub fn branch(
        written: &Spanned<Self>,
        shape: &str,
        path: &[String],
        headers: &[HeaderName],
        api: &Api,
        dialect: Dialect,
    ) -> Result<Branch, ConfigError> {
        let config = written.get_ref();
        if let Some(problem) = config.misplaced(dialect) {
            return Err(at(written, problem));
        }
        let words = Vocabulary {
            request: match dialect {
                Dialect::Http => &HTTP_SOURCES,
                Dialect::Mcp => &[ARGS],
                Dialect::GraphQl => &[ARGS, "header"],
            },
            path: path.to_vec(),
            headers: headers.iter().map(ToString::to_string).collect(),
            lookups: config.lookup.keys().cloned().collect(),
            has_lines: config.lines.is_some(),
        };
        let when = config.when.iter().map(|(key, tests)| when::condition(key, tests, &words));
        let when: Vec<_> = when.collect::<Result<_, _>>()?;
        let shape = &when.iter().fold(shape.to_owned(), |shape, it| format!("{shape} when {it}"));
        let ask = config.ask.as_ref().map(|ask| ask.compile(config, &words, api)).transpose()?;
        let (noun, more) =
            if dialect != Dialect::Http { ("rule", "`hidden = true`, ") } else { ("route", "") };
        let need = match (config.safe, ask, &config.bounded) {
            (true, ..) if !config.is_judged() => Need::Nothing,
            (true, None, None)
                if !when.is_empty() && config.amount.is_none() && config.hide.is_empty() =>
            {
                if config.only.is_some() == config.allow_unlisted_fields {
                    let why = "another field, such as a `bcc`, could undo what `when` checks";
                    let fix = "list the other fields in `only`, or else add `allow_unlisted_fields = true`";
                    return Err(at(written, format!("{why}; {fix}")));
                }
                Need::Nothing
            }
            (true, ..) => {
                let problem =
                    format!("a safe {noun} takes only `match`, `when` and `safe`; remove the rest");
                return Err(at(written, problem));
            }
            (false, None, None) => {
                let fix = format!("give this {noun} `safe = true`, {more}`ask` or `bounded`");
                return Err(at(written, fix));
            }
            (false, Some(ask), None) => Need::Approval(ask),
            (false, ask, Some(bounded)) => {
                let bounds = bounded.compile(&words, shape, api)?;
                let asks_beyond = ask.as_ref().is_some_and(|ask| ask.beyond_budget);
                if let Some(fact) = bounds.missing_for_one_use().filter(|_| asks_beyond) {
                    let why = "`beyond_budget` asks for a work that covers one request";
                    let fix = format!("which needs this {noun}'s `{fact}`; give it in `bounded`");
                    return Err(at(written, format!("{why}, {fix}")));
                }
                Need::Bounds(Box::new(bounds), ask)
            }
        };
        let in_request = |list: &[Spanned<Selector>]| {
            list.iter().map(|it| words.in_request_or_input(it)).collect()
        };
        let lookup = |(name, written): (&String, _)| {
            Ok((name.clone(), selectors::lookup(name, written, &words, dialect)?))
        };
        Ok(Branch {
            shape: shape.clone(),
            when,
            // No rule would judge what a client adds to a call that is simply safe.
            allows_unlisted: config.allow_unlisted_fields || !config.is_judged(),
            lookups: config.lookup.iter().map(lookup).collect::<Result<_, _>>()?,
            lines: config.lines.as_ref().map(|it| words.in_request(it)).transpose()?,
            hide: in_request(&config.hide)?,
            only: config.only.as_deref().map(in_request).transpose()?,
            amount: config.amount.as_ref().map(|it| it.compile(&words, api, None)).transpose()?,
            description: config
                .description
                .as_ref()
                .map(|it| words.template(it, config.has_amount().then_some(AMOUNT)))
                .transpose()?,
            category: config.category.as_ref().map(|it| words.template(it, None)).transpose()?,
            show: config
                .show
                .iter()
                .map(|(key, it)| show::compile(key, it, &words))
                .collect::<Result<_, _>>()?,
            settlement: config.settlement().compile(&words, api, dialect)?,
            need,
        })
    }

    fn has_amount(&self) -> bool {
        self.amount.is_some() || self.bounded.as_ref().is_some_and(BoundedConfig::has_amount)
    }

    fn settlement(&self) -> SettlementConfig<'_> {
        let bounded = self.bounded.as_ref();
        SettlementConfig {
            billed: bounded.and_then(|it| it.billed.as_ref()).or(self.billed.as_ref()),
            reference: bounded.and_then(|it| it.reference.as_ref()).or(self.reference.as_ref()),
            refund: self.refund.as_ref(),
            reconcile: self.reconcile.as_ref(),
        }
    }

    pub fn is_judged(&self) -> bool {
        !(self.when.is_empty()
            && self.lookup.is_empty()
            && self.headers.is_empty()
            && self.hide.is_empty())
            || self.ask.is_some()
            || self.bounded.is_some()
            || self.amount.is_some()
            || self.error_is_refusal
            || self.lines.is_some()
            || self.body.is_some()
            || self.only.is_some()
            || self.allow_unlisted_fields
            || self.released_on.is_some()
    }

    fn misplaced(&self, dialect: Dialect) -> Option<&'static str> {
        let is_mcp = dialect == Dialect::Mcp;
        let is_counted =
            self.bounded.is_some() || self.ask.as_ref().is_some_and(AskConfig::has_threshold);
        let SettlementConfig { billed, reference, refund, reconcile } = self.settlement();
        let settles =
            billed.is_some() || reference.is_some() || refund.is_some() || reconcile.is_some();
        if (settles || self.description.is_some()) && (self.safe || self.hidden) {
            Some("`description` and the keys that settle a charge need `ask` or `bounded`")
        } else if !self.show.is_empty() && self.ask.is_none() {
            Some("`show` is for the page of an approval, so it needs `ask`")
        } else if settles && dialect == Dialect::GraphQl {
            Some(
                "one GraphQL answer can be about several purchases, so it settles none; remove `billed`, `reference`, `refund` and `reconcile`",
            )
        } else if (billed.is_some() || self.category.is_some()) && !self.has_amount() {
            Some("`billed` and `category` need an `amount`")
        } else if refund.is_some() && (billed.is_some() || reconcile.is_some()) {
            Some("a refund is no purchase; remove `billed` and `reconcile`")
        } else if self.bounded.is_some() && (self.billed.is_some() || self.reference.is_some()) {
            Some("put `billed` and `reference` inside `bounded`")
        } else if is_mcp && (self.body.is_some() || !self.headers.is_empty()) {
            Some("`body` and `headers` are for HTTP routes; remove them")
        } else if dialect == Dialect::GraphQl && self.body.is_some() {
            Some("`body` is for HTTP routes; remove it")
        } else if !is_mcp && self.error_is_refusal {
            Some("`error_is_refusal` is for MCP servers; remove it")
        } else if self.error_is_refusal && !is_counted {
            Some("`error_is_refusal` releases a charge, so it needs `bounded` or `ask.above`")
        } else if self.allow_unlisted_fields && !is_counted && !is_mcp && !self.safe {
            Some("`allow_unlisted_fields` needs `bounded` or `ask.above`; here each field is shown")
        } else if self.amount.is_some() && self.bounded.is_some() {
            Some("put `amount` inside `bounded`")
        } else {
            None
        }
    }
}

fn telling(key: &Spanned<String>, words: &Vocabulary) -> Result<String, ConfigError> {
    let selector = Selector::try_from(key.get_ref().clone()).map_err(|why| at(key, why))?;
    words.check(key, [&selector].into_iter(), words.request)?;
    plans::argument(&selector).ok_or_else(|| {
        at(
            key,
            "name an argument, like `args.path` or `body.items[*].sku`, with no index or filter",
        )
    })
}

fn money(written: &Spanned<String>) -> Result<Money, ConfigError> {
    config::parse_money(written.get_ref()).map_err(|why| at(written, why))
}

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
    #[serde(default)]
    every_time: bool,
    telling: Option<BTreeMap<Spanned<String>, Telling>>,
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
        let has_amount = route.has_amount();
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
        if self.every_time && (self.allow_reuse || self.telling.is_some()) {
            return Err(at(
                &self.scope,
                "with `every_time`, each call is approved by itself; remove `allow_reuse` and `telling`",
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
        let above = self.above.as_ref().map(money).transpose()?;
        Ok(Ask {
            scope,
            reason: reason(&self.reason)?,
            translations: self.localizations.iter().map(translation).collect::<Result<_, _>>()?,
            per_day: self.per_day(above.as_ref().filter(|_| route.bounded.is_none()))?,
            above,
            beyond_budget: self.beyond_budget,
            allow_reuse: self.allow_reuse,
            is_every_time: self.every_time,
            telling: self
                .telling
                .as_ref()
                .map(|all| all.iter().map(|(key, how)| Ok((telling(key, words)?, *how))).collect())
                .transpose()?,
        })
    }

    fn per_day(&self, above: Option<&Money>) -> Result<Option<Money>, ConfigError> {
        let Some(written) = &self.above_per_day else {
            return Ok(
                above.map(|it| it.checked_mul(DEFAULT_TIMES_A_DAY).unwrap_or_else(|| it.clone()))
            );
        };
        let problem = "`above_per_day` needs `above`, on a rule that is not bounded; a work has its own total";
        let (above, per_day) = (above.ok_or_else(|| at(written, problem))?, money(written)?);
        if above.exceeds(&per_day) {
            return Err(at(written, format!("give {above} or more, in the currency of `above`")));
        }
        Ok(Some(per_day))
    }
}
