//! What a person is told, and why a message was not delivered.

use std::time::Duration;

use axum::body::Body;
use http::{Response, StatusCode, header};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_db::Clock;
use sayso_net::{FetchError, read_body};
use sayso_protocol::text;

use crate::model::error::{Error, Result};
use crate::model::wording;

const MAX_ANSWER_BYTES: usize = 16 * 1024;
const MAX_CAUSE_CHARS: usize = 300;
/// No request waits longer.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// Each text is one line with no control characters.
pub struct Notice {
    /// Holds nothing that an agent chose, so it can go in a header.
    pub title: String,
    pub acts_for: String,
    pub topic: Topic,
    /// Grants nothing without a login.
    pub url: String,
    pub expires_at: Timestamp,
    pub zone: TimeZone,
}

pub enum Topic {
    Request {
        agent: String,
        /// `agent` is then a label, with the name already in quotes.
        is_self_registered: bool,
        reason: String,
        /// How it departs from the agent's plan.
        outside: Option<String>,
    },
    Alert {
        event: String,
        sentence: String,
    },
}

impl Notice {
    /// Apps turn a URL in plain text into a link, which a person could take for ours.
    pub fn sentence(&self) -> String {
        let sentence = match &self.topic {
            Topic::Request { agent, is_self_registered, reason, outside } => {
                let agent =
                    if *is_self_registered { agent } else { &text::quoted(agent, usize::MAX) };
                let lead = outside
                    .as_ref()
                    .map(|it| format!("Outside the plan. {it} "))
                    .unwrap_or_default();
                format!("{lead}{agent}, acting for {}, asks: {reason}", self.acts_for)
            }
            Topic::Alert { sentence, .. } => format!("For {}: {sentence}", self.acts_for),
        };
        sentence.replace("://", "[:]//")
    }

    /// The sentence, and below it the link.
    pub fn text(&self) -> String {
        if let Topic::Alert { .. } = self.topic {
            return format!("{}\n\n{}\n", self.sentence(), self.url);
        }
        let deadline = wording::moment(self.expires_at, &self.zone);
        format!("{}\n\nDecide by {deadline}:\n{}\n", self.sentence(), self.url)
    }
}

pub struct Failure {
    /// Never holds a URL, which can be a secret.
    pub cause: String,
    /// The least time to wait. `None` if sending again is of no use.
    pub retry_after: Option<Duration>,
}

pub type Sent = Result<(), Failure>;

impl Failure {
    pub fn permanent(cause: impl ToString) -> Self {
        Self { cause: text::plain(&cause.to_string(), MAX_CAUSE_CHARS), retry_after: None }
    }

    pub fn temporary(cause: impl ToString) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::permanent(cause) }
    }

    pub async fn unless_accepted(response: Response<Body>, clock: &Clock) -> Sent {
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(());
        }
        let body = read_body(body, MAX_ANSWER_BYTES).await.unwrap_or_default();
        let cause = match String::from_utf8_lossy(&body).trim() {
            "" => format!("the answer was {}", head.status),
            said => format!("the answer was {}: {said}", head.status),
        };
        let is_temporary = head.status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&head.status);
        let asked = head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok());
        let wait = asked.and_then(|it| wait_in(it, clock)).unwrap_or_default().min(LONGEST_WAIT);
        Err(Self { retry_after: is_temporary.then_some(wait), ..Self::permanent(cause) })
    }
}

fn wait_in(retry_after: &str, clock: &Clock) -> Option<Duration> {
    retry_after.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(retry_after).ok()?;
        Some(clock.until(Timestamp::try_from(date).ok()?))
    })
}

impl From<FetchError> for Failure {
    fn from(error: FetchError) -> Self {
        if error.is_transient() { Self::temporary(error) } else { Self::permanent(error) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::temporary(error)
    }
}

impl From<sayso_db::Error> for Failure {
    fn from(error: sayso_db::Error) -> Self {
        Self::temporary(error)
    }
}
