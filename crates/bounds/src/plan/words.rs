//! A plan in plain words, and how a call differs from it.

use sayso_protocol::plan::{CallWords, Glossary};
use sayso_protocol::text::{plain, quoted};
use serde::{Deserialize, Serialize};

use super::argument::{Path, Scalar};
use super::bound::Bound;
use super::{Calls, Fault, Line, Misfit};
use crate::boundary::Boundary;
use crate::constraint::Constraint;
use crate::describe::{alternatives, row};
use crate::money::{self, ONE};
use crate::{Description, Instance, Row};

const LINKS: &str = "A link inside a folder can lead out of it. Only the path is checked.";
/// In a sentence, as against a line's own page.
const SHORT: (usize, usize) = (3, 60);
const WHOLE: (usize, usize) = (usize::MAX, usize::MAX);

/// One line of a plan. Its values are quoted as in a reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanLine {
    /// The API's words for the call, like `Send mail to …`.
    pub title: String,
    /// Its name, if the title lacks that.
    pub call: Option<String>,
    /// Like `Up to 2 times`.
    pub times: String,
    /// One for each bounded argument.
    pub bounds: Vec<Row>,
    /// What is left open, like `subject, body, and anything else`. `None` if nothing is.
    pub open: Option<String>,
    /// The arguments among that.
    pub open_arguments: Vec<String>,
    /// It can cost money, and the line sets no most.
    #[serde(default)]
    pub is_cost_open: bool,
}

impl Instance {
    /// Puts a plan into words, with those of its API for each call. `None` for another type.
    pub fn describe_plan(&self, glossary: &Glossary) -> Option<Description> {
        let calls = self.calls()?;
        let mut description = calls.describe(glossary);
        let lasting = self
            .lifetime()
            .map(|it| format!(", for {}", duration(it.as_secs() / 60)))
            .unwrap_or_default();
        let brief = |(line, words): (&Line, &PlanLine)| {
            // Where and to whom say more than a number or a switch.
            let is_text = |it: &Bound| {
                it.one_of.iter().flatten().all(|it| matches!(it, Scalar::Text(_)))
                    && it.one_of.is_some()
            };
            let first = line
                .bounds
                .iter()
                .filter(|(_, it)| !it.admits(&Scalar::Absent))
                .min_by_key(|(_, it)| (it.prefix.is_none(), !is_text(it)));
            let first = first.map(|(path, it)| format!(" ({}: {})", name(path), it.words(SHORT)));
            format!("{}{}", words.title, first.unwrap_or_default())
        };
        let mut briefs = Vec::from_iter(calls.0.iter().zip(&description.lines).take(3).map(brief));
        briefs.extend((calls.0.len() > 3).then(|| format!("and {} more", calls.0.len() - 3)));
        description.headline = match calls.0.iter().map(|it| it.times).sum() {
            0 => format!("Plans no call that needs approval{lasting}"),
            count => format!("May make {}{lasting}: {}", up_to_calls(count), briefs.join("; ")),
        };
        if calls
            .0
            .iter()
            .flat_map(|it| it.bounds.values())
            .any(|it| it.prefix.as_ref().is_some_and(|it| !it.starts_with("http")))
        {
            description.open.push(LINKS.to_owned());
        }
        Some(description)
    }
}

impl Description {
    /// How many lines of a plan bound nothing.
    pub fn unbounded_lines(&self) -> usize {
        self.lines.iter().filter(|it| it.bounds.is_empty()).count()
    }

    /// Whether a line of a plan can cost any amount.
    pub fn has_open_cost(&self) -> bool {
        self.lines.iter().any(|it| it.is_cost_open)
    }
}

pub(crate) fn of_guardrail(boundary: &Boundary) -> Description {
    let (mut description, mut phrases) = (Calls(Vec::new()).describe(&Glossary::new()), Vec::new());
    for (field, constraint) in boundary.iter() {
        match constraint {
            Constraint::Calls(calls) => {
                description = calls.describe(&Glossary::new());
                let names = Vec::from_iter(
                    calls.0.iter().take(SHORT.0).map(|it| quoted(&it.call, SHORT.1)),
                );
                let more =
                    (calls.0.len() > SHORT.0).then(|| format!("{} more", calls.0.len() - SHORT.0));
                phrases.push(match names.is_empty() {
                    true => "have no call".to_owned(),
                    false => format!(
                        "call only {}",
                        alternatives(names.into_iter().chain(more).collect())
                    ),
                });
            }
            Constraint::Minutes(minutes) => {
                description.rows.push(row(
                    &field.path,
                    "Time",
                    format!("Up to {}", duration(*minutes)),
                ));
                phrases.push(format!("last up to {}", duration(*minutes)));
            }
            _ => {}
        }
    }
    Description {
        headline: format!("Each plan may {}", phrases.join(", and ")),
        lines: Vec::new(),
        ..description
    }
}

impl Calls {
    fn describe(&self, glossary: &Glossary) -> Description {
        let lines = Vec::from_iter(self.0.iter().map(|it| it.describe(glossary.get(&it.call))));
        let rows = lines.iter().enumerate().map(|(index, line)| {
            let bounds = line.bounds.iter().map(|it| format!("{}: {}", it.label, it.words));
            let open = line.open.iter().map(|it| format!("Left open: {it}"));
            let all = Vec::from_iter([line.times.clone()].into_iter().chain(bounds).chain(open));
            row(&format!("boundary.calls[{index}]"), &line.title, all.join(". "))
        });
        Description { headline: String::new(), rows: rows.collect(), open: Vec::new(), lines }
    }
}

