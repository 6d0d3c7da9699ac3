//! The guard as a tower layer.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use tower::{Layer, Service, ServiceExt};

use super::Guard;
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;
use crate::decide::rule::Rule;

const MAX_BODY_BYTES: usize = 1024 * 1024;

type Rules =
    dyn Fn(Caller, Request<Bytes>) -> BoxFuture<'static, Result<Rule, Refusal>> + Send + Sync;

impl Guard {
    /// Guards a whole service, and serves the guard's documents beside it.
    ///
    /// `rules` says what each authenticated request is. It sees the whole body, of up to 1 MiB. The
    /// service then finds the [`Caller`] in the request's extensions.
    pub fn layer<F, Verdict>(&self, rules: F) -> GuardLayer
    where
        F: Fn(Caller, Request<Bytes>) -> Verdict + Send + Sync + 'static,
        Verdict: Future<Output = Result<Rule, Refusal>> + Send + 'static,
    {
        let rules = Arc::new(move |caller, request| Box::pin(rules(caller, request)) as _);
        GuardLayer { guard: self.clone(), rules }
    }
}

/// Made by [`Guard::layer`].
#[derive(Clone)]
pub struct GuardLayer {
    guard: Guard,
    rules: Arc<Rules>,
}

/// A service behind a [`GuardLayer`].
#[derive(Clone)]
pub struct Guarded<S> {
    layer: GuardLayer,
    inner: S,
}

impl<S> Layer<S> for GuardLayer {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { layer: self.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for Guarded<S>
where
    S: Service<Request<Body>, Response = Response, Error = Infallible> + Clone + Send + 'static,
    S::Future: Send,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        // The inner service is asked only once a request has passed.
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { layer: GuardLayer { guard, rules }, inner } = self.clone();
        let forward = async move |request: Request<Bytes>| {
            inner.oneshot(request.map(Body::from)).await.into_response()
        };
        let answer = async move {
            if let Some(document) = guard.document(&request) {
                return Ok(document);
            }
            let (mut head, body) = request.into_parts();
            let caller = guard.authenticate(&head).await?;
            let body = sayso_net::read_body(body, MAX_BODY_BYTES).await;
            head.extensions.insert(caller.clone());
            let request =
                Request::from_parts(head, body.map_err(|it| Refusal::new(it.status(), it))?);
            let rule = rules(caller.clone(), request.clone()).await;
            let rule = rule.map_err(|refusal| refusal.by(&guard.enforcer.settings.resource))?;
            Ok::<_, Refusal>(guard.enforce(caller, request, rule, forward).await)
        };
        Box::pin(async { Ok(answer.await.into_response()) })
    }
}
