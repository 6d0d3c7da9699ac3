//! Lookups: asking the API itself for a price or a name, instead of believing the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use http::StatusCode;
use percent_encoding::utf8_percent_encode;
use sayso_guard::{Caller, Refusal};
use sayso_net::FetchError;
use serde_json::{Value, json};

use super::sources::{LineIndex, Missing, Sources};
use crate::rules::api::Api;
use crate::rules::mask::RESERVED;
use crate::rules::pattern::is_dot_segment;
use crate::rules::route::{Argument, Inspection, Lookup};
use crate::rules::template::{Piece, Selector};
use crate::upstream::NotFound;
use crate::upstream::http::Link;

const AT_ONCE: usize = 8;
const MAX_VALUE_BYTES: usize = 1024;

/// The upstream, as one caller asks it.
pub trait LookupSource: Sync {
    fn api(&self) -> &Api;

    fn caller(&self) -> &Caller;

    fn look_up(
        &self,
        target: &str,
    ) -> impl Future<Output = Result<Result<Value, NotFound>, FetchError>> + Send;
}

impl Lookup {
    fn target(&self, sources: &Sources<'_>, line: LineIndex) -> Result<String, Missing> {
        let text = |selector: &Selector| {
            let value = sources.text(selector, line)?;
            let is_segment = !value.is_empty() && !is_dot_segment(&value);
            if value.len() > MAX_VALUE_BYTES || (matches!(self, Self::Path(_)) && !is_segment) {
                return Err(Missing(format!("`{}` cannot be looked up", selector.written)));
            }
            Ok(value)
        };
        let fill = |argument: &Argument| match argument {
            Argument::Fixed(value) => Ok(value.clone()),
            Argument::Filled(template) => match template.0.as_slice() {
                // A number stays a number, so that the lookup names what the call does.
                [Piece::Value(only)] => {
                    text(only).map(|_| json!(sources.found(only, line).first()))
                }
                _ => template.render(text).map(Value::String),
            },
        };
        match self {
            Self::Path(template) => {
                template.render(|it| Ok(utf8_percent_encode(&text(it)?, RESERVED).to_string()))
            }
            Self::Tool { name, arguments } => {
                let filled = arguments.iter().map(|(name, it)| Ok((name.clone(), fill(it)?)));
                let arguments = filled.collect::<Result<Value, Missing>>()?;
                Ok(json!({"name": name, "arguments": arguments}).to_string())
            }
        }
    }
}

/// Each distinct target, and who wants its answer.
type Targets<'a> = BTreeMap<String, Vec<(&'a str, LineIndex)>>;

pub fn targets<'a>(route: &'a Inspection, sources: &Sources<'_>) -> Result<Targets<'a>, Missing> {
    let mut targets = Targets::new();
    for (name, lookup) in &route.lookups {
        for line in sources.lines_of(lookup.selectors().into_iter()) {
            targets.entry(lookup.target(sources, line)?).or_default().push((name, line));
        }
    }
    Ok(targets)
}

/// Denies unless every lookup finds its record.
pub async fn fetch<'a>(
    targets: Targets<'a>,
    link: &impl LookupSource,
    sources: &mut Sources<'a>,
    refuse: impl Fn(Missing) -> Refusal,
) -> Result<(), Refusal> {
    let targets = Vec::from_iter(targets);
    for some in targets.chunks(AT_ONCE) {
        let answers = try_join_all(some.iter().map(|(target, _)| link.look_up(target))).await;
        let answers = answers.map_err(|error| {
            let upstream = link.api().upstream.origin();
            tracing::warn!(api = link.api().name, upstream, %error, "a lookup failed");
            Refusal::new(StatusCode::BAD_GATEWAY, "the API could not be asked about this request")
        })?;
        for ((_, wanted_by), answer) in some.iter().zip(answers) {
            let answer = Arc::new(answer.map_err(|NotFound(got)| {
                let words = "the API does not know what this request names";
                refuse(Missing(format!("{words}: its lookup got {got}")))
            })?);
            sources.looked_up.extend(wanted_by.iter().map(|key| (*key, Arc::clone(&answer))));
        }
    }
    Ok(())
}

impl LookupSource for Link {
    fn api(&self) -> &Api {
        &self.api
    }

    fn caller(&self) -> &Caller {
        &self.caller
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        Link::look_up(self, target).await
    }
}
