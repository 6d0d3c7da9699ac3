//! A handler that can be replaced while it serves.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::Handler;

#[derive(Default)]
pub struct Switch(Arc<ArcSwap<Handler>>);

impl Switch {
    /// Requests in progress finish as they began.
    pub fn replace(&self, handler: Handler) {
        self.0.store(Arc::new(handler));
    }

    /// Hands each request to the handler of the moment.
    pub fn handler(&self) -> Handler {
        let current = Arc::clone(&self.0);
        Handler::new(move |request| current.load().answer(request))
    }
}
