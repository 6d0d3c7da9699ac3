//! The Agent Authorization Grant: from an API's challenge to an approved token.

mod browser;
mod interaction;
mod pace;
mod settings;
mod sse;
mod state;
mod wait;
mod websocket;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use sayso_protocol::grant::{AGENT_AUTHORIZATION, PendingAuthorization};
use sayso_protocol::{Identifier, text};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use self::pace::Pace;
pub(crate) use self::settings::Settings;
pub use self::settings::{Approved, Channel, Waiting};
use self::state::Delivery;
use crate::reply::Reply;
use crate::server::Server;
use crate::transport::{read_json, seconds};
use crate::{Error, bearer};

/// The second is for terms that changed while the person decided.
const MAX_APPROVALS: u32 = 2;
const MAX_LOST_TOKENS: u32 = 3;
const MAX_POSTPONEMENTS: u32 = 3;

/// The longest pause for a busy server, when the caller set no timeout.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

const MAX_REASON_CHARS: usize = 1000;

/// The approvals sought for one request.
pub(crate) struct Approvals<'a> {
    server: &'a Server,
    settings: &'a Settings,
    approved: u32,
    lost: u32,
    postponed: u32,
    pace: Pace,
}

/// What the agent reads of a challenge. Verifying it is the server's job.
#[derive(Deserialize)]
struct Claims {
    iss: String,
    reason: String,
}

impl<'a> Approvals<'a> {
    pub(crate) fn new(server: &'a Server, settings: &'a Settings) -> Self {
        let pace = Pace::new(Duration::from_secs(1));
        Self { server, settings, approved: 0, lost: 0, postponed: 0, pace }
    }

    /// The approved token's `Authorization` header, or `None` to start over with a new challenge.
    pub(crate) async fn obtain(
        &mut self,
        resource: &Identifier,
        challenge: &str,
    ) -> Result<Option<HeaderValue>, Error> {
        if self.approved == MAX_APPROVALS {
            return Err(Error::ChallengedAgain);
        }
        let reason = reason_in(challenge, resource)?;
        let mut reply = self.submit(challenge).await?;
        let pending = match reply.response.status() {
            StatusCode::OK => read_json("the authorization response", &mut reply.response).await?,
            StatusCode::FORBIDDEN => return Err(Error::Denied),
            // The server may have used up this challenge, or it may expire meanwhile.
            _ if reply.is_retryable() => return self.postpone(&reply).await.map(|()| None),
            _ => return Err(reply.into_error().await),
        };
        match self.wait(&pending, reason).await? {
            (Delivery::Token(token), channel) => {
                self.approved += 1;
                let authorization = bearer::authorization(&token)?;
                (self.settings.on_approved)(&Approved { channel, token: token.access_token });
                Ok(Some(authorization))
            }
            (Delivery::Denied(note), _) => Err(self.denied(note.as_deref())),
            (Delivery::Lost, _) => {
                self.lost += 1;
                if self.lost == MAX_LOST_TOKENS { Err(Error::TokenLost) } else { Ok(None) }
            }
        }
    }

    async fn submit(&self, challenge: &str) -> Result<Reply, Error> {
        let url = self.server.metadata().await?.agent_authorization_endpoint.as_deref();
        let url = self.server.transport.endpoint("agent_authorization_endpoint", url)?;
        let timeout = self.settings.timeout.map(|timeout| timeout.as_secs().to_string());
        let mut form = vec![("grant_type", AGENT_AUTHORIZATION), ("scope_challenge", challenge)];
        form.extend(timeout.as_deref().map(|timeout| ("timeout", timeout)));
        self.server.post(url, &form).await
    }

    async fn postpone(&mut self, reply: &Reply) -> Result<(), Error> {
        let retry_after = self.pace.after_failure(reply.retry_after());
        self.postponed += 1;
        let patience = self.settings.timeout.unwrap_or(DEFAULT_PATIENCE);
        if self.postponed > MAX_POSTPONEMENTS || retry_after > patience {
            return Err(Error::Unavailable { retry_after });
        }
        sleep(retry_after).await;
        Ok(())
    }

    async fn wait(
        &self,
        pending: &PendingAuthorization,
        reason: String,
    ) -> Result<(Delivery, Channel), Error> {
        let expires_in = self.patience(pending.expires_in);
        let deadline = Instant::now() + expires_in + self.last_look(pending.poll_interval);
        let wait = wait::Wait::new(self.server, pending)?;
        self.announce(pending.user_approval_endpoint.as_deref(), reason, expires_in).await;
        timeout_at(deadline, wait.on(&self.settings.channels)).await.unwrap_or(Err(Error::Expired))
    }

    fn denied(&self, note: Option<&str>) -> Error {
        note.into_iter().for_each(|it| (self.settings.on_note)(&text::one_line(it)));
        Error::Denied
    }

    /// Time for one more poll, since the person may have approved after the last.
    fn last_look(&self, interval: u64) -> Duration {
        if self.settings.timeout.is_some() { Duration::ZERO } else { seconds(interval.min(10) + 1) }
    }

    fn patience(&self, expires_in: u64) -> Duration {
        seconds(expires_in).min(self.settings.timeout.unwrap_or(Duration::MAX))
    }

    /// Puts the approval page before the person, through the browser and the caller's hook.
    async fn announce(&self, page: Option<&str>, reason: String, expires_in: Duration) {
        let Self { server, settings, .. } = self;
        let url = server.transport.endpoint("the approval page", page).ok();
        let browser_opened = match &url {
            Some(url) if settings.open_browser && url.origin() == server.issuer.url().origin() => {
                browser::open(url.clone()).await
            }
            _ => false,
        };
        (settings.on_waiting)(&Waiting { url, reason, expires_in, browser_opened });
    }
}

fn reason_in(challenge: &str, resource: &Identifier) -> Result<String, Error> {
    // Not by `Jwt`, which refuses an algorithm that another vendor's server may accept.
    let payload = challenge.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Claims = payload
        .and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| Error::Protocol(format!("{resource} sent a malformed scope challenge")))?;
    // Otherwise one API could relay another's challenge, and be handed the token for that one.
    if !resource.is(&claims.iss) {
        return Err(Error::Untrusted(format!("{resource} sent another resource's challenge")));
    }
    Ok(text::plain(&claims.reason, MAX_REASON_CHARS))
}
