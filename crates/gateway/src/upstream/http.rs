//! Talking to the upstream API, in the caller's name and with the gateway's credential.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header};
use sayso_guard::{Caller, Outcome, Refusal};
use sayso_net::{FetchError, Outbound, read_body};
use sayso_protocol::json;
use serde_json::Value;

use super::NotFound;
use crate::rules::api::{Api, Credential, Upstream};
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
}

impl Link {
    /// Sends the method, target and body as they came, with `headers` in place of the request's own.
    /// Also says what became of it, by the statuses that it is `released_on`.
    pub async fn forward(
        &self,
        request: Request<Body>,
        headers: HeaderMap,
        released_on: &[u16],
    ) -> (Outcome, Response) {
        let (head, body) = request.into_parts();
        let path = below(&self.api.resource, head.uri.path()).unwrap_or_default();
        let target =
            head.uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        let error = match self.send(head.method, &target, headers, body).await {
            // That is about the gateway's credential. Passed on, it would make the agent drop its own.
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                FetchError::Status(response.status())
            }
            Ok(mut response) => {
                clean_response(response.headers_mut(), &self.api);
                *response.version_mut() = head.version;
                return (Outcome::of_status(response.status(), released_on), response);
            }
            Err(error) => error,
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

    async fn send(
        &self,
        method: Method,
        target: &str,
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response, FetchError> {
        identify(&mut headers, self.caller.subject(), self.caller.client_id())?;
        send(&self.api.upstream, &self.outbound, method, target, headers, body).await
    }

    pub async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        let headers =
            HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        let response = self.send(Method::GET, target, headers, Body::empty()).await?;
        let (status, failure) = (response.status(), FetchError::Status(response.status()));
        if failure.is_transient() || status == StatusCode::UNAUTHORIZED {
            return Err(failure);
        }
        if status != StatusCode::OK {
            return Ok(Err(NotFound(status.to_string())));
        }
        let body = read_body(response.into_body(), MAX_LOOKUP_BYTES).await;
        let body = body.map_err(|error| FetchError::Broken(error.to_string()))?;
        let answer = json::parse(&body);
        answer.map(Ok).map_err(|error| FetchError::Unusable(format!("the answer {error}")))
    }
}

/// Adds the credential, and masks it in the answer. `target` is below the upstream's own path.
pub async fn send(
    upstream: &Upstream,
    outbound: &Outbound,
    method: Method,
    target: &str,
    mut headers: HeaderMap,
    body: Body,
) -> Result<Response, FetchError> {
    let base = upstream.base.as_ref().ok_or(FetchError::Unusable("it has no URL".to_owned()))?;
    if let Some(Credential { name, value, .. }) = &upstream.credential {
        headers.insert(name, value.clone());
        // The answer must be read whole, to be masked. A secret could be fetched in ranges.
        headers.remove(header::RANGE);
        headers.remove(header::IF_RANGE);
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    let mut request = Request::builder().method(method).uri(base.join(target)).body(body)?;
    *request.headers_mut() = headers;
    let answer = tokio::time::timeout(upstream.timeout, outbound.forward(request));
    let response = answer.await.map_err(|_| FetchError::TimedOut)??;
    match upstream.credential.as_ref().and_then(|it| it.mask.as_ref()) {
        Some(mask) => mask.response(response),
        None => Ok(response),
    }
}

pub fn identify(
    headers: &mut HeaderMap,
    subject: &str,
    client_id: &str,
) -> Result<(), http::Error> {
    headers.insert(const { HeaderName::from_static("sayso-subject") }, subject.try_into()?);
    headers.insert(const { HeaderName::from_static("sayso-client-id") }, client_id.try_into()?);
    Ok(())
}

pub fn clean_response(headers: &mut HeaderMap, api: &Api) {
    let connection: Vec<HeaderValue> =
        headers.get_all(header::CONNECTION).iter().cloned().collect();
    headers::remove_connection_options(headers, &connection);
    let is_withheld = |name: &&HeaderName| {
        HOP_BY_HOP.contains(&name.as_str()) || FOR_THE_GATEWAY.contains(&name.as_str())
    };
    for name in Vec::from_iter(headers.keys().filter(is_withheld).cloned()) {
        headers.remove(name);
    }
    if let Some(credential) = &api.upstream.credential {
        headers.remove(&credential.name);
    }
    let public = |location: &HeaderValue| {
        let (location, base) = (location.to_str().ok()?, api.upstream.base.as_ref()?);
        let target = location.strip_prefix(&base.origin()).unwrap_or(location);
        let rest = below(base, target).filter(|it| it.starts_with('/') && !it.starts_with("//"))?;
        let origin = if target == location { String::new() } else { api.resource.origin() };
        HeaderValue::try_from(format!("{origin}{}{rest}", api.resource.path())).ok()
    };
    if let Some(location) = headers.get(header::LOCATION).and_then(public) {
        headers.insert(header::LOCATION, location);
    }
}
