//! What a plan can name at an API, in the words of its rules.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use sayso_protocol::descriptions::Risk;
use sayso_protocol::plan::{CallWords, Listing, Unplannable};

use super::api::Api;
use super::named::{Kind, NamedRule};
use super::route::{Ask, Branch, Inspection, Treatment};
use super::template::{HTTP_SOURCES, Piece, Selector};

pub const PLAN_TOOL: &str = "sayso_plan";
pub const DONE_TOOL: &str = "sayso_plan_done";
/// A GraphQL field's selection set, as an argument. In some schemas that is where the act is.
pub const SELECTION: &str = "['asks for']";

/// A selector as a plan names it: without `args.`, and with each list standing for its items.
pub fn argument(selector: &Selector) -> Option<String> {
    let inside = selector.written.strip_prefix("args").map(|it| it.trim_start_matches('.'));
    let written =
        inside.or(HTTP_SOURCES.contains(&selector.source.as_str()).then_some(&selector.written))?;
    sayso_bounds::argument_name(written)
}

/// A tool goes by its name alone.
pub fn call_name(kind: Kind, name: &str) -> String {
    if matches!(kind, Kind::Tool | Kind::Field) {
        name.to_owned()
    } else {
        format!("{} {name}", kind.noun())
    }
}

impl Api {
    pub fn listing(&self, call: &str) -> Listing {
        let treatment = self.treatment(call);
        let inspection = match treatment.as_deref() {
            Some(Treatment::Judged(inspection)) => inspection,
            Some(Treatment::Safe) => return Listing::Unplannable(Unplannable::Unasked),
            _ => return Listing::Unplannable(Unplannable::Unknown),
        };
        let asking =
            Vec::from_iter(inspection.branches.iter().filter_map(|it| Some((it, it.ask()?))));
        let plannable = Vec::from_iter(asking.iter().filter(|(_, ask)| self.is_plannable(ask)));
        if plannable.is_empty() {
            return Listing::Unplannable(if asking.is_empty() {
                Unplannable::Unasked
            } else {
                Unplannable::EveryTime
            });
        }
        let mut titles = Vec::from_iter(plannable.iter().map(|(_, ask)| title(ask)));
        titles.dedup();
        let scopes = Vec::from_iter(plannable.iter().map(|(_, ask)| ask.scope.as_str()));
        let read = plannable.iter().flat_map(|(branch, ask)| arguments(branch, ask));
        let segments = inspection.name.split('{').skip(1).filter_map(|it| it.split_once('}'));
        let of_path = segments.map(|(name, _)| format!("path.{}", name.trim_start_matches('*')));
        let selection = (self.mcp.is_none() && !call.contains('/')).then(|| SELECTION.to_owned());
        Listing::Call(CallWords {
            title: titles.join(", or "),
            scope: scopes.join(" ").parse().unwrap_or_default(),
            is_http: self.mcp.is_none() && call.contains('/'),
            is_costing: plannable.iter().any(|(it, _)| it.is_costing()),
            arguments: BTreeSet::from_iter(read.chain(of_path).chain(selection))
                .into_iter()
                .collect(),
        })
    }

    /// Whether the gateway answers this tool itself. Only a rule for `sayso_plan` by name hides the two.
    pub fn has_own_tool(&self, name: &str) -> bool {
        let is_hidden = |rule: &NamedRule| rule.is_hidden() && !rule.pattern.is_prefix;
        [PLAN_TOOL, DONE_TOOL].contains(&name)
            && self
                .mcp
                .as_ref()
                .is_some_and(|it| !it.rules.find(Kind::Tool, PLAN_TOOL).is_some_and(is_hidden))
    }

    pub fn is_plannable(&self, ask: &Ask) -> bool {
        !ask.is_every_time
            && self.scopes.get(&ask.scope).is_some_and(|it| it.risk != Some(Risk::High))
    }

    /// A line names a call, and so covers each of its rules. The page of a step shows only one.
    pub fn has_one_plannable_rule(&self, inspection: &Inspection) -> bool {
        inspection
            .branches
            .iter()
            .filter(|it| it.ask().is_some_and(|it| self.is_plannable(it)))
            .count()
            == 1
    }

    /// The other calls with the same scope whose rules name the same telling arguments.
    pub fn siblings(&self, own: &Inspection, ask: &Ask) -> Vec<String> {
        let is_like = |it: &Arc<Inspection>| {
            let is_alike = |other: &Ask| {
                other.scope == ask.scope && other.telling == ask.telling && self.is_plannable(other)
            };
            let are_alike =
                it.branches.iter().all(|it| !it.is_costing() && it.ask().is_some_and(is_alike));
            ask.telling.is_some()
                && it.branches.len() == 1
                && it.name != own.name
                && are_alike
                && matches!(self.listing(&it.name), Listing::Call(_))
        };
        self.inspections()
            .filter(|it| !it.name.ends_with('*') && is_like(it))
            .map(|it| it.name.clone())
            .take(10)
            .collect()
    }

    fn treatment(&self, call: &str) -> Option<Cow<'_, Treatment>> {
        let Some(mcp) = &self.mcp else {
            let field = self
                .graphql
                .as_ref()
                .filter(|_| !call.contains('/'))
                .and_then(|it| it.rules.find(Kind::Field, call));
            let route = self.routes.iter().find(|it| it.pattern.to_string() == call);
            return route
                .map(|it| &it.treatment)
                .or(field.map(|it| &it.treatment))
                .map(Cow::Borrowed);
        };
        let named = |kind: Kind| Some((kind, call.strip_prefix(kind.noun())?.strip_prefix(' ')?));
        let (kind, name) =
            named(Kind::Prompt).or(named(Kind::Resource)).unwrap_or((Kind::Tool, call));
        match mcp.rules.find(kind, name) {
            _ if [PLAN_TOOL, DONE_TOOL].contains(&call) => Some(Cow::Owned(Treatment::Safe)),
            // Anyone can ask, so a hidden one is like one that does not exist.
            Some(rule) if !rule.is_hidden() => Some(Cow::Borrowed(&rule.treatment)),
            _ => (kind != Kind::Resource)
                .then(|| Cow::Owned(NamedRule::unruled(kind, name).treatment)),
        }
    }
}

impl Branch {
    fn is_costing(&self) -> bool {
        self.amount.is_some() || self.bounds().is_some_and(|it| it.amount.is_some())
    }
}

/// Its reason, with a gap for each value.
fn title(ask: &Ask) -> String {
    let words = ask
        .reason
        .0
        .iter()
        .map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "…" });
    Vec::from_iter(String::from_iter(words).split_whitespace()).join(" ")
}

fn arguments(branch: &Branch, ask: &Ask) -> Vec<String> {
    let shown =
        branch.show.iter().map(|(selector, _)| selector).chain(branch.only.iter().flatten());
    let read =
        ask.reason.selectors().chain(shown).chain(branch.counted_selectors()).filter_map(argument);
    read.chain(ask.telling.iter().flat_map(|it| it.keys().cloned())).collect()
}