impl Line {
    fn describe(&self, words: Option<&CallWords>) -> PlanLine {
        let call = quoted(&self.call, usize::MAX);
        let title = words.map_or_else(|| format!("Call {call}"), |it| plain(&it.title, 300));
        let bound =
            |(path, bound): (&Path, &Bound)| row(&path.written(), &name(path), bound.words(WHOLE));
        let cost = self.cost.iter().map(|it| row("", "Cost", format!("at most {it} each")));
        let known = words.into_iter().flat_map(|it| &it.arguments).filter_map(|it| Path::parse(it));
        let mut open = self.open.clone().unwrap_or_else(|| known.collect());
        open.retain(|it| !self.bounds.contains_key(it));
        let is_whole = |path: &Path| self.bounds.keys().all(|it| !it.is_inside(path));
        let named =
            |it: &Path| if is_whole(it) { name(it) } else { format!("the rest of {}", name(it)) };
        let mut listed = Vec::from_iter(open.iter().map(named));
        let is_cost_open = words.is_some_and(|it| it.is_costing) && self.cost.is_none();
        if is_cost_open {
            listed.insert(0, "how much money it costs".to_owned());
        }
        if self.open.is_none() {
            let has_any = !listed.is_empty() || !self.bounds.is_empty();
            listed.push(if has_any { "anything else" } else { "every value" }.to_owned());
        }
        PlanLine {
            call: (!title.contains(&call)).then(|| self.call.clone()),
            title,
            times: times(self.times),
            is_cost_open,
            bounds: self.bounds.iter().map(bound).chain(cost).collect(),
            open: (!listed.is_empty()).then(|| listed.join(", ")),
            open_arguments: open.iter().filter(|it| is_whole(it)).map(Path::written).collect(),
        }
    }
}

impl Bound {
    fn words(&self, (items, chars): (usize, usize)) -> String {
        let listed = self.one_of.as_deref().map(|all| {
            if all == [Scalar::Absent] {
                return "none".to_owned();
            }
            let more = (all.len() > items).then(|| format!("{} more", all.len() - items));
            format!(
                "only {}",
                alternatives(
                    all.iter().take(items).map(|it| value(it, chars)).chain(more).collect()
                )
            )
        });
        let all = [
            listed,
            self.prefix.as_ref().map(|it| format!("only inside {}", quoted(it, chars))),
            self.at_most.map(|it| format!("no value above {}", money::grouped(it, 0))),
            self.total.map(|it| format!("at most {} in all", money::grouped(it, 0))),
        ];
        Vec::from_iter(all.into_iter().flatten()).join(", and ")
    }
}

pub(super) fn unlisted() -> Misfit {
    Misfit { is_listed: false, words: "The plan has no call of this kind.".to_owned() }
}

pub(super) fn misfit(faults: &[Fault<'_>]) -> Misfit {
    let sentence = |fault: &Fault<'_>| match fault {
        Fault::Argument(path, bound, given) => {
            let seems_inside = matches!((given, &bound.prefix), (Some(Scalar::Text(it)), Some(prefix)) if it.starts_with(&format!("{}/", prefix.trim_end_matches('/'))) && !super::bound::is_under(it, prefix));
            let is_uncounted = bound.largest().is_some()
                && given.as_ref().is_some_and(|it| {
                    matches!(it, Scalar::Text(_)) && super::bound::number(it).is_none()
                });
            let why = match (seems_inside, is_uncounted) {
                (true, _) => ", whose dots or encoding could lead elsewhere",
                (_, true) => ", which is not a plain number within that range",
                _ => "",
            };
            let given = given
                .as_ref()
                .map_or("a value that cannot be checked".to_owned(), |it| value(it, 2 * SHORT.1));
            format!(
                "For {}, the plan allows {}. This call has {given}{why}.",
                name(path),
                bound.words(SHORT)
            )
        }
        Fault::Extra(path) => format!(
            "This call also has {}, which the plan does not.",
            quoted(&path.written(), SHORT.1)
        ),
        Fault::Cost(most, None) => {
            format!("The plan allows at most {most} each. What this call costs is not known.")
        }
        Fault::Cost(most, Some(cost)) => {
            format!("The plan allows at most {most} each. This call costs {cost}.")
        }
        Fault::UsedUp(line) if line.totals().next().is_some() => {
            "This call would go past the count or the total that the plan allows.".to_owned()
        }
        Fault::UsedUp(line) => {
            format!("The plan allows {} like this, and none is left.", up_to_calls(line.times))
        }
    };
    Misfit { is_listed: true, words: Vec::from_iter(faults.iter().take(2).map(sentence)).join(" ") }
}

fn value(value: &Scalar, chars: usize) -> String {
    match value {
        Scalar::Absent => "none".to_owned(),
        Scalar::Flag(flag) => flag.to_string(),
        Scalar::Text(text) => quoted(text, chars),
    }
}

/// The agent chooses it, so anything but one plain word is in quotes.
fn name(path: &Path) -> String {
    let written = path.written();
    let is_plain = written.len() <= 40
        && written.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
    if is_plain { written } else { quoted(&written, usize::MAX) }
}

fn times(count: i64) -> String {
    if count == 1 {
        "Once".to_owned()
    } else {
        format!("Up to {} times", money::grouped(count * ONE, 0))
    }
}

fn up_to_calls(count: i64) -> String {
    if count == 1 {
        "one call".to_owned()
    } else {
        format!("up to {} calls", money::grouped(count * ONE, 0))
    }
}

fn duration(minutes: u64) -> String {
    let (count, unit) = match minutes {
        _ if minutes.is_multiple_of(24 * 60) => (minutes / (24 * 60), "day"),
        _ if minutes.is_multiple_of(60) => (minutes / 60, "hour"),
        _ => (minutes, "minute"),
    };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
