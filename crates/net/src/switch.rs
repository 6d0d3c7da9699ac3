//! A handler that can be replaced while it serves.

use tokio::sync::watch;

use crate::Handler;

#[derive(Default)]
pub struct Switch(watch::Sender<Handler>);

impl Switch {
    /// Requests in progress finish as they began.
    pub fn replace(&self, handler: Handler) {
        drop(self.0.send_replace(handler));
    }

    /// Hands each request to the handler of the moment.
    pub fn handler(&self) -> Handler {
        let current = self.0.subscribe();
        Handler::new(move |request| {
            let handler = current.borrow().clone();
            handler.answer(request)
        })
    }
}
