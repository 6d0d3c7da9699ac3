//! The step that a person is asked to approve.

use sayso_bounds::Money;
use sayso_guard::Step;
use sayso_protocol::detail::{Field, FieldKind, MAX_QUOTED_CHARS};
use sayso_protocol::{descriptions, text};
use serde_json::json;

use super::fields::{self, Places};
use super::sources::{Missing, Sources};
use crate::pipeline::facts::lookup::LookupSource;
use crate::pipeline::facts::views::Views;
use crate::rules::route::Ask;
use crate::rules::template::{AMOUNT, Piece, Selector, Template};

/// More values of one selector than this are counted instead of listed.
const MAX_LISTED: usize = 3;

pub fn step(
    ask: &Ask,
    sources: &Sources<'_>,
    amount: Option<&Money>,
    uncounted: &Places,
    link: &impl LookupSource,
) -> Result<Step, Missing> {
    let words = |template: &Template| {
        let piece = |piece: &Piece| match (piece, amount) {
            // The file's line breaks are not part of the sentence.
            (Piece::Text(words), _) => Ok(words.replace("\r\n", " ").replace(['\n', '\t'], " ")),
            (Piece::Value(it), Some(amount)) if it.source == AMOUNT => Ok(amount.to_string()),
            (Piece::Value(it), _) if fields::is_hidden(it, sources) => {
                Ok(fields::HIDDEN.to_owned())
            }
            (Piece::Value(it), _) => Ok(listed(&values(it, sources)?)),
        };
        template.0.iter().map(piece).collect::<Result<String, Missing>>()
    };
    let mut step = Step::new(&ask.scope, words(&ask.reason)?);
    let mut shown = &ask.reason;
    if let Some((_, translation)) =
        descriptions::lookup(&ask.translations, link.caller().locale().as_slice())
    {
        step = step.translated(words(translation)?);
        shown = translation;
    }
    // No field of the request can pose as this one, since a name with a space is put in quotes.
    let total = amount.filter(|_| shown.selectors().all(|it| it.source != AMOUNT));
    let rest = fields::remaining(
        sources,
        shown.selectors(),
        uncounted,
        &Views::of(sources, &link.api().minor_units),
    );
    // The person approves a change to this text, and to no other.
    let views = Vec::from_iter(rest.iter().filter_map(|it| it.view.as_ref()));
    if !views.is_empty() {
        step = step.depends_on(json!(views).to_string());
    }
    step = step
        .with_fields(total.map(|it| Field::new("total amount", FieldKind::Words, it.to_string())))
        .with_fields(shortened_lookups(shown, sources))
        .with_fields(rest);
    if ask.allow_reuse {
        step = step.allow_reuse();
    }
    let step = step.depends_on(sources.request.header.to_string());
    let step = step.depends_on(amount.map(Money::to_string).unwrap_or_default());
    let step = sources.request.input.iter().fold(step, |step, it| step.depends_on(it.to_string()));
    Ok(depending_on(step, ask.translations.values().chain([&ask.reason]), sources))
}

/// The looked-up values of which the reason has only a part.
fn shortened_lookups(reason: &Template, sources: &Sources<'_>) -> Vec<Field> {
    let mut fields = Vec::new();
    for selector in reason.selectors().filter(|it| sources.route.lookups.contains_key(&it.source)) {
        let values = values(selector, sources).unwrap_or_default();
        let is_whole = |value: &String| text::is_verbatim(value, MAX_QUOTED_CHARS);
        if values.len() > MAX_LISTED || !values.iter().all(is_whole) {
            let name = format!("{} (looked up)", selector.written);
            fields.extend(values.into_iter().map(|it| Field::new(&name, FieldKind::Text, it)));
        }
    }
    fields
}

/// Ties the approval to the whole of each value that these templates use, looked up or not.
pub fn depending_on<'a>(
    step: Step,
    templates: impl Iterator<Item = &'a Template>,
    sources: &Sources<'_>,
) -> Step {
    let selectors = templates.flat_map(Template::selectors);
    selectors.fold(step, |step, it| step.depends_on(json!(values(it, sources).ok()).to_string()))
}

fn values(selector: &Selector, sources: &Sources<'_>) -> Result<Vec<String>, Missing> {
    let lines = sources.lines_of([selector].into_iter());
    let per_line = lines.into_iter().map(|line| sources.texts(selector, line));
    Ok(per_line.collect::<Result<Vec<_>, _>>()?.concat())
}

fn listed(values: &[String]) -> String {
    let first: Vec<String> =
        values.iter().take(MAX_LISTED).map(|it| text::quoted(it, MAX_QUOTED_CHARS)).collect();
    match values.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
