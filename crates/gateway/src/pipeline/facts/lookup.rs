//! Lookups: asking the API itself for a price or a name, instead of believing the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use http::StatusCode;
use percent_encoding::utf8_percent_encode;
use sayso_guard::{Caller, Refusal};
use sayso_net::FetchError;
use serde_json::{Value, json};

use super::choice::Choice;
use super::sources::{LineIndex, Missing, Sources};
use crate::rules::api::Api;
use crate::rules::mask::RESERVED;
use crate::rules::pattern::is_dot_segment;
use crate::rules::route::{Argument, Lookup};
use crate::rules::template::{Piece, Selector};
use crate::upstream::NotFound;
use crate::upstream::http::Link;
use crate::upstream::identity::Identity;

const AT_ONCE: usize = 8;
const MAX_VALUE_BYTES: usize = 1024;

/// The upstream, as one caller asks it.
pub trait LookupSource: Sync {
    fn api(&self) -> &Api;

    fn caller(&self) -> &Caller;

    fn identity(&self) -> Option<&Identity> {
        None
    }

    fn look_up(
        &self,
        target: &str,
    ) -> impl Future<Output = Result<Result<Value, NotFound>, FetchError>> + Send;

    /// Is told how each rule was chosen.
    fn observe(&self, _: &Choice<'_>) {}
}

impl Lookup {
    pub fn target(&self, sources: &Sources<'_>, line: LineIndex) -> Result<String, Missing> {
        let text = |selector: &Selector| {
            let value = sources.text(selector, line)?;
            let is_segment = !value.is_empty() && !is_dot_segment(&value);
            if value.len() > MAX_VALUE_BYTES || (matches!(self, Self::Path(_)) && !is_segment) {
                return Err(Missing::InRequest(format!(
                    "`{}` cannot be looked up",
                    selector.written
                )));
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
        let filled = |arguments: &BTreeMap<String, Argument>| {
            let all = arguments.iter().map(|(name, it)| Ok((name.clone(), fill(it)?)));
            all.collect::<Result<Value, Missing>>()
        };
        match self {
            Self::Path(template) => {
                template.render(|it| Ok(utf8_percent_encode(&text(it)?, RESERVED).to_string()))
            }
            Self::Tool { name, arguments } => {
                Ok(json!({"name": name, "arguments": filled(arguments)?}).to_string())
            }
            Self::Query { query, arguments } => {
                Ok(json!({"query": query, "variables": filled(arguments)?}).to_string())
            }
        }
    }
}

/// By target, so that all the rules for one request see the same answer.
pub type Answers = BTreeMap<String, Result<Arc<Value>, NotFound>>;

/// Makes the wanted lookups of a rule. The inner error is for one that finds no record.
pub async fn fetch(
    is_wanted: impl Fn(&str) -> bool,
    link: &impl LookupSource,
    sources: &mut Sources<'_>,
    answers: &mut Answers,
) -> Result<Result<(), Missing>, Refusal> {
    let (route, mut wanted) = (sources.route, Vec::new());
    for (name, lookup) in route.lookups.iter().filter(|(name, _)| is_wanted(name)) {
        for line in sources.lines_of(lookup.selectors().into_iter()) {
            match lookup.target(sources, line) {
                Ok(target) => wanted.push((target, (name.as_str(), line))),
                Err(missing) => return Ok(Err(missing)),
            }
        }
    }
    wanted.sort();
    for some in Vec::from_iter(wanted.chunk_by(|a, b| a.0 == b.0)).chunks(AT_ONCE) {
        let targets = some.iter().filter_map(|same| Some(same.first()?.0.clone()));
        let new = Vec::from_iter(targets.filter(|it| !answers.contains_key(it)));
        let found = try_join_all(new.iter().map(|target| link.look_up(target))).await;
        // The account may be the cause, and then the person can mend it.
        if let (Err(_), Some(identity)) = (&found, link.identity()) {
            Box::pin(identity.credential()).await?;
        }
        let found = found.map_err(|error| {
            let upstream = link.api().upstream.origin();
            tracing::warn!(api = link.api().name, upstream, %error, "a lookup failed");
            Refusal::new(StatusCode::BAD_GATEWAY, "the API could not be asked about this request")
        })?;
        answers.extend(new.into_iter().zip(found.into_iter().map(|it| it.map(Arc::new))));
        for (target, place) in some.iter().copied().flatten() {
            match answers.get(target) {
                Some(Err(NotFound(got))) => {
                    let words = "the API does not know what this request names";
                    return Ok(Err(Missing::InRequest(format!("{words}: its lookup got {got}"))));
                }
                found => sources
                    .looked_up
                    .extend(found.into_iter().flatten().map(|it| (*place, Arc::clone(it)))),
            }
        }
    }
    Ok(Ok(()))
}

impl LookupSource for Link {
    fn api(&self) -> &Api {
        &self.api
    }

    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.identity)
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        Link::look_up(self, target).await
    }
}
