//! What is valid in an API's configuration, and probably a mistake.

use std::sync::Arc;

use sayso_bounds::Behaviour;
use sayso_db::Clock;

use super::api::Api;
use super::confinement::{Confinement, Support};
use super::route::{Inspection, Need};

impl Api {
    pub fn warnings(&self, clock: &Clock) -> Vec<String> {
        let mut warnings = self.foreign_parameters();
        warnings.extend(self.weak_confinement());
        warnings.extend(self.useless_default_work(clock));
        warnings.extend(self.idle_denied_actions());
        warnings.extend(self.missing_budget());
        warnings.extend(self.idle_rules());
        warnings.extend(self.members().iter().filter_map(Self::weak_confinement));
        let unusable = self.group().into_iter().flat_map(|it| &it.unusable);
        warnings.extend(
            unusable.map(|(name, why)| {
                format!("the server {name} is left out of {}: {why}", self.name)
            }),
        );
        warnings
    }

    fn idle_rules(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Inspection { name, branches, .. } in self.inspections().map(Arc::as_ref) {
            for (branch, number) in branches.iter().zip(1..) {
                let follows = |wanted| branch.when.iter().any(|own| own.implies(wanted));
                let mut earlier = branches.iter().zip(1..number);
                let earlier =
                    earlier.find(|(it, _)| !it.is_safe_for_listed() && it.when.iter().all(follows));
                let why = match (branch.when.iter().find(|it| it.is_impossible()), earlier) {
                    (Some(condition), _) => format!("no value fits {condition}; correct it"),
                    (_, Some((_, earlier))) => {
                        format!("rule {earlier} takes all that it would; move it before that")
                    }
                    _ => continue,
                };
                warnings.push(format!(
                    "rule {number} for `{name}` of {} can never apply: {why}",
                    self.name
                ));
            }
        }
        warnings
    }

    fn idle_denied_actions(&self) -> impl Iterator<Item = String> {
        let is_idle = |action: &&String| self.bounds().all(|(_, it)| it.fixed.action() != *action);
        self.denied_actions.iter().filter(is_idle).map(|action| {
            format!(
                "`{action}` in the `denied_actions` of {} denies nothing, as no `bounded` table \
                 there has that `action`; spell both alike, in the same case",
                self.name
            )
        })
    }

    /// Calls are held for clients that know nothing of Sayso, and those cannot ask for a work.
    fn missing_budget(&self) -> Option<String> {
        if self.hold.is_none() || self.default_work.is_some() {
            return None;
        }
        let (name, _) = self.branches().find(|(_, it)| match &it.need {
            Need::Bounds(_, ask) => !ask.as_ref().is_some_and(|ask| ask.beyond_budget),
            Need::Nothing | Need::Approval(_) => false,
        })?;
        Some(format!(
            "`{name}` of {} is bounded, so a client that cannot ask for a work is always refused \
             there; add [api.default_work], or `beyond_budget = true` to its `ask`",
            self.name
        ))
    }

    fn foreign_parameters(&self) -> Vec<String> {
        let of_routes = self.routes.iter().flat_map(|route| {
            route.pattern.foreign_parameters().map(move |(text, name)| {
                format!(
                    "in the route `{}` of {}, `{text}` matches only that very text; for any \
                     segment, write `{{{name}}}`",
                    route.pattern, self.name
                )
            })
        });
        of_routes.collect()
    }

    fn weak_confinement(&self) -> Option<String> {
        let program = self.mcp.as_ref()?.program.as_ref()?;
        let problem = match (&program.confinement, Confinement::support()) {
            (None, Support::OtherSystem) => {
                "can read Sayso's keys and database, as only Linux confines a program; start it \
                 through a container, or run Sayso on Linux"
            }
            (None, _) => "can read Sayso's keys and database; remove `dangerously_unconfined`",
            (Some(_), Support::Files) => "can stop Sayso with a signal; Linux 6.12 prevents that",
            (Some(_), _) => return None,
        };
        Some(format!("the `command` of {} {problem}", self.name))
    }

    /// Supposes that whatever comes from the request is within the bounds.
    fn useless_default_work(&self, clock: &Clock) -> Option<String> {
        let work = self.default_work.as_ref()?;
        let refusals = self.bounds().map(|(name, bounds)| {
            let fixed = bounds.fixed.clone().location(self.resource.clone());
            let behaviour = bounds.varying().into_iter().fold(fixed, Behaviour::not_applicable);
            work.evaluate(&behaviour, clock.now()).err().map(|why| format!("for `{name}`, {why}"))
        });
        let first = refusals.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        Some(format!(
            "the `default_work` of {} covers nothing that is bounded there: {first}; make it agree \
             with that `bounded` table",
            self.name
        ))
    }
}
