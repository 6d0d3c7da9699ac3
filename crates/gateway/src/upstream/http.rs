//! Talking to the upstream API, in the caller's name and with the gateway's credential.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header};
use sayso_guard::{Caller, Outcome, Refusal};
use sayso_net::{FetchError, Outbound, read_body};
use sayso_protocol::json;
use serde_json::Value;

use super::account::Problem;
use super::identity::Identity;
use super::send::{Failure, Way, url};
use super::{NotFound, links};
use crate::members::{list, take};
use crate::rules::api::Carrier;
use crate::rules::api::{Api, Upstream};
use crate::rules::headers::{self, HOP_BY_HOP};
use crate::rules::pattern::below;

const MAX_LOOKUP_BYTES: usize = 1024 * 1024;
/// These concern the gateway's credential. A cookie would be a session opened with it.
const FOR_THE_GATEWAY: [&str; 3] =
    ["access-control-allow-credentials", "set-cookie", "www-authenticate"];

/// One caller's way to one upstream.
#[derive(Clone)]
pub struct Link {
    pub api: Arc<Api>,
    pub outbound: Outbound,
    pub caller: Caller,
    pub identity: Identity,
}

impl Link {
    /// Sends the method, target and body as they are. Also says what became of it: for a request that
    /// was judged, by the statuses that it is `released_on`.
    pub async fn forward(
        &self,
        request: Request<Body>,
        released_on: Option<&[u16]>,
    ) -> (Outcome, Response) {
        let (head, body) = request.into_parts();
        let (method, mut headers, upstream) = (head.method, head.headers, &self.api.upstream);
        let path = below(&self.api.resource, head.uri.path()).unwrap_or_default();
        // The upstream's URL is then the endpoint itself, with or without a final slash.
        let endpoint = self.api.graphql.as_ref().map(|it| it.path.as_str());
        let path = endpoint.filter(|it| it.len() <= 1 && path.len() <= 1).unwrap_or(path);
        let target =
            head.uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        let is_repeatable = released_on.is_none() && [Method::GET, Method::HEAD].contains(&method);
        let released_on = released_on.unwrap_or_default();
        headers.append(header::VIA, HeaderValue::from_static("1.1 sayso"));
        let sending = async {
            let mut request = Request::builder()
                .method(method)
                .uri(url(upstream, &target)?)
                .body(body)
                .map_err(FetchError::from)?;
            *request.headers_mut() = headers;
            let copy = is_repeatable.then(Bytes::new);
            Way { upstream, outbound: &self.outbound, identity: &self.identity }
                .send(request, copy)
                .await
        };
        let error = match sending.await {
            // That is about the gateway's credential. Passed on, it would make the agent drop its own.
            Ok(mut response) if response.status() == StatusCode::UNAUTHORIZED => {
                if let Some(problem) = response.extensions_mut().remove::<Problem>() {
                    let outcome = Outcome::of_status(response.status(), released_on);
                    return (outcome, Refusal::from(problem).into_response());
                }
                FetchError::Status(response.status())
            }
            Ok(mut response) => {
                clean_response(response.headers_mut(), upstream);
                links::rewrite(response.headers_mut(), &self.api, path);
                *response.version_mut() = head.version;
                return (Outcome::of_status(response.status(), released_on), response);
            }
            Err(Failure::Account(problem)) => {
                return (Outcome::Refused, Refusal::from(problem).into_response());
            }
            Err(Failure::Fetch(error)) => error,
        };
        let upstream = self.api.upstream.origin();
        tracing::warn!(api = self.api.name, upstream, %error, "the upstream failed");
        let (status, outcome, description) = match error {
            FetchError::Status(status) => (
                StatusCode::BAD_GATEWAY,
                Outcome::of_status(status, released_on),
                "the API refused the gateway's credential",
            ),
            FetchError::NotSent(_) | FetchError::Unusable(_) => (
                StatusCode::BAD_GATEWAY,
                Outcome::Refused,
                "the API could not be reached; nothing was done",
            ),
            FetchError::Broken(_) => (
                StatusCode::BAD_GATEWAY,
                Outcome::Unknown,
                "the API did not answer; it may have acted",
            ),
            FetchError::TimedOut => (
                StatusCode::GATEWAY_TIMEOUT,
                Outcome::Unknown,
                "the API was too slow; it may have acted",
            ),
        };
        (outcome, Refusal::new(status, description).into_response())
    }

    pub async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        look_up(&self.api, &self.outbound, &self.identity, target).await
    }
}

/// `target` is a path, or a GraphQL request.
pub async fn look_up(
    api: &Api,
    outbound: &Outbound,
    identity: &Identity,
    target: &str,
) -> Result<Result<Value, NotFound>, FetchError> {
    let (upstream, json) = (&api.upstream, HeaderValue::from_static("application/json"));
    let mut headers = HeaderMap::from_iter([(header::ACCEPT, json.clone())]);
    let graphql = api.graphql.as_ref().filter(|_| target.starts_with('{'));
    let (method, path, body) = match graphql {
        Some(graphql) => {
            headers.insert(header::CONTENT_TYPE, json);
            (Method::POST, graphql.path.as_str(), Bytes::from(target.to_owned()))
        }
        None => (Method::GET, target, Bytes::new()),
    };
    let way = Way { upstream, outbound, identity };
    let response = way.send_own((method, path), headers, body, true).await?;
    let (status, failure) = (response.status(), FetchError::Status(response.status()));
    if failure.is_transient() || status == StatusCode::UNAUTHORIZED {
        return Err(failure);
    }
    if status != StatusCode::OK {
        return Ok(Err(NotFound(status.to_string())));
    }
    let body = read_body(response.into_body(), MAX_LOOKUP_BYTES).await;
    let body = body.map_err(|error| FetchError::Broken(error.to_string()))?;
    let answer = json::parse(json::mend(&body).as_bytes());
    let mut answer = answer.map_err(|error| FetchError::Unusable(format!("the answer {error}")))?;
    if graphql.is_none() {
        return Ok(Ok(answer));
    }
    let has_errors = !list(&answer, "errors").is_empty();
    match take(&mut answer, "data") {
        Some(Value::Object(data)) if !has_errors && !data.values().any(Value::is_null) => {
            Ok(Ok(data.into()))
        }
        Some(_) => Ok(Err(NotFound(if has_errors { "an error" } else { "null" }.to_owned()))),
        None => Err(FetchError::Unusable("the GraphQL server did not run the query".to_owned())),
    }
}

fn clean_response(headers: &mut HeaderMap, upstream: &Upstream) {
    let connection: Vec<HeaderValue> =
        headers.get_all(header::CONNECTION).iter().cloned().collect();
    headers::remove_connection_options(headers, &connection);
    let is_withheld = |name: &&HeaderName| {
        HOP_BY_HOP.contains(&name.as_str()) || FOR_THE_GATEWAY.contains(&name.as_str())
    };
    for name in Vec::from_iter(headers.keys().filter(is_withheld).cloned()) {
        headers.remove(name);
    }
    // A fixed header, such as a version, may come back as part of the answer.
    let credentials = upstream.headers.iter().filter(|(_, value)| value.is_sensitive());
    credentials.for_each(|(name, _)| drop(headers.remove(name)));
    if let Some(Carrier::Header(name, _)) = &upstream.account {
        headers.remove(name);
    }
}
