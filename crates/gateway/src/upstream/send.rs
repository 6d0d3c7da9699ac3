//! Sending a request upstream with its credentials, and masking those in the answer.

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use sayso_net::{FetchError, Outbound};
use url::Url;

use super::account::{Credential, Problem};
use super::identity::Identity;
use super::links;
use crate::rules::api::{Carrier, Upstream};
use crate::rules::coding::decoded;

const MAX_REDIRECTS: usize = 3;

pub enum Failure {
    Fetch(FetchError),
    /// Nothing was sent.
    Account(Problem),
}

impl From<FetchError> for Failure {
    fn from(error: FetchError) -> Self {
        Self::Fetch(error)
    }
}

impl From<Failure> for FetchError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fetch(error) => error,
            Failure::Account(problem) => Self::NotSent(problem.words),
        }
    }
}

pub fn url(upstream: &Upstream, target: &str) -> Result<String, FetchError> {
    let base =
        upstream.base.as_ref().ok_or_else(|| FetchError::Unusable("it has no URL".to_owned()))?;
    Ok(base.join(target))
}

pub struct Way<'a> {
    pub upstream: &'a Upstream,
    pub outbound: &'a Outbound,
    pub identity: &'a Identity,
}

impl Way<'_> {
    /// For an answer that the gateway reads itself. Follows a redirect that stays on the origin and
    /// keeps the method. `target` is below the upstream's own path.
    pub async fn send_own(
        &self,
        (method, target): (Method, &str),
        mut headers: HeaderMap,
        body: Bytes,
        only_reads: bool,
    ) -> Result<Response, Failure> {
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let (mut url, is_get, mut redirects) =
            (url(self.upstream, target)?, method == Method::GET, 0..MAX_REDIRECTS);
        loop {
            let request = Request::builder().method(&method).uri(&url).body(body.clone().into());
            let mut request = request.map_err(FetchError::from)?;
            *request.headers_mut() = headers.clone();
            let response = self.send(request, only_reads.then(|| body.clone())).await?;
            let status = response.status().as_u16();
            let moved = response.headers().get(header::LOCATION).and_then(|location| {
                let from = Url::parse(&url).ok()?;
                from.join(location.to_str().ok()?).ok().filter(|to| to.origin() == from.origin())
            });
            match moved.filter(|_| matches!((status, is_get), (307 | 308, _) | (301, true))) {
                Some(to) if redirects.next().is_some() => url = to.into(),
                _ => return Ok(decoded(response)?),
            }
        }
    }

    /// `copy` is the body again, for a request that only reads and so may be sent twice. A 401 to a
    /// person's account has that renewed, and comes with a [`Problem`] in its extensions.
    pub async fn send(
        &self,
        request: Request<Body>,
        copy: Option<Bytes>,
    ) -> Result<Response, Failure> {
        let ((mut head, body), upstream) = (request.into_parts(), self.upstream);
        let credential = self.identity.credential().await.map_err(Failure::Account)?;
        if let Some(fixed) = &upstream.query {
            let url = head.uri.to_string();
            let (path, query) = url.split_once('?').unwrap_or((&url, ""));
            let others = links::without_fixed(upstream, query);
            let url = format!("{path}?{fixed}{}{others}", if others.is_empty() { "" } else { "&" });
            head.uri = url.parse().map_err(|error| FetchError::from(http::Error::from(error)))?;
        }
        let headers = &mut head.headers;
        self.identity.put_in(headers, &upstream.identity);
        upstream.headers.iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
        if upstream.sends_secret() {
            // The answer must be read whole, to be masked. A secret could be fetched in ranges.
            headers.remove(header::RANGE);
            headers.remove(header::IF_RANGE);
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        // Some servers answer 411 without it (RFC 9110, section 8.6).
        if body.is_end_stream() && [Method::POST, Method::PUT, Method::PATCH].contains(&head.method)
        {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let kept = credential.as_ref().map(|it| Box::new((head.clone(), it)));
        let response = self.exchange(head, body, copy.is_some(), credential.as_deref()).await?;
        match kept.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            Some(kept) => Ok(Box::pin(self.after_rejection(kept.0, copy, kept.1, response)).await?),
            None => Ok(response),
        }
    }

    async fn after_rejection(
        &self,
        head: Parts,
        copy: Option<Bytes>,
        rejected: &Credential,
        mut response: Response,
    ) -> Result<Response, FetchError> {
        let problem = match (self.identity.after_rejection(rejected).await, copy) {
            (Ok(renewed), Some(body)) => {
                response = self.exchange(head, body.into(), true, Some(&renewed)).await?;
                if response.status() != StatusCode::UNAUTHORIZED {
                    return Ok(response);
                }
                self.identity.refused()
            }
            (Ok(_), None) => Problem {
                words: "the API refused the person's token, which has now been renewed; make the same call again".to_owned(),
                url: None,
                status: StatusCode::SERVICE_UNAVAILABLE,
            },
            (Err(problem), _) => problem,
        };
        response.extensions_mut().insert(problem);
        Ok(response)
    }

    async fn exchange(
        &self,
        mut head: Parts,
        body: Body,
        only_reads: bool,
        credential: Option<&Credential>,
    ) -> Result<Response, FetchError> {
        let Self { upstream, outbound, .. } = *self;
        if let (Some(Carrier::Header(name, _)), Some(own)) = (&upstream.account, credential) {
            head.headers.insert(name, own.value.clone());
        }

        let patience = upstream.timeout_for(&head.headers);
        let exchange = async {
            if !only_reads || ![Method::GET, Method::HEAD].contains(&head.method) {
                return outbound.forward_once(Request::from_parts(head, body)).await;
            }
            // The server may have closed the idle connection just as this was sent (RFC 9110, 9.2.2).
            match outbound.forward(Request::from_parts(head.clone(), Body::empty())).await {
                Err(FetchError::Broken(_)) => {
                    outbound.forward_once(Request::from_parts(head, Body::empty())).await
                }
                answer => answer,
            }
        };
        let answer = tokio::time::timeout(patience, exchange);
        let response = answer.await.map_err(|_| FetchError::TimedOut)??;
        let mut masks = upstream.mask.iter().chain(credential.and_then(|it| it.mask.as_ref()));
        masks.try_fold(response, |response, mask| mask.response(response))
    }
}
