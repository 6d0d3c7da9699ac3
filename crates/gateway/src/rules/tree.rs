//! An API's routes, in a tree by their segments.

use std::borrow::Cow;
use std::collections::HashMap;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use sayso_guard::Refusal;
use serde_json::{Map, Value};

use super::headers::bad_request;
use super::pattern::{Mixed, Segment, is_dot_segment};
use super::route::{Route, Treatment};

/// Of the suffixes, such as `.json`, that a framework might take off a segment.
const MAX_SUFFIXES: usize = 4;

#[derive(Clone, Default)]
pub struct Routes {
    /// In the order of their precedence.
    all: Vec<Route>,
    exact: Node,
    /// In lower case, and without a final slash.
    loose: Node,
    longest_literal: usize,
    /// Whether any route for `GET` or `HEAD` is not safe.
    guards_reads: bool,
}

#[derive(Clone, Default)]
struct Node {
    literals: HashMap<String, Node>,
    any: Option<Box<Node>>,
    /// The routes that end here, and those that take all further segments.
    ending: Vec<usize>,
    open_ended: Vec<usize>,
}

impl Routes {
    pub fn new(mut all: Vec<Route>) -> Self {
        all.sort_by_cached_key(|route| (route.pattern.precedence(), route.treatment.is_safe()));
        let mut routes = Self::default();
        for (index, Route { pattern, .. }) in all.iter().enumerate() {
            routes.exact.insert(pattern.segments.iter(), index, str::to_owned);
            let filled = pattern.segments.iter().filter(|it| !it.is_empty());
            routes.loose.insert(filled, index, str::to_lowercase);
            routes.longest_literal =
                routes.longest_literal.max(pattern.shape().to_lowercase().len());
        }
        let reads =
            |it: &Route| [Method::GET, Method::HEAD].iter().any(|method| it.pattern.takes(method));
        Self {
            guards_reads: all.iter().any(|it| reads(it) && !it.treatment.is_safe()),
            all,
            ..routes
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Route> {
        self.all.iter()
    }

    /// Routes are an allowlist. Gives the route, and the values of its named segments.
    pub fn find(
        &self,
        method: &Method,
        path: &str,
    ) -> Result<(&Route, Map<String, Value>), Refusal> {
        let (sent, decoded) = (path, segments(path)?);
        let path: Vec<&str> = decoded.iter().map(Cow::as_ref).collect();
        let exact = self.matching(&self.exact, method, &path, &|it| vec![it]);
        let fits = |route: &Route| mixed(route, &path).all(|(it, given)| it.split(given).is_some());
        let nearest = exact.into_iter().filter(|(_, it)| fits(it)).min_by_key(|(index, _)| *index);
        let route =
            nearest.map(|(_, it)| it).filter(|it| !matches!(it.treatment, Treatment::Hidden));
        let route = route.ok_or_else(|| {
            Refusal::new(StatusCode::FORBIDDEN, "no route of this API allows that method and path")
        })?;

        let may_be_mistaken = self.guards_reads || ![Method::GET, Method::HEAD].contains(method);
        let rivals = if may_be_mistaken { self.rivals(method, &path) } else { Vec::new() };
        // Some routers look for the colon of `{id}:cancel` before they decode, and some after.
        let is_unclear = mixed(route, &path).next().is_some() && {
            let raw = Vec::from_iter(sent.split('/').skip(1));
            mixed(route, &raw).any(|(it, given)| it.is_ascii() && it.split(given).is_none())
                || (!route.treatment.is_safe()
                    && mixed(route, &path).any(|(it, given)| it.is_ambiguous(given)))
        };
        let still_fits = rivals.iter().any(|(_, it)| std::ptr::eq(*it, route));
        let would_win =
            |it: &Route| !still_fits || it.pattern.precedence() < route.pattern.precedence();
        if is_unclear || rivals.iter().any(|(_, it)| !it.treatment.is_safe() && would_win(it)) {
            return Err(bad_request(
                "the API could take this path for another route; spell it exactly",
            ));
        }
        Ok((route, route.pattern.values(&path)))
    }

    /// The routes as a framework would find them that ignores case, padding, a final slash and a suffix
    /// such as `.json`, and for which `%2F` divides segments.
    fn rivals(&self, method: &Method, path: &[&str]) -> Vec<(usize, &Route)> {
        let parts = path.iter().flat_map(|it| it.split(['/', '\\'])).filter(|it| !it.is_empty());
        let parts = Vec::from_iter(parts.map(str::to_lowercase));
        let mut rivals = self.matching(&self.loose, method, &parts, &|given| {
            let given = given.trim();
            let dots = given.match_indices('.').take_while(|(at, _)| *at <= self.longest_literal);
            dots.filter_map(|(at, _)| given.get(..at)).chain([given]).collect()
        });
        rivals.retain(|(_, route)| {
            mixed(route, &parts).all(|(it, given)| {
                let (lower, given) = (it.to_lowercase(), given.trim());
                let cuts = given
                    .rmatch_indices('.')
                    .take(MAX_SUFFIXES)
                    .filter_map(|(at, _)| given.get(..at));
                cuts.chain([given]).any(|spelling| lower.split(spelling).is_some())
            })
        });
        rivals
    }

    /// `spellings` gives the literals that a segment can stand for.
    fn matching(
        &self,
        root: &Node,
        method: &Method,
        path: &[impl AsRef<str>],
        spellings: &dyn Fn(&str) -> Vec<&str>,
    ) -> Vec<(usize, &Route)> {
        let (mut nodes, mut found) = (vec![root], Vec::<&usize>::new());
        for segment in path.iter().map(AsRef::as_ref) {
            let spellings = spellings(segment);
            for node in std::mem::take(&mut nodes) {
                nodes.extend(spellings.iter().filter_map(|it| node.literals.get(*it)));
                if !segment.is_empty() {
                    nodes.extend(node.any.as_deref());
                    found.extend(&node.open_ended);
                }
            }
        }
        found.extend(nodes.iter().flat_map(|node| &node.ending));
        let routes = found.into_iter().filter_map(|&index| Some((index, self.all.get(index)?)));
        routes.filter(|(_, route)| route.pattern.takes(method)).collect()
    }
}

impl Node {
    fn insert<'a>(
        &mut self,
        segments: impl Iterator<Item = &'a Segment>,
        route: usize,
        spell: fn(&str) -> String,
    ) {
        let mut node = self;
        for segment in segments {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(spell(text)).or_default(),
                Segment::Mixed(_) | Segment::One(_) => node.any.get_or_insert_default(),
                Segment::Rest(_) => return node.open_ended.push(route),
            };
        }
        node.ending.push(route);
    }
}

/// Each mixed segment of a route, with the part of `path` in its place. The tree takes it for any.
fn mixed<'a>(
    route: &'a Route,
    path: &'a [impl AsRef<str>],
) -> impl Iterator<Item = (&'a Mixed, &'a str)> {
    route.pattern.segments.iter().zip(path).filter_map(|(segment, given)| match segment {
        Segment::Mixed(mixed) => Some((mixed, given.as_ref())),
        _ => None,
    })
}

fn segments(path: &str) -> Result<Vec<Cow<'_, str>>, Refusal> {
    if path.contains("//") || path.contains(['\\', ';']) {
        return Err(bad_request("the path has an empty segment, a backslash or a semicolon"));
    }
    let decode = |segment| match percent_decode_str(segment).decode_utf8() {
        Ok(text) if is_dot_segment(&text) => Err(bad_request("the path has a dot segment")),
        Ok(text) if !text.contains(char::is_control) => Ok(text),
        _ => Err(bad_request("the path has a control character, or is not UTF-8")),
    };
    path.strip_prefix('/').unwrap_or(path).split('/').map(decode).collect()
}
