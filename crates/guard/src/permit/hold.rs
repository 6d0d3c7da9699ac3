//! Held calls: for an agent that cannot answer a challenge, the guard answers its own.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use sayso_protocol::held::Held;
use tokio::time::Instant;

use super::{Enforcer, Permit};
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;
use crate::decide::rule::Rule;
use crate::decide::step::Operation;

/// How often a waiting caller is told so. Also well within the time that a fetch may take.
const ROUND: Duration = Duration::from_secs(5);

/// Why an operation has no permit. It displays as advice for a model.
pub enum Stop {
    /// A person must approve it. `refusal` tells that to an agent that can ask for itself.
    Challenged {
        signed: String,
        refusal: Refusal,
    },
    Pending(Pending),
    Denied(String),
    /// An identical call took the approval that this one waited for.
    Used,
    Refused(Refusal),
}

pub struct Pending {
    pub id: String,
    pub url: Option<String>,
    pub expires_in: u64,
}

impl Enforcer {
    /// As [`permit`](Self::permit), but takes a challenge to the server itself. `joined` is the
    /// approval that this call has waited for.
    pub async fn permit_held(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: Rule,
        joined: Option<String>,
    ) -> Result<Permit, Stop> {
        let rule = rule.held();
        let challenge = match self.permit_after(caller, operation, &rule, joined.is_some()).await {
            Err(Stop::Challenged { signed, .. }) => signed,
            decided => return decided,
        };
        let answer = self.issuer.hold(caller.token(), &challenge, joined.as_deref()).await;
        match answer.map_err(Refusal::unavailable)? {
            Held::Approved { access_token } => {
                let approved = self.verify(&access_token).await;
                self.permit(
                    &approved.map_err(|it| it.by(&self.settings.resource))?,
                    operation,
                    &rule,
                )
                .await
            }
            other => Err(other.into()),
        }
    }

    /// A failure only ends the wait. The agent still gets the link, and its retry joins.
    pub async fn is_decided(
        &self,
        pending: &Pending,
        deadline: Instant,
        on_wait: &mut impl FnMut(&Pending),
    ) -> bool {
        let rounds = async {
            loop {
                on_wait(pending);
                match self.issuer.await_decision(&pending.id, ROUND).await {
                    Ok(false) => {}
                    outcome => return outcome.is_ok(),
                }
            }
        };
        let waited = self.shutdown.begun.run_until_cancelled(rounds);
        tokio::time::timeout_at(deadline, waited).await == Ok(Some(true))
    }
}

impl From<Held> for Stop {
    fn from(held: Held) -> Self {
        match held {
            Held::Pending { id, url, expires_in } => Self::Pending(Pending { id, url, expires_in }),
            Held::Denied { description } => Self::Denied(description),
            _ => Self::Used,
        }
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending(Pending { url, expires_in, .. }) => {
                let place = url.as_ref().map_or("in Sayso".to_owned(), |url| format!("at {url}"));
                write!(
                    formatter,
                    "Not done yet: this call needs a person's approval. Ask them to decide {place} \
                     within {expires_in} seconds. Then make exactly the same call again."
                )
            }
            Self::Denied(why) => write!(
                formatter,
                "Not done: {why}. Do not try it again or another way unless the person asks you to."
            ),
            Self::Used => formatter.write_str(
                "Not done twice: an identical call has just used the approval. Check its result \
                 before you call again.",
            ),
            Self::Refused(refusal) | Self::Challenged { refusal, .. } => {
                write!(formatter, "Not done: {}.", refusal.description())?;
                // It was good when the wait began. The retry makes the client renew it.
                if refusal.status() == StatusCode::UNAUTHORIZED {
                    formatter.write_str(" Make exactly the same call again.")?;
                }
                refusal.budget_uri().map_or(Ok(()), |uri| {
                    write!(formatter, " The person can give or renew your budget at {uri}")
                })
            }
        }
    }
}
