//! Fields that a rule does not know. Any of them, such as a tip, can change what a request costs.

use sayso_guard::Refusal;
use sayso_protocol::text;
use serde_json::Value;

use super::fields::{self, Places};
use super::sources::{Inspected, Sources};
use crate::rules::headers::bad_request;
use crate::rules::route::{Branch, Need};
use crate::rules::template::Selector;

const MAX_NAME_BYTES: usize = 200;
/// Among more, a person would miss the one that costs something.
const MAX_UNLISTED: usize = 50;

/// The values that are left over, and the name of the first.
#[derive(Default)]
pub struct Unlisted {
    pub places: Places,
    pub first: Option<String>,
    count: usize,
}

impl Unlisted {
    /// Those of the request itself, on a rule that counts it.
    pub fn in_request(sources: &Sources<'_>) -> Self {
        let is_judged = sources.route.is_counted() && !sources.route.allows_unlisted;
        if is_judged { Self::beyond_rule(sources) } else { Self::default() }
    }

    /// Those of the request itself that the rule neither reads nor lists.
    pub fn beyond_rule(sources: &Sources<'_>) -> Self {
        let Sources { route, request, .. } = sources;
        let read = route.counted_selectors();
        let mut known = listed(route, request);
        for selector in &read {
            let found = sources.all_lines().into_iter().flat_map(|it| sources.found(selector, it));
            // A rule reads nothing out of an object that it selects whole.
            known.extend(found.filter(|it| !it.is_object() && !it.is_array()));
        }
        // Below a threshold nobody reads the reason. A name in it says whom an amount is for, but a
        // number may multiply that amount.
        if let Need::Approval(ask) = &route.need {
            let named = ask.reason.selectors().flat_map(|selector| {
                sources.all_lines().into_iter().flat_map(move |it| sources.found(selector, it))
            });
            let is_name =
                |it: &str| !it.trim_start_matches([' ', '+', '.']).starts_with(char::is_numeric);
            known.extend(named.filter(|it| it.as_str().is_some_and(is_name)));
        }
        known.extend(&request.input);
        Self::outside(request, &known, &read)
    }

    /// Those that the client gave once the call had begun, which nobody has seen.
    pub fn in_input(route: &Branch, request: &Inspected) -> Self {
        if route.allows_unlisted || request.input.is_none() {
            return Self::default();
        }
        let mut known = listed(route, request);
        known.extend([&request.query, &request.body, &request.header]);
        Self::outside(request, &known, &[])
    }

    fn outside(request: &Inspected, known: &Places, read: &[&Selector]) -> Self {
        let mut unlisted = Self::default();
        fields::parts(request).for_each(|(name, value)| unlisted.visit(name, value, known, read));
        unlisted
    }

    fn visit(&mut self, name: &str, value: &Value, known: &Places, read: &[&Selector]) {
        let is_read_list = || value.is_array() && read.iter().any(|it| it.goes_into(name));
        if known.has(value) {
            return;
        }
        // A name is repeated in each of its items.
        let short = name.get(..name.floor_char_boundary(MAX_NAME_BYTES)).unwrap_or_default();
        let mut inside = fields::children(short, value).peekable();
        if inside.peek().is_some() {
            inside.for_each(|(name, it)| self.visit(&name, it, known, read));
        } else if !is_read_list() {
            self.places.extend([value]);
            self.count += 1;
            self.first.get_or_insert_with(|| text::plain(name, 60));
        }
    }

    pub fn is_too_many(&self) -> bool {
        self.count > MAX_UNLISTED
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub fn refuse(&self) -> Result<(), Refusal> {
        let Some(name) = &self.first else { return Ok(()) };
        let key = if name.starts_with("header.") { "headers` or `ignored_headers" } else { "only" };
        Err(bad_request(format!(
            "this route does not take `{name}`; leave it out, or have the operator list it in `{key}`"
        )))
    }
}

/// The path is in the rule's `match`.
fn listed(route: &Branch, request: &Inspected) -> Places {
    let mut places = Places::of(request, route.only.as_deref().unwrap_or_default());
    let headers = request.header.as_object().into_iter().flatten();
    let known = headers.filter(|(name, _)| !request.unknown_headers.contains(name));
    places.extend(known.map(|(_, value)| value).chain([&request.path]));
    places
}

/// On a rule that only asks, `only` lists all that its request may have.
pub fn refuse_beyond_only(route: &Branch, request: &Inspected) -> Result<(), Refusal> {
    let is_for_request =
        |only: &Vec<Selector>| only.is_empty() || only.iter().any(|it| !it.is_input());
    if !matches!(route.need, Need::Approval(_)) || !route.only.as_ref().is_some_and(is_for_request)
    {
        return Ok(());
    }
    let mut known = listed(route, request);
    known.extend(request.input.iter().chain([&request.header]));
    // What goes into its amount is known as well.
    let read = if route.amount.is_some() { route.counted_selectors() } else { Vec::new() };
    known.extend(
        read.into_iter()
            .flat_map(|it| request.select(it))
            .filter(|it| !it.is_object() && !it.is_array()),
    );
    Unlisted::outside(request, &known, &[]).refuse()
}
