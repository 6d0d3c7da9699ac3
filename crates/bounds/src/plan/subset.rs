//! Whether one plan is within another: each of its lines has a place in a line of the other, and
//! those that share a place fit its counts and totals together.

use super::{Calls, Line};
use crate::Invalid;
use crate::error::excerpt;

/// Placing lines is bin packing. Real plans take one step for each line.
const MAX_STEPS: usize = 10_000;

impl Calls {
    pub(crate) fn within(&self, outer: &Self, path: &str) -> Result<(), Invalid> {
        let mut places = Vec::new();
        for (index, line) in self.0.iter().enumerate() {
            let fitting = outer.0.iter().enumerate().filter(|(_, it)| line.within(it));
            let mut needs = Vec::from_iter(fitting.map(|(at, it)| (at, line.needs_of(it))));
            needs.sort_by_key(|(at, _)| *at != index);
            if needs.is_empty() {
                let call = excerpt(&line.call);
                let problem = match outer.0.iter().any(|it| it.call == line.call) {
                    true => format!(
                        "must bound `{call}` at least as tightly as the bounds that this must fit"
                    ),
                    false => {
                        format!("names `{call}`, which the bounds that this must fit do not allow")
                    }
                };
                return Err(Invalid::new(&format!("{path}[{index}]"), problem));
            }
            places.push(needs);
        }
        let mut room = Vec::from_iter(outer.0.iter().map(|it| it.needs_of(it)));
        if place(&places, &mut room, &mut { MAX_STEPS }) {
            return Ok(());
        }
        Err(Invalid::new(
            path,
            "must have no more `times`, and no greater `total`, than the bounds that this must fit",
        ))
    }
}

impl Line {
    fn within(&self, outer: &Self) -> bool {
        let is_as_tight = |(path, outer)| self.bounds.get(path).is_some_and(|it| it.within(outer));
        let has_no_more = |own: &Vec<_>| {
            let outer_open = outer.open.iter().flatten();
            self.bounds.keys().all(|it| outer.allows(it))
                && own
                    .iter()
                    .all(|it: &super::Path| outer_open.clone().any(|outer| it.is_inside(outer)))
        };
        self.call == outer.call
            && outer.bounds.iter().all(is_as_tight)
            && (outer.open.is_none() || self.open.as_ref().is_some_and(has_no_more))
            && outer
                .cost
                .as_ref()
                .is_none_or(|most| self.cost.as_ref().is_some_and(|it| !it.exceeds(most)))
    }

    /// What it takes of the calls of `outer`, and of each of its totals.
    fn needs_of(&self, outer: &Self) -> Vec<i64> {
        let total = |(path, _)| self.bounds.get(path).and_then(|it| it.total).unwrap_or(i64::MAX);
        [self.times].into_iter().chain(outer.totals().map(total)).collect()
    }
}

/// `lines` has, for each line, the outer ones that could take it, with what it needs of each.
fn place(lines: &[Vec<(usize, Vec<i64>)>], room: &mut [Vec<i64>], steps: &mut usize) -> bool {
    let Some((first, rest)) = lines.split_first() else { return true };
    first.iter().any(|(at, needs)| {
        let Some(left) = room.get_mut(*at).filter(|_| *steps > 0) else { return false };
        *steps -= 1;
        let after = Vec::from_iter(left.iter().zip(needs).map(|(left, need)| left - need));
        if after.iter().any(|it| *it < 0) {
            return false;
        }
        let before = std::mem::replace(left, after);
        let is_placed = place(rest, room, steps);
        room.iter_mut().skip(*at).take(1).for_each(|it| it.clone_from(&before));
        is_placed
    })
}
