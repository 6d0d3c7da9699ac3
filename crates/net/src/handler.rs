//! Whatever answers requests.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tower::ServiceExt;

/// For the layers that every request passes. A router copies each of its layers for each request.
#[derive(Clone)]
pub struct Handler(Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>);

impl Handler {
    pub fn new(
        answer: impl Fn(Request) -> BoxFuture<'static, Response> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(answer))
    }

    pub fn answer(&self, request: Request) -> BoxFuture<'static, Response> {
        self.0(request)
    }
}

impl Default for Handler {
    fn default() -> Self {
        Router::new().into()
    }
}

impl From<Router> for Handler {
    fn from(router: Router) -> Self {
        Self::new(move |request| router.clone().oneshot(request).map(|Ok(answer)| answer).boxed())
    }
}

/// The name of the route that answered, as an extension of a response. Unlike a path it holds
/// nothing that a caller chose, so logs and metrics can have it.
#[derive(Clone)]
pub struct RouteName(pub Arc<str>);
