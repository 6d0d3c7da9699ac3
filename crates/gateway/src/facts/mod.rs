//! From the values in a request, and those looked up for it, to a rule for the guard.

mod behaviour;
mod fields;
mod lookup;
mod reason;
#[cfg(feature = "fuzzing")]
pub mod rehearsal;
mod sources;
mod template;
mod unlisted;

pub use lookup::{Argument, Informant, Lookup, NotFound, RESERVED};
use sayso_bounds::Money;
use sayso_guard::internal::Threshold;
use sayso_guard::{Bounded, Refusal, Rule};
use sources::{Missing, Sources};
pub use template::{Piece, Selector, Template};
use unlisted::Unlisted;

use crate::request::{Inspected, bad_request};
use crate::route::{Ask, Inspection, Need};

/// The sources in an HTTP request. Each lookup adds one, and `lines` adds [`LINE`].
pub const HTTP_SOURCES: [&str; 4] = ["path", "query", "body", "header"];
/// The one source in an MCP call.
pub const ARGS: &str = "args";
/// What an MCP client gives when the server asks it for more.
pub const INPUT: &str = "client_input";
pub const CALLER: &str = "caller";
pub const LINE: &str = "line";
/// Stands in a reason for the total.
pub const AMOUNT: &str = "amount";

pub struct Verdict {
    pub rule: Rule,
    /// The client has given input that a person must see before the server does.
    pub has_unlisted_input: bool,
}

pub async fn verdict(
    route: &Inspection,
    request: &Inspected,
    link: &impl Informant,
) -> Result<Verdict, Refusal> {
    let caller = link.caller();
    // The draft gives 403 to a behaviour that cannot be mapped to an instance.
    let refuse = |Missing(problem)| match route.need {
        Need::Approval(_) => bad_request(problem),
        Need::Bounds(..) => Refusal::out_of_bounds(format!(
            "{problem}; correct the request, as no budget can cover it"
        )),
    };
    unlisted::refuse_beyond_only(route, request)?;
    let mut sources = Sources::new(route, request, caller).map_err(refuse)?;
    let (in_request, in_input) =
        (Unlisted::in_request(&sources), Unlisted::in_input(route, request));
    let is_too_many = route.is_counted() && (in_request.is_too_many() || in_input.is_too_many());
    if is_too_many || matches!(route.need, Need::Bounds(_, None)) {
        in_request.refuse().and(in_input.refuse())?;
    }
    let wanted = lookup::targets(route, &sources).map_err(refuse)?;
    lookup::fetch(wanted, link, &mut sources, refuse).await?;

    let has_unlisted_input = !in_input.is_empty();
    let has_unlisted = has_unlisted_input || !in_request.is_empty();
    let mut uncounted = in_request.places;
    if route.is_counted() {
        uncounted.add(in_input.places);
    }
    let step = |ask, amount: Option<&Money>| {
        reason::step(ask, &sources, amount, &uncounted, caller).map_err(refuse)
    };
    let is_due = |ask: &Ask, amount: Option<&Money>| match ask.above.as_ref().zip(amount) {
        _ if has_unlisted => true,
        Some((above, amount)) => amount.exceeds(above),
        None => !ask.beyond_budget,
    };
    let rule = match &route.need {
        Need::Approval(ask) => {
            let amount = route.amount.as_ref().map(|it| behaviour::total(it, &sources));
            let amount = amount.transpose().map_err(refuse)?;
            let (step, is_due) = (step(ask, amount.as_ref())?, is_due(ask, amount.as_ref()));
            match amount.zip(ask.per_day.as_ref()).filter(|_| !is_due) {
                Some((amount, per_day)) => {
                    Rule::below(Threshold::new(&route.shape, &amount, per_day), step)
                }
                None => Rule::ask(step),
            }
        }
        Need::Bounds(bounds, ask) => {
            let (behaviour, amount) = behaviour::build(bounds, &sources).map_err(refuse)?;
            let mut bounded = Bounded::new(&bounds.profile_name, behaviour);
            let is_due = |ask| is_due(ask, amount.as_ref());
            if let Some(ask) = ask.as_ref().filter(|ask| ask.beyond_budget || is_due(ask)) {
                let facts = bounds.facts.iter().map(|(_, _, template)| template);
                let step = reason::depending_on(step(ask, amount.as_ref())?, facts, &sources);
                if ask.beyond_budget {
                    bounded = bounded.or_ask(step.clone());
                }
                if is_due(ask) {
                    bounded = bounded.and_ask(step);
                }
            }
            Rule::bounded(bounded)
        }
    };
    Ok(Verdict { rule, has_unlisted_input })
}
