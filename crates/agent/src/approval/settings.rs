//! What the caller chooses about approvals, and what it is told.

use std::fmt;
use std::time::Duration;

use url::Url;

/// A way to learn the decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channel {
    /// Server-Sent Events.
    Sse,
    /// A WebSocket.
    WebSocket,
    /// Asking the token endpoint at intervals.
    Poll,
}

/// An approval that the agent has begun to wait for.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub(super) url: Option<Url>,
    pub(super) reason: String,
    pub(super) expires_in: Duration,
    pub(super) browser_opened: bool,
}

impl Waiting {
    /// The page on which the person decides, if the server has one. Show it; never fetch it.
    pub fn url(&self) -> Option<&str> {
        self.url.as_ref().map(Url::as_str)
    }

    /// What is to be decided, as one line of plain text. For a step, these are the API's words.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// How long the person has, from the start of the wait.
    pub fn expires_in(&self) -> Duration {
        self.expires_in
    }

    /// Whether a browser was launched on [`Waiting::url`]. If not, give the person that URL.
    pub fn browser_opened(&self) -> bool {
        self.browser_opened
    }
}

/// An approved step whose token has arrived.
#[derive(Clone)]
pub struct Approved {
    pub(super) channel: Channel,
    pub(super) token: String,
}

impl Approved {
    /// How the token arrived.
    pub fn channel(&self) -> Channel {
        self.channel
    }

    /// The approved access token, for testing what an API does with it.
    ///
    /// The agent sends it by itself. It is a secret: keep it from logs and from the model.
    pub fn expose_token(&self) -> &str {
        &self.token
    }
}

impl fmt::Debug for Approved {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Approved").field("channel", &self.channel).finish_non_exhaustive()
    }
}

pub(crate) struct Settings {
    pub(crate) timeout: Option<Duration>,
    pub(crate) channels: Vec<Channel>,
    pub(crate) open_browser: bool,
    pub(crate) on_waiting: Box<dyn Fn(&Waiting) + Send + Sync>,
    pub(crate) on_approved: Box<dyn Fn(&Approved) + Send + Sync>,
    pub(crate) on_note: Box<dyn Fn(&str) + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: None,
            channels: vec![Channel::Sse, Channel::WebSocket, Channel::Poll],
            open_browser: true,
            on_waiting: Box::new(|_| {}),
            on_approved: Box::new(|_| {}),
            on_note: Box::new(|_| {}),
        }
    }
}
