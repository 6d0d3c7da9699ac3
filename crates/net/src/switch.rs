//! A router that can be replaced while it serves.

use axum::Router;
use axum::extract::Request;
use tokio::sync::watch;
use tower::ServiceExt;

#[derive(Default)]
pub struct Switch(watch::Sender<Router>);

impl Switch {
    /// Requests in progress finish on the old router, which is dropped after the last of them.
    pub fn replace(&self, router: Router) {
        drop(self.0.send_replace(router));
    }

    /// Hands each request to the router of the moment.
    pub fn router(&self) -> Router {
        let current = self.0.subscribe();
        Router::new().fallback(async move |request: Request| {
            let router = current.borrow().clone();
            router.oneshot(request).await
        })
    }
}

/// The name of the route that answered, as an extension of a response. Unlike a path it holds
/// nothing that a caller chose, so logs and metrics can have it.
#[derive(Clone)]
pub struct RouteName(pub String);
