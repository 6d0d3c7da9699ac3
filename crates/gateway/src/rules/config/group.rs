//! The rules that share a `match`, and what they come to.

use std::collections::HashMap;
use std::sync::Arc;

use sayso_guard::internal::RELEASED_ON;
use toml::Spanned;

use super::route::{Dialect, RouteConfig};
use super::upstream::header_name;
use super::{ConfigError, at};
use crate::rules::api::Api;
use crate::rules::headers;
use crate::rules::named::{Kind, NamePattern, NamedRule};
use crate::rules::pattern::Pattern;
use crate::rules::route::{Inspection, Route, Treatment};

type Written<Match> = Spanned<RouteConfig<Match>>;

/// In the order of the file.
struct Group<'a, Match> {
    /// Unique in the API.
    shape: String,
    first: &'a Written<Match>,
    all: Vec<&'a Written<Match>>,
}

pub fn routes(written: &[Written<Pattern>], api: &Api) -> Result<Vec<Route>, ConfigError> {
    let route = |group: Group<'_, Pattern>| {
        let pattern = group.first.get_ref().pattern.clone();
        let path = Vec::from_iter(pattern.names().map(str::to_owned));
        let treatment = group.treatment(&path, api, Dialect::Http)?;
        Ok(Route { pattern, name: format!("{}: {}", api.name, group.shape).into(), treatment })
    };
    groups(written, Pattern::shape, "an earlier route matches the same requests")?
        .into_iter()
        .map(route)
        .collect()
}

pub fn named(
    kind: Kind,
    written: &[Written<NamePattern>],
    api: &Api,
) -> Result<Vec<NamedRule>, ConfigError> {
    let dialect = if kind == Kind::Field { Dialect::GraphQl } else { Dialect::Mcp };
    let prefix = api.prefix();
    let shape = |it: &NamePattern| format!("{} {} {prefix}{}", kind.noun(), it.is_prefix, it.text);
    let rule = |group: Group<'_, NamePattern>| {
        let pattern = group.first.get_ref().pattern.clone();
        let rule = NamedRule { kind, pattern, treatment: group.treatment(&[], api, dialect)? };
        Ok(api.member.iter().fold(rule, |rule, server| rule.in_group(server)))
    };
    groups(written, shape, "an earlier rule has the same `match`")?.into_iter().map(rule).collect()
}

fn groups<'a, Match: ToString>(
    written: &'a [Written<Match>],
    shape: impl Fn(&Match) -> String,
    repeated: &str,
) -> Result<Vec<Group<'a, Match>>, ConfigError> {
    let (mut groups, mut places) = (Vec::<Group<'a, Match>>::new(), HashMap::new());
    for rule in written {
        let shape = shape(&rule.get_ref().pattern);
        let place = *places.entry(shape.clone()).or_insert(groups.len());
        let Some(group) = groups.get_mut(place) else {
            groups.push(Group { shape, first: rule, all: vec![rule] });
            continue;
        };
        let spelling = group.first.get_ref().pattern.to_string();
        if group.all.iter().any(|it| it.get_ref().when.is_empty()) {
            let fix = "remove one, or give the earlier one a `when`";
            return Err(at(rule, format!("{repeated}, so this can never apply; {fix}")));
        } else if spelling != rule.get_ref().pattern.to_string() {
            return Err(at(rule, format!("{repeated}; spell both as `{spelling}`")));
        }
        group.all.push(rule);
    }
    Ok(groups)
}

impl<Match: ToString> Group<'_, Match> {
    fn treatment(
        &self,
        path: &[String],
        api: &Api,
        dialect: Dialect,
    ) -> Result<Treatment, ConfigError> {
        if let Some(hidden) = self.all.iter().find(|it| it.get_ref().hidden) {
            if self.all.len() > 1 || hidden.get_ref().safe || hidden.get_ref().is_judged() {
                let fix = "a hidden one takes only `match` and `hidden`; remove the rest";
                return Err(at(hidden, fix));
            }
            return Ok(Treatment::Hidden);
        }
        if self.first.get_ref().safe && !self.first.get_ref().is_judged() {
            return Ok(Treatment::Safe);
        }
        let mut known = Vec::new();
        for written in self.all.iter().flat_map(|it| &it.get_ref().headers) {
            let name = header_name(written)?;
            if headers::is_reserved(&name) || api.upstream.own_headers().any(|it| *it == name) {
                let name = written.get_ref();
                return Err(at(written, format!("an agent cannot set `{name}`; remove it")));
            }
            known.push(name);
        }
        let branch =
            |written| RouteConfig::branch(written, &self.shape, path, &known, api, dialect);
        let branches = self.all.iter().copied().map(branch).collect::<Result<_, _>>()?;
        let released_on = self.agreed("released_on", |it| it.released_on.as_ref())?;
        let released_on = released_on.map(|it| it.iter().map(status).collect()).transpose()?;
        Ok(Treatment::Judged(Arc::new(Inspection {
            name: self.first.get_ref().pattern.to_string(),
            body: self.agreed("body", |it| it.body.as_ref())?.copied().unwrap_or_default(),
            released_on: released_on.unwrap_or_else(|| RELEASED_ON.to_vec()),
            error_is_refusal: self.all.iter().any(|it| it.get_ref().error_is_refusal),
            headers: known,
            branches,
        })))
    }

    /// For a key that says how the API behaves, which does not depend on the rule.
    fn agreed<T: PartialEq>(
        &self,
        key: &str,
        value: fn(&RouteConfig<Match>) -> Option<&T>,
    ) -> Result<Option<&T>, ConfigError> {
        let mut given = self.all.iter().filter_map(|it| Some((*it, value(it.get_ref())?)));
        let first = given.next().map(|(_, value)| value);
        match given.find(|(_, value)| Some(*value) != first) {
            Some((rule, _)) => {
                Err(at(rule, format!("rules with one `match` need the same `{key}`")))
            }
            None => Ok(first),
        }
    }
}

fn status(written: &Spanned<u16>) -> Result<u16, ConfigError> {
    let status = Some(*written.get_ref()).filter(|it| (300..600).contains(it));
    status.ok_or_else(|| at(written, "give a status from 300 to 599; a success is always charged"))
}
