//! The gateway's refusals in the API's own error shape, which is the one that its SDK can read.

use std::sync::LazyLock;

use axum::extract::Request;
use axum::response::Response;
use http::header;
use sayso_guard::internal::Advice;
use serde_json::{Value, json};

use crate::rules::api::{Api, prefers_challenge};
use crate::rules::pattern::below;

/// With Sayso's own members too, since nothing is in their way.
static GRAPHQL: LazyLock<Value> = LazyLock::new(|| {
    let error = json!({"message": "{message}", "extensions": {"code": "{error}", "url": "{url}"}});
    json!({"errors": [error], "error": "{error}", "error_description": "{message}", "interaction_uri": "{url}"})
});

/// `None` for a client that knows Sayso's own.
pub fn shape_for<'a>(api: &'a Api, request: &Request) -> Option<&'a Value> {
    let path = || below(&api.resource, request.uri().path()).map(|it| it.trim_end_matches('/'));
    let is_graphql =
        api.graphql.as_ref().is_some_and(|it| Some(it.path.trim_end_matches('/')) == path());
    let shape = if is_graphql { Some(&*GRAPHQL) } else { api.error_body.as_ref() };
    shape.filter(|_| !prefers_challenge(request.headers()))
}

pub fn reshaped(mut response: Response, shape: Option<&Value>) -> Response {
    if let Some((shape, advice)) = shape.zip(response.extensions().get::<Advice>()) {
        *response.body_mut() = filled(shape, advice, response.status().as_u16()).to_string().into();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}

fn filled(shape: &Value, advice: &Advice, status: u16) -> Value {
    match shape {
        Value::Array(items) => items.iter().map(|it| filled(it, advice, status)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key, filled(it, advice, status))).collect()
        }
        Value::String(text) if text == "{status}" => status.into(),
        Value::String(text) if text == "{url}" => advice.url.clone().into(),
        // The message comes last, since it can quote the agent.
        Value::String(text) => text
            .replace("{error}", &advice.code.to_string())
            .replace("{message}", &advice.message)
            .into(),
        other => other.clone(),
    }
}
