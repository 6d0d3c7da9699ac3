//! The `calls` of a plan: lines that each name a call, how often it may be made, and bounds on its arguments.

mod argument;
mod bound;
mod subset;
pub(crate) mod words;

use std::collections::BTreeMap;
use std::sync::Arc;

use sayso_protocol::plan::Glossary;
use sayso_protocol::plan::PLAN_TYPE;
use serde_json::{Value, json};

use self::argument::{Path, Scalar};
pub use self::argument::{argument_name, arguments_by_name};
use self::bound::Bound;
pub use self::bound::is_under;
use crate::boundary::Boundary;
use crate::constraint::Constraint;
use crate::constraint::limit::{Limit, Reach, Unit};
use crate::constraint::list::List;
use crate::error::excerpt;
use crate::instance::common::{ACTIONS, LOCATIONS};
use crate::money::ONE;
use crate::read::{self, Object};
use crate::{Behaviour, Charge, Fact, Instance, Invalid, MAX_LIST_ITEMS, Money};

/// A week.
pub const MAX_PLAN_MINUTES: u64 = 7 * 24 * 60;
/// Of one line.
pub const MAX_TIMES: u64 = 1_000_000;
const MAX_LINES: usize = 50;
const MAX_SELECTOR_CHARS: usize = 120;
/// The name of the fact, and of the action.
const CALL: &str = "call";

/// One call of an API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// A tool's name, or a route's `match`.
    pub name: String,
    /// An object.
    pub arguments: Arc<Value>,
    /// Its arguments are below `path`, `query`, `body` and `header`.
    pub is_http: bool,
}

/// Why a plan does not cover a call.
#[derive(Clone, Debug)]
pub struct Misfit {
    /// A line names the call.
    pub is_listed: bool,
    /// For the person, with values quoted as in a reason.
    pub words: String,
}

#[derive(Clone)]
pub(crate) struct Calls(Vec<Line>);

#[derive(Clone)]
struct Line {
    call: String,
    times: i64,
    bounds: BTreeMap<Path, Bound>,
    /// The other arguments that a call may have. `None` is any.
    open: Option<Vec<Path>>,
    /// Of each call.
    cost: Option<Money>,
}

