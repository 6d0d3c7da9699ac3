//! An `[[api.route]]` table, and checking it.

use std::collections::BTreeMap;

use http::HeaderName;
use sayso_bounds::Money;
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use super::bounded::BoundedConfig;
use super::{ConfigError, at};
use crate::facts::{AMOUNT, LINE, Piece, REQUEST_SOURCES, Selector, Template};
use crate::request::{BodyFormat, Pattern};
use crate::route::{Ask, Inspection, Need, Route};
use crate::{Api, proxy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteConfig {
    #[serde(rename = "match")]
    pub pattern: Pattern,
    #[serde(default)]
    safe: bool,
    ask: Option<AskConfig>,
    bounded: Option<BoundedConfig>,
    #[serde(default)]
    lookup: BTreeMap<String, Spanned<Template>>,
    lines: Option<Spanned<Selector>>,
    body: Option<BodyFormat>,
    #[serde(default)]
    headers: Vec<Spanned<String>>,
    #[serde(default)]
    hide: Vec<Spanned<Selector>>,
    only: Option<Vec<Spanned<Selector>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AskConfig {
    scope: Spanned<String>,
    reason: Spanned<Template>,
    #[serde(default)]
    localizations: BTreeMap<String, Spanned<Template>>,
    above: Option<Spanned<Money>>,
    #[serde(default)]
    beyond_budget: bool,
    #[serde(default)]
    allow_reuse: bool,
}

pub fn compile(written: &Spanned<RouteConfig>, api: &Api) -> Result<Route, ConfigError> {
    let config = written.get_ref();
    let pattern = config.pattern.clone();
    let ask = config.ask.as_ref().map(|ask| config.compile_ask(ask, api)).transpose()?;
    let need = match (config.safe, ask, &config.bounded) {
        (true, None, None) if !config.inspects() => return Ok(Route { pattern, inspection: None }),
        (true, ..) => {
            return Err(at(written, "a safe route takes only `match` and `safe`; remove the rest"));
        }
        (false, None, None) => {
            return Err(at(written, "give this route `safe = true`, `ask` or `bounded`"));
        }
        (false, Some(ask), None) => Need::Approval(ask),
        (false, ask, Some(bounded)) => Need::Bounds(Box::new(bounded.compile(config, api)?), ask),
    };
    let in_request =
        |list: &[Spanned<Selector>]| list.iter().map(|it| config.in_request(it)).collect();
    let inspection = Inspection {
        body: config.body.unwrap_or_default(),
        headers: config.headers.iter().map(header_name).collect::<Result<_, _>>()?,
        lookups: config
            .lookup
            .iter()
            .map(|(name, it)| config.compile_lookup(name, it))
            .collect::<Result<_, _>>()?,
        lines: config.lines.as_ref().map(|it| config.in_request(it)).transpose()?,
        hide: in_request(&config.hide)?,
        only: config.only.as_deref().map(in_request).transpose()?,
        need,
    };
    Ok(Route { pattern, inspection: Some(inspection) })
}

fn header_name(written: &Spanned<String>) -> Result<HeaderName, ConfigError> {
    let name = written.get_ref().parse().ok().filter(|name| !proxy::is_reserved(name));
    name.ok_or_else(|| {
        at(written, format!("an agent cannot set `{}`; remove it", written.get_ref()))
    })
}

impl RouteConfig {
    fn inspects(&self) -> bool {
        !(self.lookup.is_empty() && self.headers.is_empty() && self.hide.is_empty())
            || self.lines.is_some()
            || self.body.is_some()
            || self.only.is_some()
    }

    fn compile_ask(&self, ask: &AskConfig, api: &Api) -> Result<Ask, ConfigError> {
        let scope = ask.scope.get_ref().clone();
        if !api.scopes.contains_key(&scope) {
            let fix = format!("add [api.scope.\"{scope}\"] with a `title` and a `description`");
            return Err(at(
                &ask.scope,
                format!("nobody can approve a scope that is not described; {fix}"),
            ));
        }
        let has_amount = self.bounded.as_ref().is_some_and(BoundedConfig::has_amount);
        if let Some(above) = ask.above.as_ref().filter(|_| !has_amount) {
            return Err(at(above, "`above` needs a bounded route with an `amount`"));
        }
        if ask.beyond_budget && (self.bounded.is_none() || api.hold.is_none()) {
            return Err(at(
                &ask.scope,
                "`beyond_budget` needs a bounded route, on an API with `hold`",
            ));
        }
        if ask.allow_reuse && self.bounded.is_some() {
            return Err(at(
                &ask.scope,
                "a step inside a work is approved once; remove `allow_reuse`",
            ));
        }
        let reason = |written: &Spanned<Template>| {
            let is_hidden = |it: &&Selector| {
                self.hide.iter().any(|hidden| hidden.get_ref().written == it.written)
            };
            if let Some(hidden) = written.get_ref().selectors().find(is_hidden) {
                return Err(at(
                    written,
                    format!("`{}` is hidden; take it out of the reason", hidden.written),
                ));
            }
            self.template(written, has_amount.then_some(AMOUNT))
        };
        let translation = |(language, it): (&String, _)| Ok((language.clone(), reason(it)?));
        Ok(Ask {
            scope,
            reason: reason(&ask.reason)?,
            translations: ask.localizations.iter().map(translation).collect::<Result<_, _>>()?,
            above: ask.above.as_ref().map(|above| above.get_ref().clone()),
            beyond_budget: ask.beyond_budget,
            allow_reuse: ask.allow_reuse,
        })
    }

    fn compile_lookup(
        &self,
        name: &str,
        written: &Spanned<Template>,
    ) -> Result<(String, Template), ConfigError> {
        if REQUEST_SOURCES.contains(&name) || [LINE, AMOUNT].contains(&name) {
            return Err(at(
                written,
                format!("`{name}` already means something; name the lookup otherwise"),
            ));
        }
        let template = written.get_ref();
        let sample = template.render(|_| Ok::<_, ConfigError>("x".to_owned()))?;
        let is_path =
            matches!(template.0.first(), Some(Piece::Text(text)) if text.starts_with('/'));
        if !is_path || !sample.is_ascii() || sample.parse::<http::uri::PathAndQuery>().is_err() {
            return Err(at(
                written,
                "a lookup is a path on the upstream, like \"/products/{body.sku}\"",
            ));
        }
        self.check(written, template.selectors(), &self.sources())?;
        Ok((name.to_owned(), template.clone()))
    }

    /// A template that can use lookups too.
    pub fn template(
        &self,
        written: &Spanned<Template>,
        also: Option<&str>,
    ) -> Result<Template, ConfigError> {
        let mut sources = self.sources();
        sources.extend(self.lookup.keys().map(String::as_str).chain(also));
        self.check(written, written.get_ref().selectors(), &sources)?;
        Ok(written.get_ref().clone())
    }

    fn in_request(&self, written: &Spanned<Selector>) -> Result<Selector, ConfigError> {
        self.check(written, [written.get_ref()].into_iter(), &["path", "query", "body", "header"])?;
        Ok(written.get_ref().clone())
    }

    fn sources(&self) -> Vec<&str> {
        REQUEST_SOURCES.into_iter().chain(self.lines.as_ref().map(|_| LINE)).collect()
    }

    /// Catches selectors that could never find anything.
    fn check<'a, T>(
        &self,
        place: &Spanned<T>,
        selectors: impl Iterator<Item = &'a Selector>,
        sources: &[&str],
    ) -> Result<(), ConfigError> {
        for selector in selectors {
            let Selector { written, source, .. } = selector;
            let known: Vec<String> = match source.as_str() {
                other if !sources.contains(&other) => {
                    return Err(at(
                        place,
                        format!("`{written}` must start with one of {}", sources.join(", ")),
                    ));
                }
                "path" => self.pattern.names().map(str::to_owned).collect(),
                "header" => self.headers.iter().map(|name| name.get_ref().to_lowercase()).collect(),
                "caller" => vec!["sub".to_owned(), "client_id".to_owned()],
                _ => continue,
            };
            let sample: Value = known.iter().map(|name| (name.clone(), json!(""))).collect();
            if selector.select(&sample).is_empty() {
                return Err(at(
                    place,
                    format!("there is no `{written}`; `{source}` has [{}]", known.join(", ")),
                ));
            }
        }
        Ok(())
    }
}
