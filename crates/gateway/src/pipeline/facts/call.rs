//! A step as a plan and policy know it: the name of its call, and its arguments.

use sayso_guard::internal::{StepCall, Telling, more};
use sayso_protocol::detail::View;
use sayso_protocol::plan::More;
use serde_json::{Map, Value};

use super::fields::Places;
use super::sources::Sources;
use crate::members::set;
use crate::rules::api::Api;
use crate::rules::plans;
use crate::rules::route::{Ask, Inspection, Showing};

pub fn of(
    api: &Api,
    inspection: &Inspection,
    ask: &Ask,
    Sources { route, request, .. }: &Sources<'_>,
) -> StepCall {
    let (hidden, is_http) = (Places::of(request, &route.hide), request.name.is_none());
    let mut arguments = if is_http {
        let is_sent = |it: &Value| !it.is_null() && it.as_object().is_none_or(|it| !it.is_empty());
        let parts = request.sources().filter(|(_, it)| is_sent(it));
        Value::from_iter(parts.map(|(name, it)| (name, veiled(it, &hidden))))
    } else {
        veiled(&request.body, &hidden)
    };
    if let Some((label, text)) = &request.text {
        let is_body = is_http && arguments.get("body").is_none();
        set(&mut arguments, if is_body { "body" } else { label }, text.as_str());
    }
    if !is_http && !request.unknown_headers.is_empty() {
        let headers = request
            .unknown_headers
            .iter()
            .filter_map(|it| Some((it, veiled(request.header.get(it)?, &hidden))));
        set(&mut arguments, "with headers", Value::from_iter(headers));
    }
    let name = request.name.clone().unwrap_or_else(|| inspection.name.clone());
    let line = match &ask.telling {
        Some(telling) => {
            let selection = (!is_http && request.text.is_some())
                .then(|| (plans::SELECTION.to_owned(), Telling::Exact));
            more::by_rule(
                &name,
                &arguments,
                &telling.clone().into_iter().chain(selection).collect(),
            )
        }
        None => {
            let content = route.show.iter().filter(|(_, it)| is_content(it));
            more::by_default(
                &name,
                &arguments,
                &Vec::from_iter(content.filter_map(|(it, _)| plans::argument(it))),
            )
        }
    };
    StepCall {
        more: line
            .filter(|_| api.has_one_plannable_rule(inspection))
            .map(|line| More { line, also: api.siblings(inspection, ask) }),
        values: sayso_bounds::Call { name, arguments: arguments.into(), is_http },
        rule: inspection.name.clone(),
        is_every_time: ask.is_every_time,
        server: api.member.clone(),
    }
}

fn is_content(showing: &Showing) -> bool {
    matches!(
        showing,
        Showing::Diff { .. }
            | Showing::Plainly(View::Subject | View::Message | View::Image | View::Base64)
    )
}

/// No bound admits `{}`, so a hidden value cannot be guessed at with plans.
fn veiled(value: &Value, hidden: &Places) -> Value {
    match value {
        _ if hidden.has(value) => Map::new().into(),
        Value::Array(items) => items.iter().map(|it| veiled(it, hidden)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key, veiled(it, hidden))).collect()
        }
        _ => value.clone(),
    }
}
