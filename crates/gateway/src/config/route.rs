//! An `[[api.route]]` table or a rule of an MCP server, and checking it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use http::HeaderName;
use sayso_guard::internal::RELEASED_ON;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::ask::AskConfig;
use super::bounded::{AmountConfig, BoundedConfig};
use super::vocabulary::Vocabulary;
use super::{ConfigError, at, lookup};
use crate::facts::{ARGS, HTTP_SOURCES, Selector};
use crate::request::{BodyFormat, Pattern};
use crate::route::{Inspection, Need, Route};
use crate::{Api, proxy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteConfig<Match> {
    #[serde(rename = "match")]
    pub pattern: Match,
    #[serde(default)]
    pub safe: bool,
    #[serde(default)]
    pub hidden: bool,
    ask: Option<AskConfig>,
    pub bounded: Option<BoundedConfig>,
    pub amount: Option<AmountConfig>,
    #[serde(default)]
    pub error_is_refusal: bool,
    #[serde(default)]
    lookup: BTreeMap<String, Spanned<Value>>,
    lines: Option<Spanned<Selector>>,
    body: Option<BodyFormat>,
    #[serde(default)]
    headers: Vec<Spanned<String>>,
    #[serde(default)]
    pub hide: Vec<Spanned<Selector>>,
    only: Option<Vec<Spanned<Selector>>>,
    #[serde(default)]
    allow_unlisted_fields: bool,
    released_on: Option<Vec<Spanned<u16>>>,
}

/// In the order in which they are tried.
pub fn compile_all(
    written: &[Spanned<RouteConfig<Pattern>>],
    api: &Api,
) -> Result<Vec<Route>, ConfigError> {
    let mut shapes = HashSet::new();
    let mut routes = Vec::new();
    for config in written {
        let route = compile(config, api)?;
        if !shapes.insert(route.pattern.shape()) {
            return Err(at(config, "an earlier route matches the same requests; remove one"));
        }
        routes.push(route);
    }
    routes.sort_by_cached_key(|route| route.pattern.precedence());
    Ok(routes)
}

fn compile(written: &Spanned<RouteConfig<Pattern>>, api: &Api) -> Result<Route, ConfigError> {
    let pattern = written.get_ref().pattern.clone();
    let path = pattern.names().map(str::to_owned).collect();
    let inspection = RouteConfig::inspection(written, &pattern.shape(), path, api, false)?;
    let name = format!("{}: {}", api.name, pattern.shape()).into();
    Ok(Route { pattern, name, inspection: inspection.map(Arc::new) })
}

fn status(written: &Spanned<u16>) -> Result<u16, ConfigError> {
    let status = Some(*written.get_ref()).filter(|it| (300..600).contains(it));
    status.ok_or_else(|| at(written, "give a status from 300 to 599; a success is always charged"))
}

fn header_name(written: &Spanned<String>) -> Result<HeaderName, ConfigError> {
    let name = written.get_ref().parse().ok().filter(|name| !proxy::is_reserved(name));
    name.ok_or_else(|| {
        at(written, format!("an agent cannot set `{}`; remove it", written.get_ref()))
    })
}

impl<Match> RouteConfig<Match> {
    /// `None` if it is safe. `shape` is unique in the API, and `path` has the named segments.
    pub fn inspection(
        written: &Spanned<Self>,
        shape: &str,
        path: Vec<String>,
        api: &Api,
        is_mcp: bool,
    ) -> Result<Option<Inspection>, ConfigError> {
        let config = written.get_ref();
        if let Some(problem) = config.misplaced(is_mcp) {
            return Err(at(written, problem));
        }
        let words = Vocabulary {
            request: if is_mcp { &[ARGS] } else { &HTTP_SOURCES },
            path,
            headers: config.headers.iter().map(|name| name.get_ref().to_lowercase()).collect(),
            lookups: config.lookup.keys().cloned().collect(),
            has_lines: config.lines.is_some(),
        };
        let ask = config.ask.as_ref().map(|ask| ask.compile(config, &words, api)).transpose()?;
        let (noun, more) = if is_mcp { ("rule", "`hidden = true`, ") } else { ("route", "") };
        let need = match (config.safe, ask, &config.bounded) {
            (true, ..) if !config.is_judged() => return Ok(None),
            (true, ..) => {
                let problem =
                    format!("a safe {noun} takes only `match` and `safe`; remove the rest");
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
            Ok((name.clone(), lookup::compile(name, written, &words, is_mcp)?))
        };
        let released_on = config.released_on.as_ref().map(|it| it.iter().map(status).collect());
        Ok(Some(Inspection {
            shape: shape.to_owned(),
            allows_unlisted: config.allow_unlisted_fields,
            released_on: released_on.transpose()?.unwrap_or_else(|| RELEASED_ON.to_vec()),
            body: config.body.unwrap_or_default(),
            headers: config.headers.iter().map(header_name).collect::<Result<_, _>>()?,
            lookups: config.lookup.iter().map(lookup).collect::<Result<_, _>>()?,
            lines: config.lines.as_ref().map(|it| words.in_request(it)).transpose()?,
            hide: in_request(&config.hide)?,
            only: config.only.as_deref().map(in_request).transpose()?,
            amount: config.amount.as_ref().map(|it| it.compile(&words)).transpose()?,
            need,
        }))
    }

    pub fn is_judged(&self) -> bool {
        !(self.lookup.is_empty() && self.headers.is_empty() && self.hide.is_empty())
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

    fn misplaced(&self, is_mcp: bool) -> Option<&'static str> {
        let is_counted =
            self.bounded.is_some() || self.ask.as_ref().is_some_and(AskConfig::has_threshold);
        if is_mcp && (self.body.is_some() || !self.headers.is_empty()) {
            Some("`body` and `headers` are for HTTP routes; remove them")
        } else if !is_mcp && (self.hidden || self.error_is_refusal) {
            Some("`hidden` and `error_is_refusal` are for MCP servers; remove them")
        } else if self.error_is_refusal && !is_counted {
            Some("`error_is_refusal` releases a charge, so it needs `bounded` or `ask.above`")
        } else if self.allow_unlisted_fields && !is_counted && !is_mcp {
            Some("`allow_unlisted_fields` needs `bounded` or `ask.above`; here each field is shown")
        } else if self.amount.is_some() && self.bounded.is_some() {
            Some("put `amount` inside `bounded`")
        } else {
            None
        }
    }
}