/// Why one line does not cover a call of its name.
enum Fault<'a> {
    /// With `None`, the value cannot be told.
    Argument(&'a Path, &'a Bound, Option<Scalar>),
    Extra(Path),
    /// With `None`, the call has no amount.
    Cost(&'a Money, Option<Money>),
    UsedUp(&'a Line),
}

impl From<Call> for Behaviour {
    fn from(call: Call) -> Self {
        Self::new(PLAN_TYPE, CALL).fact(CALL, Fact::Call(call))
    }
}

impl Instance {
    /// As [`evaluate`](Self::evaluate) for a plan, without the lines that the ledger has found used up.
    #[doc(hidden)]
    pub fn fit(&self, behaviour: &Behaviour, used_up: &[usize]) -> Result<Vec<Charge>, Misfit> {
        let calls = self.calls().filter(|_| self.check_common(behaviour).is_ok());
        calls.ok_or_else(words::unlisted)?.fit(behaviour, used_up)
    }

    /// For a plan, the first bound that its API could not apply, and that a page would therefore show in vain.
    #[doc(hidden)]
    pub fn idle_bound(&self, glossary: &Glossary) -> Option<String> {
        self.calls()?.0.iter().enumerate().find_map(|(index, line)| {
let (words, call) = (glossary.get(&line.call)?, excerpt(&line.call));
let mut paths = line.bounds.keys().chain(line.open.iter().flatten());
match paths.find(|it| words.is_http && !it.is_of_request()) {
Some(path) => Some(format!("`calls[{index}]`: say where `{0}` is, as in `body.{0}`, `path.{0}` or `query.{0}`", path.written())),
None => (line.cost.is_some() && !words.is_costing).then(|| format!("`calls[{index}].cost`: the rule for `{call}` counts no money; bound the argument that has the amount, with `at_most` or `total`")),
}})
    }

    /// For a plan, the call of each line, with the arguments that it names.
    pub fn planned_calls(&self) -> Vec<(&str, Vec<String>)> {
        let lines = self.calls().into_iter().flat_map(|it| &it.0);
        lines
            .map(|it| {
                (
                    it.call.as_str(),
                    it.bounds.keys().chain(it.open.iter().flatten()).map(Path::written).collect(),
                )
            })
            .collect()
    }

    fn calls(&self) -> Option<&Calls> {
        if let Constraint::Calls(calls) = self.boundary().get("calls")? {
            Some(calls)
        } else {
            None
        }
    }
}

/// What a plan needs beyond its fields' own forms.
pub(crate) fn check(boundary: &Boundary, common: &BTreeMap<&str, List>) -> Result<(), Invalid> {
    if boundary.get("calls").is_none() {
        Err(Invalid::new("boundary.calls", "is required"))
    } else if common.get(LOCATIONS).is_some_and(|it| it.items.len() > 1) {
        Err(Invalid::new(LOCATIONS, "of a plan must name one API, as its calls are that API's"))
    } else if common.get(ACTIONS).is_some_and(|it| !it.admits(CALL)) {
        Err(Invalid::new(ACTIONS, format!("of a plan must include `{CALL}`")))
    } else {
        match common.keys().find(|it| ![ACTIONS, LOCATIONS].contains(it)) {
            Some(other) => Err(Invalid::new(other, "means nothing in a plan; leave it out")),
            None => Ok(()),
        }
    }
}

impl Calls {
    pub(crate) fn read(value: &Value, path: &str) -> Result<Self, Invalid> {
        let lines = value.as_array().filter(|it| it.len() <= MAX_LINES);
        let problem = || Invalid::new(path, format!("must be a list of at most {MAX_LINES} calls"));
        let line = |(index, line)| Line::read(line, &format!("{path}[{index}]"));
        lines.ok_or_else(problem)?.iter().enumerate().map(line).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn limits(&self) -> Vec<Charge> {
        self.0.iter().enumerate().flat_map(|(index, line)| line.charges(index, 0, |_| 0)).collect()
    }

    /// Of the lines that fit, the one with most bounds pays, which leaves the wider ones for other calls.
    pub(crate) fn fit(
        &self,
        behaviour: &Behaviour,
        used_up: &[usize],
    ) -> Result<Vec<Charge>, Misfit> {
        let Some(Fact::Call(call)) = behaviour.get(CALL) else { return Err(words::unlisted()) };
        let mut named =
            Vec::from_iter(self.0.iter().enumerate().filter(|(_, it)| it.call == call.name));
        named.sort_by_key(|(_, it)| std::cmp::Reverse(it.bounds.len()));
        let mut misses = Vec::new();
        for (index, line) in named {
            match line.faults(call, behaviour.money()) {
                faults if !faults.is_empty() => misses.push(faults),
                _ if used_up.contains(&index) => misses.insert(0, vec![Fault::UsedUp(line)]),
                _ => return Ok(line.charges(index, ONE, |path| sum(path, call))),
            }
        }
        Err(misses
            .iter()
            .min_by_key(|it| it.len())
            .map_or_else(words::unlisted, |it| words::misfit(it)))
    }
}

fn sum(path: &Path, call: &Call) -> i64 {
    let values = path.values(&call.arguments, call.is_http).unwrap_or_default();
    values.iter().filter_map(bound::number).fold(0, i64::saturating_add)
}

impl Line {
    fn read(value: &Value, path: &str) -> Result<Self, Invalid> {
        let object = Object::new(value, path, &["call", "times", "where", "open", "cost"])?;
        let cost = |value, path: &str| {
            read::string(value, path)?.parse().map_err(|why| Invalid::new(path, why))
        };
        Ok(Self {
            call: object.required("call", read::string)?.to_owned(),
            times: object
                .optional("times", |it, path| read::whole(it, path, MAX_TIMES))?
                .unwrap_or(1) as i64,
            bounds: object.optional("where", bounds)?.unwrap_or_default(),
            open: object.optional("open", open)?,
            cost: object.optional("cost", cost)?,
        })
    }

    fn faults<'a>(&'a self, call: &Call, cost: Option<&Money>) -> Vec<Fault<'a>> {
        let mut faults = Vec::new();
        for (path, bound) in &self.bounds {
            match path.values(&call.arguments, call.is_http) {
                None => faults.push(Fault::Argument(path, bound, None)),
                Some(values) => {
                    let misfit = values.into_iter().find(|it| !bound.admits(it));
                    faults.extend(misfit.map(|it| Fault::Argument(path, bound, Some(it))));
                }
            }
        }
        let mut extra = None;
        if self.open.is_some() {
            argument::visit(&call.arguments, &mut |path, _| {
                if extra.is_none() && !self.allows(path) {
                    extra = Some(Fault::Extra(path.clone()));
                }
            });
        }
        let excess = self.cost.as_ref().filter(|most| cost.is_none_or(|it| it.exceeds(most)));
        faults.extend(extra.into_iter().chain(excess.map(|most| Fault::Cost(most, cost.cloned()))));
        faults
    }

    /// Whether a call may have this argument at all.
    fn allows(&self, path: &Path) -> bool {
        self.open.as_ref().is_none_or(|open| {
            self.bounds.contains_key(path) || open.iter().any(|it| path.is_inside(it))
        })
    }

    fn totals(&self) -> impl Iterator<Item = (&Path, i64)> {
        self.bounds.iter().filter_map(|(path, bound)| Some((path, bound.total?)))
    }

    fn charges(&self, index: usize, calls: i64, sum: impl Fn(&Path) -> i64) -> Vec<Charge> {
        let charge = |field, amount, limit, noun: [&str; 2]| {
            let unit = Unit::Things(noun.map(str::to_owned));
            let source = Limit { millionths: limit, unit, reach: Reach::Total, period: None };
            Charge { field, period: None, amount, limit, source }
        };
        let totals = self.totals().map(|(path, total)| {
            charge(format!("calls[{index}].{}", path.written()), sum(path), total, ["", ""])
        });
        let times = charge(format!("calls[{index}]"), calls, self.times * ONE, ["call", "calls"]);
        [times].into_iter().chain(totals).collect()
    }
}

