//! Talking to the upstream API, in the caller's name and with the gateway's credential.

mod headers;
mod mask;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
pub use headers::{IDEMPOTENCY_KEY, all_but_trusted, identify, is_reserved, only_judged};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header};
pub use mask::{Mask, secrets_in};
use sayso_guard::{Caller, Outcome, Refusal};
use sayso_net::{FetchError, Outbound, read_body};
use sayso_protocol::{Identifier, json};
use serde_json::Value;

use crate::Api;
use crate::facts::{Informant, NotFound};
use crate::request::below;

const MAX_LOOKUP_BYTES: usize = 1024 * 1024;

#[derive(Clone)]
pub struct Upstream {
    /// `None` for an MCP server that Sayso runs.
    pub base: Option<Identifier>,
    pub credential: Option<Credential>,
    /// How long to wait for an answer to begin. A stream can then last as long as it likes.
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Credential {
    pub name: HeaderName,
    pub value: HeaderValue,
    pub mask: Option<Arc<Mask>>,
}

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
                headers::clean_response(response.headers_mut(), &self.api);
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
        self.api.upstream.send(&self.outbound, method, target, headers, body).await
    }
}

impl Informant for Link {
    fn api(&self) -> &Api {
        &self.api
    }

    fn caller(&self) -> &Caller {
        &self.caller
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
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

impl Upstream {
    /// For the operator. An agent is not told where the upstream is.
    pub fn origin(&self) -> Option<String> {
        self.base.as_ref().map(Identifier::origin)
    }

    /// Adds the credential, and masks it in the answer. `target` is below the upstream's own path.
    pub async fn send(
        &self,
        outbound: &Outbound,
        method: Method,
        target: &str,
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response, FetchError> {
        let base = self.base.as_ref().ok_or(FetchError::Unusable("it has no URL".to_owned()))?;
        if let Some(Credential { name, value, .. }) = &self.credential {
            headers.insert(name, value.clone());
            // The answer must be read whole, to be masked. A secret could be fetched in ranges.
            headers.remove(header::RANGE);
            headers.remove(header::IF_RANGE);
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let mut request = Request::builder().method(method).uri(base.join(target)).body(body)?;
        *request.headers_mut() = headers;
        let answer = tokio::time::timeout(self.timeout, outbound.forward(request));
        let response = answer.await.map_err(|_| FetchError::TimedOut)??;
        match self.credential.as_ref().and_then(|it| it.mask.as_ref()) {
            Some(mask) => mask.response(response),
            None => Ok(response),
        }
    }
}
