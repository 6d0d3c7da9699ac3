//! Lookups: asking the API itself for a price or a name, instead of believing the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sayso_guard::Refusal;
use sayso_net::FetchError;

use super::sources::{Line, Missing, Sources};
use crate::proxy::Link;
use crate::request::is_dot_segment;
use crate::route::Inspection;

const AT_ONCE: usize = 8;
const MAX_VALUE_BYTES: usize = 1024;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each distinct target, and who wants its answer.
type Targets<'a> = BTreeMap<String, Vec<(&'a str, Line)>>;

pub fn targets<'a>(route: &'a Inspection, sources: &Sources<'_>) -> Result<Targets<'a>, Missing> {
    let mut targets = Targets::new();
    for (name, template) in &route.lookups {
        for line in sources.lines_of(template.selectors()) {
            let target = template.render(|selector| {
                let value = sources.text(selector, line)?;
                if value.is_empty() || value.len() > MAX_VALUE_BYTES || is_dot_segment(&value) {
                    return Err(Missing(format!("`{}` cannot be looked up", selector.written)));
                }
                Ok(utf8_percent_encode(&value, RESERVED).to_string())
            })?;
            targets.entry(target).or_default().push((name, line));
        }
    }
    Ok(targets)
}

/// Denies unless every lookup gets 200.
pub async fn fetch<'a>(
    targets: Targets<'a>,
    link: &Link,
    sources: &mut Sources<'a>,
    refuse: impl Fn(Missing) -> Refusal,
) -> Result<(), Refusal> {
    let targets = Vec::from_iter(targets);
    for some in targets.chunks(AT_ONCE) {
        let answers = try_join_all(some.iter().map(|(target, _)| link.look_up(target))).await;
        let answers = answers.map_err(|error| match error {
            FetchError::Status(status)
                if !error.is_transient() && status != StatusCode::UNAUTHORIZED =>
            {
                refuse(Missing(format!(
                    "the API does not know what this request names: its lookup got {status}"
                )))
            }
            _ => {
                tracing::warn!(api = link.api.name, %error, "a lookup failed");
                Refusal::new(
                    StatusCode::BAD_GATEWAY,
                    "the API could not be asked about this request",
                )
            }
        })?;
        for ((_, wanted_by), answer) in some.iter().zip(answers) {
            let answer = Arc::new(answer);
            sources.looked_up.extend(wanted_by.iter().map(|key| (*key, Arc::clone(&answer))));
        }
    }
    Ok(())
}
