//! The steps of [`verdict`](super::verdict) with no upstream, for the targets in `fuzz/`.

use std::sync::Arc;

use sayso_guard::{Caller, Step};
use serde_json::Value;

use super::{Sources, Unlisted, behaviour, lookup, reason, unlisted};
use crate::request::Inspected;
use crate::route::{Inspection, Need};

pub struct Rehearsal {
    /// The name and the target of each lookup.
    pub lookups: Vec<(String, String)>,
    pub step: Option<Step>,
}

impl Rehearsal {
    /// Goes as far as the request is accepted. Every lookup gets `answer`.
    pub fn of(route: &Inspection, request: &Inspected, caller: &Caller, answer: Value) -> Self {
        let mut lookups = Vec::new();
        let step = || {
            unlisted::refuse_beyond_only(route, request).ok()?;
            let mut sources = Sources::new(route, request, caller).ok()?;
            let answer = Arc::new(answer);
            for (target, wanted_by) in lookup::targets(route, &sources).ok()? {
                lookups.extend(wanted_by.iter().map(|key| (key.0.to_owned(), target.clone())));
                sources.looked_up.extend(wanted_by.iter().map(|key| (*key, Arc::clone(&answer))));
            }
            let (ask, amount) = match &route.need {
                Need::Approval(ask) => {
                    let amount = route.amount.as_ref().map(|it| behaviour::total(it, &sources));
                    (Some(ask), amount.transpose().ok()?)
                }
                Need::Bounds(it, ask) => (ask.as_ref(), behaviour::build(it, &sources).ok()?.1),
            };
            let uncounted = Unlisted::in_request(&sources).places;
            reason::step(ask?, &sources, amount.as_ref(), &uncounted, caller).ok()
        };
        Self { step: step(), lookups }
    }
}
