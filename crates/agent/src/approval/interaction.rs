//! A request that the server answers with `interaction_required`, repeated until a person decides.

use std::time::Duration;

use reqwest::StatusCode;
use sayso_protocol::ErrorCode;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use super::Approvals;
use super::pace::Pace;
use crate::Error;
use crate::reply::{Failure, Reply};
use crate::server::Parameters;
use crate::transport::{read_json, seconds};

const DEFAULT_INTERVAL: u64 = 5;
const DEFAULT_EXPIRES_IN: u64 = 600;
const SLOW_DOWN: Duration = Duration::from_secs(5);

enum Progress<T> {
    Granted(T),
    Undecided(Failure),
}

impl Approvals<'_> {
    /// Posts `form`, and waits for a person if the server wants one. `reason` goes to the hook.
    pub(crate) async fn interact<T: DeserializeOwned>(
        &self,
        endpoint: Url,
        form: &Parameters<'_>,
        reason: &str,
    ) -> Result<T, Error> {
        let first = match self.progress(self.server.post(endpoint.clone(), form).await?).await? {
            Progress::Granted(granted) => return Ok(granted),
            Progress::Undecided(first) => first,
        };
        let expires_in = self.patience(first.expires_in.unwrap_or(DEFAULT_EXPIRES_IN));
        let deadline = Instant::now()
            + expires_in
            + self.last_look(first.interval.unwrap_or(DEFAULT_INTERVAL));
        self.announce(first.interaction_uri.as_deref(), reason.to_owned(), expires_in).await;
        let repeating = self.repeat(endpoint, form, &first);
        timeout_at(deadline, repeating).await.unwrap_or(Err(Error::Expired))
    }

    async fn repeat<T: DeserializeOwned>(
        &self,
        endpoint: Url,
        form: &Parameters<'_>,
        first: &Failure,
    ) -> Result<T, Error> {
        let mut pace = Pace::new(seconds(first.interval.unwrap_or(DEFAULT_INTERVAL)));
        let mut pause = pace.interval();
        loop {
            sleep(pause).await;
            pause = match self.server.post(endpoint.clone(), form).await {
                Ok(reply) if reply.is_retryable() => pace.after_failure(reply.retry_after()),
                Ok(reply) => match self.progress(reply).await? {
                    Progress::Granted(granted) => return Ok(granted),
                    // The first was answered, unheard. Nobody has been shown this second one.
                    Progress::Undecided(next) if next.supersedes(first) => {
                        return Err(Error::TokenLost);
                    }
                    Progress::Undecided(next) => {
                        if next.error.error == ErrorCode::SlowDown {
                            pace = Pace::new(pace.interval() + SLOW_DOWN);
                        }
                        pace.after_pending(None)
                    }
                },
                Err(Error::Transport(_)) => pace.after_failure(None),
                Err(error) => return Err(error),
            };
        }
    }
}

impl Failure {
    fn supersedes(&self, first: &Self) -> bool {
        self.error.error == ErrorCode::InteractionRequired
            && first.interaction_uri.is_some()
            && self.interaction_uri != first.interaction_uri
    }
}

impl Approvals<'_> {
    async fn progress<T: DeserializeOwned>(&self, mut reply: Reply) -> Result<Progress<T>, Error> {
        if reply.response.status() == StatusCode::OK {
            return read_json("the server's answer", &mut reply.response)
                .await
                .map(Progress::Granted);
        }
        let failure = reply.failure().await?;
        match failure.error.error {
            ErrorCode::InteractionRequired
            | ErrorCode::InteractionPending
            | ErrorCode::SlowDown => Ok(Progress::Undecided(failure)),
            ErrorCode::AccessDenied => Err(self.denied(failure.error.note.as_deref())),
            ErrorCode::ExpiredToken => Err(Error::Expired),
            _ => Err(reply.error_of(failure)),
        }
    }
}
