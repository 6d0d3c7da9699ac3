//! Choosing among the rules that share a `match`. The first that fits applies. One of which that
//! cannot be told stays in the running, so that doubt never leads to a weaker rule.

use http::StatusCode;
use sayso_guard::Refusal;
use serde_json::Value;

use super::lookup::{self, Answers, LookupSource};
use super::sources::{Inspected, Sources};
use super::unlisted::Unlisted;
use crate::rules::condition::{Condition, Test};
use crate::rules::headers::bad_request;
use crate::rules::route::{Branch, Inspection, Need};

/// With the reason, which has none of the request's values.
pub enum Fit {
    Yes,
    No(String),
    Unknown(String),
}

pub struct Choice<'a> {
    pub inspection: &'a Inspection,
    /// For each rule, up to the first that fits.
    pub fits: Vec<Fit>,
    pub chosen: Option<&'a Branch>,
}

pub async fn choose<'a>(
    inspection: &'a Inspection,
    request: &Inspected,
    link: &impl LookupSource,
    answers: &mut Answers,
) -> Result<&'a Branch, Refusal> {
    let mut fits = Vec::new();
    for branch in &inspection.branches {
        let reasons =
            branch.ask().into_iter().flat_map(|it| it.translations.values().chain([&it.reason]));
        let mut read = reasons
            .flat_map(|it| it.selectors())
            .chain(branch.counted_selectors())
            .chain(&branch.lines);
        read.try_for_each(|selector| request.refuse_repeats_read_as_one(selector))?;
    }
    for branch in &inspection.branches {
        fits.push(fit(branch, request, link, answers).await?);
        if let Some(Fit::Yes) = fits.last() {
            break;
        }
    }
    let chosen = strictest(inspection, &fits);
    link.observe(&Choice { inspection, fits, chosen: chosen.as_ref().ok().copied() });
    chosen
}

fn strictest<'a>(inspection: &'a Inspection, fits: &[Fit]) -> Result<&'a Branch, Refusal> {
    let possible =
        inspection.branches.iter().zip(fits).filter(|(_, fit)| !matches!(fit, Fit::No(_)));
    let (safe, guarded): (Vec<_>, Vec<_>) =
        possible.map(|it| it.0).partition(|it| matches!(it.need, Need::Nothing));
    // Two that are not safe cannot be compared. With none that surely fits, the request may have no rule.
    if let (Some(Fit::Yes), 0..2, Some(branch)) =
        (fits.last(), guarded.len(), guarded.first().or(safe.first()))
    {
        return Ok(branch);
    }
    let (mut misfits, name) = (Vec::new(), &inspection.name);
    for fit in fits {
        match fit {
            Fit::Unknown(why) => {
                return Err(bad_request(format!("no rule for `{name}` can be chosen: {why}")));
            }
            Fit::No(why) => misfits.push(why.as_str()),
            Fit::Yes => {}
        }
    }
    let words = format!("no rule for `{name}` allows this request: {}", misfits.join("; "));
    Err(Refusal::new(StatusCode::FORBIDDEN, words))
}

async fn fit(
    branch: &Branch,
    request: &Inspected,
    link: &impl LookupSource,
    answers: &mut Answers,
) -> Result<Fit, Refusal> {
    if branch.when.is_empty() {
        return Ok(Fit::Yes);
    }
    let mut sources = match Sources::new(branch, request, link.caller()) {
        Ok(sources) => sources,
        Err(missing) => return Ok(Fit::Unknown(missing.problem())),
    };
    let mut doubt = None;
    // Those on the request come first, since they may spare a lookup.
    let mut conditions = Vec::from_iter(&branch.when);
    conditions.sort_by_key(|it| branch.lookups.contains_key(&it.selector.source));
    for condition in conditions {
        let is_wanted = |name: &str| name == condition.selector.source;
        let fit = match lookup::fetch(is_wanted, link, &mut sources, answers).await? {
            Ok(()) => test(condition, &sources),
            Err(missing) => Fit::Unknown(missing.problem()),
        };
        match fit {
            Fit::Yes => {}
            Fit::No(_) => return Ok(fit),
            Fit::Unknown(_) => drop(doubt.get_or_insert(fit)),
        }
    }
    let unlisted = branch.is_safe_for_listed().then(|| Unlisted::beyond_rule(&sources).first);
    Ok(match unlisted.flatten() {
        Some(name) => Fit::No(format!("the rule does not list `{name}`")),
        None => doubt.unwrap_or(Fit::Yes),
    })
}

/// Of several values, all must agree.
fn test(condition: &Condition, sources: &Sources<'_>) -> Fit {
    let Condition { selector, tests, if_absent } = condition;
    let (written, mut verdicts) = (&selector.written, Vec::new());
    let absent = || Fit::Unknown(format!("`{written}` is missing, or spelled otherwise"));
    let is_sent = !sources.is_looked_up([selector].into_iter())
        && !["caller", "header", "path"].contains(&selector.source.as_str());
    let spellings =
        if is_sent { sources.request.spellings_of(selector.last_name()) } else { Vec::new() };
    if spellings.iter().any(|it| *it != selector.last_name()) {
        return absent();
    }
    for line in sources.lines_of([selector].into_iter()) {
        let (found, root) =
            (sources.found(selector, line), sources.root(selector, line).unwrap_or(&Value::Null));
        // In most languages a list is true, even an empty one.
        if selector.select(root).iter().any(|it| it.is_array())
            && tests.iter().any(Test::is_of_flag)
        {
            verdicts.push(None);
        } else if found.is_empty()
            && selector.reaches(root)
            && tests.iter().any(|it| matches!(it, Test::Present(_)))
        {
            verdicts.push(Some(tests.contains(&Test::Present(true))));
        } else if found.is_empty() || selector.skips_an_item(root) {
            // The API may merge its parameters, and find the name in another place.
            let is_elsewhere = found.is_empty()
                && !selector.reaches(root)
                && line.is_none()
                && !spellings.is_empty();
            let Some(verdict) = if_absent.filter(|_| !is_elsewhere) else { return absent() };
            verdicts.push(Some(verdict));
        }
        for value in found {
            let results = Vec::from_iter(tests.iter().map(|test| test.holds(value)));
            let is_sure = results.contains(&Some(false)) || !results.contains(&None);
            verdicts.push(is_sure.then(|| !results.contains(&Some(false))));
        }
    }
    if verdicts.contains(&None) {
        Fit::Unknown(format!(
            "the API could read `{written}` in more than one way; write it plainly"
        ))
    } else if !verdicts.contains(&Some(false)) {
        Fit::Yes
    } else if verdicts.contains(&Some(true)) {
        Fit::Unknown(format!("only some values fit {condition}; send those apart"))
    } else {
        Fit::No(format!("it does not fit {condition}"))
    }
}