fn selector(written: &str, path: &str) -> Result<Path, Invalid> {
    let parsed = Path::parse(written)
        .filter(|it| it.written().chars().count() <= MAX_SELECTOR_CHARS && !written.contains('@'));
    parsed.ok_or_else(|| {
        let problem = "must name an argument, like `to` or `edits[*].path`; a bound holds for every item of a list";
        Invalid::new(path, problem)
    })
}

fn bounds(value: &Value, path: &str) -> Result<BTreeMap<Path, Bound>, Invalid> {
    let members = value.as_object().filter(|it| it.len() <= MAX_LIST_ITEMS);
    let problem =
        format!("must be an object with the bounds of at most {MAX_LIST_ITEMS} arguments");
    let mut bounds = BTreeMap::new();
    for (name, bound) in members.ok_or_else(|| Invalid::new(path, problem))? {
        let path = format!("{path}.{}", excerpt(name));
        if bounds.insert(selector(name, &path)?, Bound::read(bound, &path)?).is_some() {
            return Err(Invalid::new(&path, "is bounded twice; join the two"));
        }
    }
    Ok(bounds)
}

fn open(value: &Value, path: &str) -> Result<Vec<Path>, Invalid> {
    let names = value.as_array().filter(|it| it.len() <= MAX_LIST_ITEMS);
    let problem = format!("must be a list of at most {MAX_LIST_ITEMS} arguments");
    let names = names.ok_or_else(|| Invalid::new(path, problem))?;
    names.iter().map(|it| selector(read::string(it, path)?, path)).collect()
}

/// Plain enough for every model's tools: no references, and one type for each value.
pub(crate) fn json_schema() -> Value {
    let scalar = json!({"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}, {"type": "null"}]});
    let bound = json!({"type": "object", "additionalProperties": false, "properties": {
        "one_of": {"type": "array", "items": scalar, "description": "The only values allowed. With null, the argument can be left out."},
        "prefix": {"type": "string", "description": "A folder or URL that the value is inside."},
        "at_most": {"type": "number", "description": "The most that each value may be. Use total to bound a sum."},
        "total": {"type": "number", "description": "The most over all calls of this line."},
    }});
    let line = json!({"type": "object", "additionalProperties": false, "required": ["call"], "properties": {
        "call": {"type": "string", "description": "A tool's name, or a route like `POST /orders`."},
        "times": {"type": "integer", "minimum": 1, "maximum": MAX_TIMES, "description": "How often it may be made. 1 by default."},
        "where": {"type": "object", "additionalProperties": bound, "description": "Bounds, by argument: `to`, `edits[*].path`. Of a list, every item must fit."},
        "open": {"type": "array", "items": {"type": "string"}, "description": "The only other arguments that a call may have. Any by default."},
        "cost": {"type": "string", "description": "The most that one call may cost, like `20.00 USD`."},
    }});
    json!({"type": "array", "items": line, "maxItems": MAX_LINES})
}
