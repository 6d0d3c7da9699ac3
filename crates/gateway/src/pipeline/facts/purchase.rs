//! What a charge is for, in its rule's words, and how it will be settled.

use sayso_bounds::Money;
use sayso_guard::Rule;
use sayso_guard::internal::purchase_of;
use sayso_protocol::text;

use crate::pipeline::facts::fields;
use crate::pipeline::facts::lookup::LookupSource;
use crate::pipeline::facts::sources::{LineIndex, Missing, Sources};
use crate::pipeline::reader::Reader;
use crate::pipeline::reconcile::Check;
use crate::rules::template::{AMOUNT, Selector, Template};

const MAX_VALUE_CHARS: usize = 80;

pub fn complete(
    mut rule: Rule,
    amount: Option<Money>,
    sources: &Sources<'_>,
    link: &impl LookupSource,
) -> (Rule, Reader) {
    let (route, reader) = (sources.route, Reader::bind(sources));
    let templates = route.description.iter().chain(route.ask().map(|it| &it.reason));
    if let Some(words) =
        templates.into_iter().find_map(|it| describe(it, amount.as_ref(), sources).ok())
    {
        rule = rule.described(&words);
    }
    let purchase = purchase_of(&mut rule);
    match route.category.as_ref().map(|it| sources.values(it)) {
        Some(Ok(all)) => purchase.categories.extend(all),
        unread => purchase.lacks_category |= unread.is_some(),
    }
    purchase.amount = amount.filter(|_| route.settlement.refund.is_none());
    purchase.is_estimate = route.settlement.billed.is_some();
    purchase.check = Check::of(sources, &reader, link).and_then(|it| serde_json::to_value(it).ok());
    (rule, reader)
}

/// Once for each line of a cart. The agent's own words are in quotes, unless they are a number.
fn describe(
    template: &Template,
    amount: Option<&Money>,
    sources: &Sources<'_>,
) -> Result<String, Missing> {
    let value = |selector: &Selector, line: LineIndex| {
        if let Some(amount) = amount.filter(|_| selector.source == AMOUNT) {
            return Ok(amount.to_string());
        } else if fields::is_hidden(selector, sources) {
            return Ok(fields::HIDDEN.to_owned());
        }
        let is_apis_own = sources.is_looked_up([selector].into_iter());
        let shown = |it: &String| {
            let is_number = !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
            let is_bare = (is_apis_own || is_number) && text::is_verbatim(it, MAX_VALUE_CHARS);
            if is_bare { it.clone() } else { text::quoted(it, MAX_VALUE_CHARS) }
        };
        Ok(Vec::from_iter(sources.texts(selector, line)?.iter().take(10).map(shown)).join(", "))
    };
    let is_per_line =
        sources.route.description.as_ref().is_some_and(|it| std::ptr::eq(it, template));
    let lines = sources.lines_of(template.selectors());
    if is_per_line {
        let each = lines.into_iter().map(|line| template.render(|it| value(it, line)));
        return Ok(each.collect::<Result<Vec<_>, _>>()?.join(", "));
    }
    template.render(|selector| {
        let each =
            sources.lines_of([selector].into_iter()).into_iter().map(|line| value(selector, line));
        Ok(each.collect::<Result<Vec<_>, _>>()?.join(", "))
    })
}
